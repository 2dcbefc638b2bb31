"""Floors on the default map of real imagery that the bundled model was not trained on."""

import numpy as np
import pytest
import rasterio
from aftermap.recipes.data import Data
from aftermap.tests.support.real.landslide_scenes import (
    Score,
    edge_recall_ratio,
    map_scene,
    mosaic,
    province,
    save_tile,
    score_scene,
)


def scene_of(data, name, split, folder, every=1):
    source = Data(data, split)
    tiles = source.jinsha_tiles() if name == "jinsha" else source.picture_tiles(name)
    return save_tile(mosaic(tiles[::every]), folder / f"{name}.tif")


@pytest.mark.parametrize(
    ("name", "split", "every", "floor"),
    [
        ("iburi", "unseen", 2, 0.6),
        ("planet", "unseen", 1, 0.4),
        ("gvlm", "unseen", 1, 0.55),
        ("jinsha", "unseen", 1, 0.55),
        ("sentinel2", "val", 2, 0.33),
        ("hokkaido", "val", 2, 0.55),
        ("bijie", "val", 3, 0.5),
    ],
)
def test_each_set_keeps_its_floor_and_adapting_does_no_harm(data, tmp_path, name, split, every, floor):
    scene = scene_of(data, name, split, tmp_path, every)
    adapted, plain = (score_scene(scene, adapt=adapt).iou for adapt in (True, False))
    assert adapted >= max(floor, plain - 0.02)


def test_calibration_finds_what_the_network_misses_up_to_the_edge_and_repeats(data, tmp_path):
    scene = scene_of(data, "iburi", "unseen", tmp_path, 2)
    (flagged, result), (again, _) = map_scene(scene), map_scene(scene)
    assert Score.of(flagged, scene.labels).iou > score_scene(scene, adapt=False).iou + 0.1
    assert edge_recall_ratio(flagged, scene.labels) > 0.8
    assert "learnt the colours of its landslides" in result["provenance"]
    assert np.array_equal(flagged, again)


def test_loc_beats_no_adaptation_on_a_real_shift(data, tmp_path):
    scene = scene_of(data, "iburi", "unseen", tmp_path, 4)
    assert score_scene(scene, method="loc", guard=False).iou > score_scene(scene, adapt=False).iou + 0.1


def test_calibration_finds_the_few_landslides_that_its_sample_misses(data, tmp_path):
    struck, quiet = Data(data, "unseen").picture_tiles("iburi")[::7], Data(data, "val").xbd_tiles("pre")
    scene = save_tile(province(struck, quiet, 0.001), tmp_path / "province.tif")
    adapted, plain = score_scene(scene, probability=tmp_path / "p.tif"), score_scene(scene, adapt=False)
    assert adapted.true < 0.0011 * adapted.pixels
    assert adapted.recall > plain.recall + 0.2
    assert adapted.flagged - adapted.both < 0.001 * adapted.pixels
    with rasterio.open(tmp_path / "p.tif") as raster:
        assert np.count_nonzero(raster.read(1) > 0.5) == pytest.approx(adapted.flagged, rel=0.05)


@pytest.mark.parametrize("method", ["auto", "loc"])
def test_deserts_rivers_and_fields_are_not_landslides(data, tmp_path, method):
    scene = save_tile(mosaic(Data(data, "val").ground_tiles()[::3]), tmp_path / "ground.tif")
    assert score_scene(scene, method=method).share_flagged < 0.01
