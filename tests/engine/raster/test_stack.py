import pickle
from contextlib import closing

import numpy as np
import pytest
from affine import Affine
from aftermap.core.model_card import AFTER, BEFORE, ELEVATION
from aftermap.core.options import Raster
from aftermap.core.progress import Progress
from aftermap.engine.raster.grid import Box
from aftermap.engine.raster.scene import Scene
from aftermap.engine.raster.stack import RasterStack
from aftermap.engine.raster.terrain import Terrain
from aftermap.tests.support.synthetic import placed, write_raster

# UTM's own zone, with eastings 100 km less.
MOVED, TO_MOVED = "+proj=tmerc +lon_0=105 +k=0.9996 +x_0=400000 +ellps=WGS84", Affine.translation(-100_000, 0)


def test_rasters_of_any_crs_and_type_share_one_grid_and_one_mask(hills, tmp_path):
    heights = np.tile(100 + 4 * (np.arange(200, dtype=np.float32) + 0.5), (200, 1))  # A metre up for each metre east.
    heights[:10] = -9999
    dem = write_raster(tmp_path / "dem.tif", heights[..., None], TO_MOVED @ placed(4), MOVED)
    earlier = write_raster(tmp_path / "before.tif", hills.rgb[:, :300, ::-1], TO_MOVED @ placed(0.8), MOVED)
    with Scene(str(hills.path)) as after, Scene(str(earlier)) as before:
        grid = after.grid(1)
        with closing(Terrain(Raster(str(dem)), grid.footprint, after.crs)) as terrain:
            stack = RasterStack({AFTER: after, BEFORE: before}, grid, terrain)
            pixels = pickle.loads(pickle.dumps(stack)).read(Box(100, 0, 400, 200), Progress())
            assert not stack.read(Box(5000, 0, 5100, 100), Progress()).valid.any()
    assert stack.overlap.bounds == pytest.approx((0, 0, 300, 768), abs=0.01)
    assert np.array_equal(pixels.valid, np.pad(np.ones((150, 200), bool), ((50, 0), (0, 100))))
    bands = pixels.bands([BEFORE, AFTER, ELEVATION])[50:, :200]
    assert np.array_equal(bands[..., 2::-1], hills.rgb[50:200, 100:300])
    assert np.array_equal(bands[..., 3:6], hills.rgb[50:200, 100:300])
    assert bands[-1, :, 6] == pytest.approx(100 + 0.8 * (np.arange(100, 300) + 0.5), abs=0.01)
