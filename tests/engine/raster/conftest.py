import cv2
import pytest
from aftermap.core.options import Raster
from aftermap.core.progress import Progress
from aftermap.engine.raster.scene import open_scene


@pytest.fixture(scope="session")
def hokkaido(data):
    return cv2.imread(str(data / "landslide/hokkaido/train/images/10025.jpg"), cv2.IMREAD_COLOR_RGB)


@pytest.fixture(scope="session")
def seen():
    """What a network is given of some imagery: the same pixels give the same map, whatever the model."""

    def seen(source, zoom=1, bands=None, **options):
        raster = source if isinstance(source, Raster) else Raster(str(source))
        with open_scene(raster, bands, **{"mask_cloud": False} | options) as scene:
            grid = scene.grid(zoom)
            scene.rgb, scene.valid = scene.read(grid, grid.box, Progress())
            return scene

    return seen
