"""16-bit land looks the same whatever lies beside it."""

import pickle

import numpy as np
import pytest
import rasterio
from aftermap.engine.raster.scene import Scene
from aftermap.engine.raster.stack import RasterStack
from aftermap.tests.support.deliveries import as_measured
from aftermap.tests.support.scenery import noise
from aftermap.tests.support.synthetic import placed, write_raster

# In bytes: a colour, the strength of its fine grain, and that of its relief.
BESIDE = {
    "calm sea": ((18, 38, 52), 1, 0.3),
    "rough sea": ((30, 62, 80), 5, 1),
    "lagoon": ((70, 150, 160), 1.5, 1),
    "mud": ((140, 120, 90), 1, 1),
    "smooth snow": ((700, 720, 750), 3, 2),
    "snowy hills": ((600, 620, 660), 6, 60),
}


def beside(rgb, kind, times):
    (colour, grain, relief), rng, side = BESIDE[kind], np.random.default_rng(1), len(rgb)
    field = np.tile(noise(rng, side, 20, 70), (1, times)) * relief + rng.normal(0, grain, (side, side * times))
    return np.hstack([rgb, field[..., None] + colour])


@pytest.fixture(scope="module")
def lands(data, hokkaido):
    with rasterio.open(data / "damage/hurricane-harvey/0223_post.tif") as raster:
        return {"forest": hokkaido, "town": np.moveaxis(raster.read(), 0, -1)[256:768, 256:768]}


@pytest.mark.parametrize("land", ["forest", "town"])
@pytest.mark.parametrize("kind", BESIDE)
@pytest.mark.parametrize("times", [1, 6])
def test_the_stretch_follows_the_land(lands, seen, tmp_path, land, kind, times):
    alone = seen(write_raster(tmp_path / "alone.tif", as_measured(lands[land]))).rgb
    both = seen(write_raster(tmp_path / "both.tif", as_measured(beside(lands[land], kind, times)))).rgb
    assert np.abs(both[:, :500].astype(int) - alone[:, :500]).mean() < 6


def test_two_dates_get_one_stretch_from_the_ground_that_they_share(lands, tmp_path):
    town = lands["town"]
    wider = write_raster(
        tmp_path / "a.tif", as_measured(np.hstack([town, town * np.array([2.6, 2.2, 1.8])])), placed(0.5)
    )
    darker = write_raster(tmp_path / "b.tif", as_measured(town * 0.85), placed(0.5))
    with Scene(str(wider)) as before, Scene(str(darker)) as after:
        assert after.stretch.gain > 1.5 * before.stretch.gain
        RasterStack({"before": before, "after": after}, before.grid(1))
        assert after.stretch.gain == pytest.approx(before.stretch.gain)
        with pickle.loads(pickle.dumps(before)) as on_a_cluster:
            assert on_a_cluster.stretch.gain == before.stretch.gain
