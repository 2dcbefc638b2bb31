"""Coarse imagery that was enlarged is refused, and real imagery never is."""

from functools import partial

import cv2
import pytest
from aftermap.core.errors import InputError
from aftermap.core.options import Raster
from aftermap.core.progress import Progress
from aftermap.engine.damage.pair import Pair
from aftermap.engine.damage.sharpness import check_sharpness
from aftermap.engine.raster.scene import open_scene
from aftermap.recipes.data import Data
from aftermap.tests.support.real.xbd_cases import as_jpeg, rewritten
from aftermap.tests.support.synthetic import placed


def enlarged(rgb, factor=10, way=cv2.INTER_CUBIC):
    small = cv2.resize(rgb, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
    return cv2.resize(small, rgb.shape[1::-1], interpolation=way)


def check(image):
    with open_scene(Raster(str(image)), (1, 2, 3), needs_colour=False) as scene:
        pair = Pair(None, scene, 0.5)
        check_sharpness(pair, pair.overlap, Progress())


@pytest.mark.parametrize("date", ["pre", "post"])
def test_either_date_is_refused_if_it_was_enlarged(town, assess, tmp_path, date):
    with pytest.raises(InputError, match=r"soft\.tif has 0\.5 m pixels, but is too blurred"):
        assess(town, **{date: rewritten(getattr(town, date), tmp_path / "soft.tif", enlarged)})


def test_a_small_area_is_judged_with_its_surroundings(town, assess, tmp_path):
    def soft_corner(rgb):
        rgb[:200, :200] = enlarged(rgb)[:200, :200]
        return rgb

    corner = (*(placed(0.5) @ (0, 100)), *(placed(0.5) @ (100, 0)))
    assert assess(town, post=rewritten(town.post, tmp_path / "corner.tif", soft_corner), extent=corner).analysed_m2
    with pytest.raises(InputError, match="too blurred"):
        assess(town, post=rewritten(town.post, tmp_path / "soft.tif", enlarged), extent=corner)


@pytest.mark.parametrize("way", [cv2.INTER_NEAREST, cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_LANCZOS4])
def test_real_pixels_of_5_m_are_refused_however_they_were_enlarged(data, tmp_path, way):
    image = data / "damage" / "mexico-earthquake" / "0022_post.tif"
    with pytest.raises(InputError, match="too blurred"):
        check(rewritten(image, tmp_path / "soft.tif", lambda rgb: as_jpeg(enlarged(rgb, way=way), 85)))
    check(rewritten(image, tmp_path / "fair.tif", partial(enlarged, factor=3, way=way)))


def test_real_imagery_passes_in_colour_in_grey_and_in_the_dark(data, tmp_path):
    val = Data(data, "val")
    tiles = [pair.post for pair in val.xbd_pairs()[::8]] + [post for _, post in val.unchanged_pairs()[::3]]
    for image in [*tiles, data / "drone" / "banepa.tif", data / "rasters" / "worldview_pan_uint16.tif"]:
        check(image)
    for image in tiles:
        check(rewritten(image, tmp_path / "grey.tif", lambda rgb: rgb[..., 1:2]))
        check(rewritten(image, tmp_path / "dark.tif", lambda rgb: rgb // 7))
