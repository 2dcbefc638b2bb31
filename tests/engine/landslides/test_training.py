import cv2
import numpy as np
import pytest
import rasterio
import shapely
from aftermap.core.errors import AftermapError, Cancelled
from aftermap.core.jobs.landslides import BUNDLED_MODEL, TrainOptions
from aftermap.core.model_card import read_card
from aftermap.core.progress import Progress
from aftermap.engine.landslides import training
from aftermap.engine.landslides.training_set import read_training_set
from aftermap.models.landslide.scalar.chips import load_chips
from aftermap.tests.support.scenery import landslide_scene
from aftermap.tests.support.synthetic import mask_polygons, placed, write_raster

TINY = {"steps": 4, "batch": 2, "crop": 64}


def write_pictures(folder, images="images", masks="masks", suffix=".png", scars=1, mask_size=128):
    for index in range(5):
        rgb, mask = landslide_scene(128, index, scars)
        for name, array in ((images, rgb[..., ::-1]), (masks, mask[:mask_size].astype(np.uint8))):
            if name:
                (folder / name).mkdir(parents=True, exist_ok=True)
                cv2.imwrite(str(folder / name / f"tile{index * 5}{suffix}"), array)
    return folder


@pytest.fixture
def inventory(hills, save_polygons):
    area = shapely.box(480_000, 3_000_000 - 614, 480_614, 3_000_000)
    return {
        "images": [hills.path],
        "landslides": save_polygons("scars.gpkg", [hills.truth], "EPSG:4326"),
        "area": save_polygons("area.gpkg", [area]),
    }


def test_it_learns_what_the_inventory_calls_a_landslide(run, mapped, save_polygons, iou, tmp_path):
    rgb, scars = landslide_scene(768, seed=2, scars=14)
    rgb[scars] = rgb[scars] * [0.1, 0.45, 0.2] + [20, 60, 30]
    image, truth = write_raster(tmp_path / "green.tif", rgb), mask_polygons(scars, placed(0.8))
    layers = {
        "landslides": save_polygons("scars.gpkg", [truth]),
        "area": save_polygons("area.gpkg", [truth.envelope.buffer(500)]),
    }
    result = run(
        "train_landslide_model",
        images=[image],
        **layers,
        steps=40,
        batch=4,
        crop=128,
        rate=5e-4,
        output=tmp_path / "mine",
    )
    assert result.validation_iou > result.starting_iou + 0.1
    assert iou(mapped(image, model=tmp_path / "mine").shape, truth) > iou(mapped(image).shape, truth) + 0.1
    card = read_card(tmp_path / "mine")
    assert (card.name, card.licence, card.metrics["validation_iou"]) == (
        "mine",
        read_card(BUNDLED_MODEL).licence,
        result.validation_iou,
    )
    assert any((chip.labels == 1).any() for chip in load_chips(tmp_path / "mine", 0.8))


def test_validation_is_one_end_of_the_ground_on_every_date(hills, save_polygons, tmp_path):
    rgb = np.tile(hills.rgb[:256], (1, 3, 1))
    rgb[..., 2] = np.linspace(10, 250, rgb.shape[1])
    dates = [write_raster(tmp_path / f"{date}.tif", rgb) for date in range(2)]
    scars, area = (shapely.box(479_000, 3_000_000 - depth, 490_000, 3_000_000) for depth in (50, 150))
    layers = {"landslides": save_polygons("s.gpkg", [scars]), "area": save_polygons("a.gpkg", [area])}
    options = TrainOptions(images=dates, **layers, bands=(1, 2, 3), output="unused")  # Its blue is not natural.
    data = read_training_set(options, 0.8, Progress())
    assert max(tile.rgb[..., 2].max() for tile in data.train) <= min(tile.rgb[..., 2].min() for tile in data.validation)
    assert [set(np.unique(data.train[0].labels[row])) for row in (10, 100, 250)] == [{1}, {0}, {2}]


def test_published_layouts_with_mixed_resolutions_train_any_architecture(run, mapped, hills, tmp_path):
    write_pictures(tmp_path / "sets" / "Valley (UAV-0.2m)", "img", "mask", ".tif")
    write_pictures(tmp_path / "sets" / "bijie" / "landslide", "image", "mask")
    write_pictures(tmp_path / "sets" / "bijie" / "non-landslide", "image", None, scars=0)
    result = run(
        "train_landslide_model",
        folder=tmp_path / "sets",
        gsd=0.8,
        architecture="Unet",
        encoder="tu-resnet18.a1_in1k",
        **TINY,
        output=tmp_path / "unet",
    )
    assert "12 tile(s) to train on, 3 held back" in result.log
    card = read_card(tmp_path / "unet")
    assert (card.source_gsds, card.anchors, card.parent) == ([0.2, 0.8], [0.4, 0.8], None)
    assert mapped(hills.path, model=tmp_path / "unet").analysed.area == pytest.approx(768**2 * 0.64)


