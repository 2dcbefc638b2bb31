import shutil
from dataclasses import replace

import numpy as np
import pytest
from affine import Affine
from aftermap.core.errors import InputError
from aftermap.core.jobs.landslides import BUNDLED_MODEL
from aftermap.core.model_card import fingerprint, read_card
from aftermap.models.landslide.scalar.chips import save_chips
from aftermap.models.landslide.scalar.colour import fit_colour_correction
from aftermap.models.landslide.scalar.self_training import PRESETS
from aftermap.models.landslide.tiles import Tile
from aftermap.tests.support.recolouring import recolour
from aftermap.tests.support.scenery import landslide_scene
from aftermap.tests.support.synthetic import placed, write_raster


@pytest.fixture
def short(monkeypatch):
    monkeypatch.setitem(
        PRESETS, "quick", replace(PRESETS["quick"], epochs=2, steps=4, warm_up=1, crop=64, calibration_pixels=200_000)
    )


@pytest.fixture
def adapt(run, tmp_path_factory):
    def adapt(*images, **options):
        folder = tmp_path_factory.mktemp("adapted")
        result = run("adapt_landslide_model", input=images, output=folder, device="cpu", **options)
        result.folder, result.weights = folder, (folder / "weights.safetensors").read_bytes()
        result.report = (folder / "adaptation.html").read_text(encoding="utf-8")
        return result

    return adapt


def test_a_scene_with_no_landslides_keeps_the_starting_model_and_says_so(adapt, tmp_path):
    result = adapt(write_raster(tmp_path / "<script>.tif", landslide_scene(768, scars=0)[0]))
    assert result.adapted == 0
    assert fingerprint(result.folder) == fingerprint(BUNDLED_MODEL)
    assert "Kept the starting model: it sees too few landslides" in result.log
    assert "Kept the starting model" in result.report
    assert "&lt;script&gt;.tif" in result.report
    assert "<script" not in result.report


def test_a_scene_that_the_model_already_knows_gets_the_same_map(hills, plain, mapped):
    assert mapped(hills.path, adapt=False).shape.equals(plain.shape)
    assert "already steady" in plain.provenance
    assert [file.name for file in plain.output.parent.iterdir()] == ["out.gpkg"]


def test_adapting_wins_back_landslides_lost_in_fog(hills, plain, mapped, iou, short, tmp_path):
    foggy = write_raster(tmp_path / "fog.tif", recolour(hills.rgb, "fog"))
    clear, lost, regained = (
        iou(result.shape, hills.truth) for result in (plain, mapped(foggy, adapt=False), mapped(foggy))
    )
    assert regained - lost > (clear - lost) / 2 > 0.05


def test_a_seed_repeats_and_the_report_shows_each_epoch(hills, adapt, mapped, short, tmp_path):
    second = write_raster(tmp_path / "second.tif", hills.rgb[:300], Affine.translation(900, 0) @ placed(0.8))
    first, again, other = (adapt(hills.path, second, guard=False, seed=seed) for seed in (1, 1, 2))
    assert first.weights == again.weights != other.weights
    assert first.report.count("<svg") == 2
    assert "Epoch 2: boundary" in first.report
    assert "data:image/jpeg" in first.report
    assert read_card(first.folder).parent.startswith(read_card(BUNDLED_MODEL).name)
    assert mapped(hills.path, model=first.folder).count > 0


def test_chips_are_the_source_and_travel_with_the_adapted_model(hills, adapt, short, tmp_path):
    model = shutil.copytree(BUNDLED_MODEL, tmp_path / "model")
    save_chips(model, [Tile(hills.rgb, hills.scars.astype(np.uint8), 0.8)])
    with_chips, without = adapt(hills.path, guard=False, model=model), adapt(hills.path, guard=False)
    assert "64 labelled source" in with_chips.log
    assert with_chips.weights != without.weights
    assert (with_chips.folder / "chips.safetensors").exists()


def test_the_otsu_control_moves_the_boundary_and_no_weight(hills, adapt, short):
    result = adapt(hills.path, guard=False, method="otsu")
    assert result.weights == (BUNDLED_MODEL / "weights.safetensors").read_bytes()
    lowered = read_card(result.folder).logit_offset < read_card(BUNDLED_MODEL).logit_offset
    assert lowered == (result.flagged_after > result.flagged_before)
    assert result.flagged_after != result.flagged_before


def test_the_papers_preset_runs_with_a_labelled_set(hills, adapt, monkeypatch, tmp_path):
    monkeypatch.setitem(PRESETS, "paper", replace(PRESETS["paper"], epochs=2, steps=4, warm_up=1, batch=1, crop=64))
    for index in range(5):
        rgb, scars = landslide_scene(128, index)
        for name, pixels in (("img", rgb), ("mask", scars[..., None].astype(np.uint8))):
            (tmp_path / name).mkdir(exist_ok=True)
            write_raster(tmp_path / name / f"{index}.tif", pixels)
    result = adapt(hills.path, preset="paper", method="rsr", gsd=0.5, source=tmp_path, guard=False)
    assert "5 labelled source" in result.log
    assert "margins -1.5 and +0.5" in result.report


def test_a_blank_raster_is_refused(adapt, tmp_path):
    with pytest.raises(InputError, match="nodata"):
        adapt(write_raster(tmp_path / "blank.tif", np.zeros((300, 300, 3), np.uint8)))


def test_one_small_tile_is_too_little_to_learn_from(hills, adapt, tmp_path):
    result = adapt(write_raster(tmp_path / "tile.tif", hills.rgb[:512, :512]), method="loc")
    assert result.adapted == 0
    assert "too small to learn from" in result.log


@pytest.mark.parametrize("earlier", ["clear", "fog"])
def test_the_earlier_image_gets_its_own_colour_correction(hills, plain, mapped, tmp_path, earlier):
    fog = recolour(hills.rgb, "fog")
    foggy, model = write_raster(tmp_path / "fog.tif", fog), shutil.copytree(BUNDLED_MODEL, tmp_path / "model")
    correction = fit_colour_correction([Tile(fog, np.zeros(fog.shape[:2], np.uint8), 0.8)])
    replace(read_card(model), colour_correction=correction, training={"adapted": "fog"}).write(model)
    assert mapped(foggy, model=model, exact=True).landslide_m2 > 0.7 * plain.landslide_m2
    new = mapped(
        foggy,
        model=model,
        exact=True,
        before=hills.path if earlier == "clear" else shutil.copy(foggy, tmp_path / "old.tif"),
    )
    assert new.landslide_m2 < 0.1 * plain.landslide_m2
