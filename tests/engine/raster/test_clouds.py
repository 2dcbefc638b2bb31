import cv2
import numpy as np
import pytest
import rasterio
import shapely
from aftermap.core.errors import InputError
from aftermap.core.options import Raster
from aftermap.core.progress import Progress
from aftermap.engine.raster.grid import Box
from aftermap.engine.raster.scene import open_scene
from aftermap.tests.support.recolouring import recolour
from aftermap.tests.support.scenery import with_cloud
from aftermap.tests.support.synthetic import mask_polygons, placed, write_raster
from hypothesis import given
from hypothesis import strategies as st


def taken_for_cloud(path, gsd=None):
    valid = []
    for mask_cloud in (False, True):
        with open_scene(Raster(str(path)), gsd=gsd, mask_cloud=mask_cloud) as scene:
            grid = scene.grid(1)
            valid.append(scene.read(grid, grid.box, Progress()).valid)
    return valid[0] & ~valid[1]


@pytest.fixture(scope="module")
def cloudy(hills, tmp_path_factory):
    rgb, opacity = with_cloud(np.tile(hills.rgb, (2, 2, 1)), seed=2, puff=400)
    return write_raster(tmp_path_factory.mktemp("cloud") / "cloudy.tif", rgb), opacity


def test_thick_cloud_is_not_analysed_and_the_rest_is(hills, mapped, cloudy, iou):
    image, opacity = cloudy
    thick, clear = (mask_polygons(mask, placed(0.8)) for mask in (opacity > 0.9, opacity < 0.05))
    result = mapped(image)
    assert result.analysed.intersection(thick).area < 0.03 * thick.area
    assert result.analysed.intersection(clear).area > 0.97 * clear.area
    assert shapely.contains(result.analysed.buffer(0.3), result.shape)
    truth = mask_polygons(np.tile(hills.scars, (2, 2)), placed(0.8))
    assert iou(result.shape.intersection(clear), truth.intersection(clear)) > 0.7
    assert "has thick cloud" in result.log


def test_it_can_be_turned_off(mapped, cloudy):
    result = mapped(cloudy[0], mask_cloud=False)
    assert result.analysed.area == pytest.approx((1536 * 0.8) ** 2)
    assert "cloud" not in result.log.replace("cloudy.tif", "")


def test_a_scene_of_nothing_but_cloud_says_so(hills, mapped, tmp_path):
    image = write_raster(tmp_path / "in.tif", with_cloud(hills.rgb, cover=1, fade=1e-6, white=225)[0])
    with pytest.raises(InputError, match=r"only cloud.*--no-mask-cloud"):
        mapped(image)


@pytest.fixture(scope="module")
def whole(cloudy):
    return taken_for_cloud(cloudy[0])


@given(st.integers(0, 1400), st.integers(0, 1400), st.integers(1, 700), st.integers(1, 700))
def test_any_box_gets_the_same_cloud(cloudy, whole, left, top, width, height):
    with open_scene(Raster(str(cloudy[0]))) as scene:
        grid = scene.grid(1)
        box = Box(left, top, left + width, top + height).clipped(grid.box)
        assert (scene.read(grid, box, Progress()).valid != whole[box.within(grid.box)]).all()


@pytest.mark.parametrize("angle", [0, 20, 45])
@pytest.mark.parametrize("blur", [0.3, 2])
def test_white_roofs_are_not_cloud(hills, tmp_path, angle, blur):
    roofs = np.zeros((768, 768), np.float32)
    for middle, sides in [((281, 301), (250, 400)), ((620, 150), (90, 90)), ((600, 620), (60, 200))]:
        cv2.fillConvexPoly(roofs, cv2.boxPoints((middle, sides, angle)).astype(np.int32), 1)
    rgb = hills.rgb + (245.0 - hills.rgb) * cv2.GaussianBlur(roofs, (0, 0), blur)[..., None]
    assert not taken_for_cloud(write_raster(tmp_path / "in.tif", rgb.astype(np.uint8))).any()


@pytest.mark.parametrize("look", ["haze", "fog", "white scars"])
def test_pale_ground_is_not_cloud(hills, tmp_path, look):
    rgb = (
        np.where(hills.scars[..., None], np.uint8(255), hills.rgb)
        if look == "white scars"
        else recolour(hills.rgb, look)
    )
    assert not taken_for_cloud(write_raster(tmp_path / "in.tif", rgb)).any()


def test_a_real_cloud_is_found(data):
    cloud = taken_for_cloud(data / "damage" / "guatemala-volcano" / "0011_pre.tif")
    assert cloud[50:550, :150].all()
    assert not cloud[:, 500:].any()


@pytest.mark.parametrize(
    ("name", "gsd"),
    [
        ("damage/hurricane-harvey/0287_post.tif", None),
        ("damage/hurricane-michael/0163_post.tif", None),
        ("rasters/cog_jpeg_ycbcr_3857.tif", None),
        ("landslide/hokkaido/train/images/10025.jpg", 3),
        ("landslide/unlabelled/jiuzhai_uav_0.2m_5.jpg", 0.2),
        ("landslide/unlabelled/tiburon_planet_4m_2.jpg", 4),
    ],
)
def test_real_white_roofs_and_burnt_out_scars_are_not(data, name, gsd):
    assert not taken_for_cloud(data / name, gsd).any()


def test_generated_cloud_over_a_real_town(data, tmp_path):
    with rasterio.open(data / "damage" / "hurricane-harvey" / "0287_post.tif") as raster:
        rgb, opacity = with_cloud(np.moveaxis(raster.read(), 0, -1), puff=600)
    cloud = taken_for_cloud(write_raster(tmp_path / "in.tif", rgb, placed(0.5)))
    assert cloud[opacity > 0.9].mean() > 0.95
    assert cloud[opacity < 0.05].mean() < 0.05