@pytest.mark.parametrize(("target_gsd", "anchor"), [(None, 0.8), (0.3, 0.15), (0.35, 0.8)])
def test_the_paper_trains_at_the_source_resolution_nearest_the_targets(tmp_path, target_gsd, anchor):
    for name in ("a_0.15m", "b_0.8m", "c_0.8m", "d_3m"):
        write_pictures(tmp_path / name)
    options = training._completed(TrainOptions(folder=tmp_path, preset="paper", target_gsd=target_gsd, output="out"))
    data = read_training_set(options, 0, Progress())
    card = training._new_card(options, data, BUNDLED_MODEL, read_card(BUNDLED_MODEL))
    assert (card.architecture, card.encoder, card.anchors) == ("Segformer", "mit_b2", [anchor])
    schedule = training._schedule(options, len(data.train))
    assert (schedule.steps, schedule.batch, schedule.crop) == (30 * len(data.train) / 16, 16, 512)
    assert (schedule.encoder_rate, schedule.head_rate) == pytest.approx((6e-5, 6e-4))


def test_a_model_trained_as_in_the_paper_maps_as_in_the_paper(inventory, run, mapped, hills, tmp_path):
    options = {"preset": "paper", "encoder": "tu-resnet18.a1_in1k", "steps": 2, "batch": 2, "crop": 64}
    assert "Step 2 of 2" in run("train_landslide_model", **inventory, **options, output=tmp_path / "model").log
    card = read_card(tmp_path / "model")
    assert (card.architecture, card.anchors, card.training["preset"]) == ("Segformer", [0.8], "paper")
    image = write_raster(tmp_path / "small.tif", hills.rgb[:100, :150], placed(1.6))
    result = mapped(image, model=tmp_path / "model", preset="paper", adapt=False, probability=tmp_path / "p.tif")
    assert "300 x 200 px to map" in result.log
    with rasterio.open(tmp_path / "p.tif") as raster:
        assert raster.read(1, masked=True).count() == 100 * 150


def test_an_interrupted_run_resumes_to_the_same_weights(inventory, run, tmp_path):
    run("train_landslide_model", **inventory, **TINY, device="cpu", output=tmp_path / "unbroken")
    progress = Progress(lambda percent: percent >= 25 and progress.cancel.set())
    with pytest.raises(Cancelled):
        run("train_landslide_model", progress, **inventory, **TINY, device="cpu", output=tmp_path / "broken")
    assert not (tmp_path / "broken").exists()
    assert (
        "Resuming from step 2"
        in run("train_landslide_model", **inventory, **TINY, device="cpu", output=tmp_path / "resumed").log
    )
    assert (tmp_path / "resumed" / "weights.safetensors").read_bytes() == (
        tmp_path / "unbroken" / "weights.safetensors"
    ).read_bytes()


def test_inputs_that_cannot_work_are_refused_with_the_cause(inventory, run, save_polygons, tmp_path):
    far = save_polygons("far.gpkg", [shapely.box(0, 0, 9, 9)])
    good = write_pictures(tmp_path / "good")
    (write_pictures(tmp_path / "unpaired") / "masks" / "tile5.png").unlink()
    for options, cause in [
        ({}, "nothing to train on"),
        (inventory | {"area": None}, "give all three"),
        (inventory | {"landslides": far}, "No mapped landslide lies on the imagery"),
        (inventory | {"area": far}, "mapped area misses hills.tif"),
        (inventory | {"encoder": "resnet18"}, "needs an architecture"),
        (inventory | {"target_gsd": 1}, "Only the paper preset"),
        (inventory | {"architecture": "Nonesuch"}, "cannot be built"),
        (inventory | {"model": tmp_path / "out"}, "also an input"),
        ({"folder": good}, "ground resolution of .* is unknown"),
        ({"folder": good / "images", "gsd": 1}, "holds no images"),
        ({"folder": tmp_path / "unpaired", "gsd": 1}, "tile5.png has no mask"),
        ({"folder": write_pictures(tmp_path / "bare", masks=None), "gsd": 1}, "no folder of masks"),
        ({"folder": write_pictures(tmp_path / "calm", scars=0), "gsd": 1}, "holds no landslide"),
        ({"folder": write_pictures(tmp_path / "short", mask_size=100), "gsd": 1}, "128 x 100 pixels but its image"),
    ]:
        with pytest.raises(AftermapError, match=cause):
            run("train_landslide_model", **options, output=tmp_path / "out")
    assert not (tmp_path / "out").exists()
