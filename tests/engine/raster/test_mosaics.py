"""Many files give the map of the same pixels in one."""

import shutil
from datetime import date

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from affine import Affine
from aftermap.core.errors import InputError, OutputError
from aftermap.core.model_card import Tiling
from aftermap.core.options import Raster
from aftermap.tests.support.deliveries import as_measured, save_tiles, zipped
from aftermap.tests.support.synthetic import placed, write_raster
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT


@pytest.fixture
def tiles(hills, tmp_path):
    return save_tiles(hills.rgb, placed(0.8), tmp_path / "tiles", 300)


def at(left, gsd=0.8):
    return placed(gsd) @ Affine.translation(left, 0)


def test_a_folder_of_tiles_is_one_map_with_no_seams(tiles, plain, mapped, iou):
    (tiles / "R1C1-BROWSE.jpg").write_text("a preview")
    write_raster(tiles / "dsm.tif", np.ones((9, 9, 1), np.float32))
    result = mapped(tiles)
    assert (result.count, result.analysed_m2) == (plain.count, pytest.approx(plain.analysed_m2))
    assert iou(result.shape, plain.shape) > 0.99


@pytest.mark.parametrize("zoom", [1, 0.4, 1.6, 0.07])
def test_tiles_are_resampled_as_one_file_is(hills, tiles, seen, zoom):
    difference = np.abs(seen(zipped(tiles), zoom).rgb.astype(int) - seen(hills.path, zoom).rgb)
    assert difference.max() <= 1 if zoom > 0.1 else difference.mean() < 1.5


def test_real_tiles_in_other_crss_depths_and_band_orders(hokkaido, mapped, iou, tmp_path):
    (folder := tmp_path / "mixed").mkdir()
    write_raster(folder / "west.tif", hokkaido[:, :260].astype(np.uint16) * 257, placed(3))
    with rasterio.open(write_raster(folder / "middle.tif", hokkaido[:, 240:400, ::-1], at(240, 3)), "r+") as middle:
        middle.descriptions = ("blue", "green", "red")
    with (
        rasterio.open(write_raster(tmp_path / "east.tif", hokkaido[:, 380:], at(380, 3))) as east,
        WarpedVRT(east, crs="EPSG:32647", resampling=Resampling.cubic) as warped,
    ):
        rasterio.shutil.copy(warped, folder / "east.tif", "GTiff")
    result, whole = mapped(folder), mapped(write_raster(tmp_path / "whole.tif", hokkaido, placed(3)))
    assert iou(result.shape, whole.shape) > 0.85
    assert result.analysed_m2 == pytest.approx(whole.analysed_m2, rel=0.015)


@pytest.mark.parametrize("margin", [0, 255])
def test_the_newest_tile_lies_on_top_except_under_its_blank_margin(hills, seen, tmp_path, margin):
    newer = hills.rgb[::-1].copy()
    newer[:, :200] = margin
    write_raster(tmp_path / "a_2023-02-07.tif", hills.rgb)
    write_raster(tmp_path / "b_2023-02-09.tif", newer)
    scene = seen(tmp_path)
    assert scene.valid.all()
    assert (scene.rgb[:, :200] == hills.rgb[:, :200]).all() and (scene.rgb[:, 205:] == newer[:, 205:]).all()
    assert scene.acquired == date(2023, 2, 9)
    assert "from 2023-02-07 to 2023-02-09" in scene.warnings[0]


def test_16_bit_tiles_share_one_stretch(hills, seen, tmp_path):
    values = as_measured(hills.rgb)
    whole = seen(write_raster(tmp_path / "whole.tif", values))
    assert (seen(save_tiles(values, placed(0.8), tmp_path / "tiles", 200)).rgb == whole.rgb).all()


def test_the_empty_ground_between_scattered_tiles_costs_nothing(hills, plain, mapped, seen, tmp_path):
    paths = [write_raster(tmp_path / f"{left}.tif", hills.rgb, at(left)) for left in (0, 128_000)]
    both = Raster("two layers", parts=tuple(Raster(str(path)) for path in paths))
    assert len(list(seen(both, 0.01).grid(1).blocks(Tiling(1024)))) <= 8
    assert mapped(both).analysed_m2 == pytest.approx(2 * plain.analysed_m2, rel=0.01)


def test_tiles_on_both_sides_of_the_antimeridian(hills, seen, tmp_path):
    for name, half, west in (("a", hills.rgb[:, :384], 180 - 384e-5), ("b", hills.rgb[:, 384:], -180)):
        write_raster(tmp_path / f"{name}.tif", half, Affine(1e-5, 0, west, 0, -1e-5, -1), "EPSG:4326")
    assert (seen(tmp_path).rgb == hills.rgb).all()


@pytest.mark.parametrize(
    ("name", "transform", "crs", "cause"),
    [
        ("lost.tif", placed(0.8), None, "lost.tif has no CRS"),
        ("far.tif", placed(0.8), "EPSG:32645", "km apart"),
        ("coarse.tif", placed(10), "EPSG:32648", "coarse.tif has far coarser pixels"),
    ],
)
def test_a_file_that_is_no_tile_of_the_others_is_named(hills, tiles, seen, name, transform, crs, cause):
    write_raster(tiles / name, hills.rgb, transform, crs)
    with pytest.raises(InputError, match=cause):
        seen(tiles)


def test_a_folder_with_a_broken_tile_both_dates_or_no_imagery_is_refused(hills, tiles, seen, tmp_path):
    (tiles / "R2C2.tif").write_bytes((tiles / "R2C2.tif").read_bytes()[:9000])
    with pytest.raises(InputError, match=r"R2C2\.tif is damaged or incomplete"):
        seen(tiles)
    (folder := tmp_path / "town").mkdir()
    with pytest.raises(InputError, match="town holds no imagery"):
        seen(folder)
    for name in ("a_pre.tif", "a_post.tif"):
        shutil.copy(hills.path, folder / name)
    with pytest.raises(InputError, match="from before and after"):
        seen(folder)


def test_no_output_replaces_a_tile_but_one_may_lie_among_them(hills, mapped, tmp_path):
    tiles = save_tiles(hills.rgb[:256, :256], placed(0.8), tmp_path / "tiles", 128)
    with pytest.raises(OutputError, match="also an input"):
        mapped(tiles, probability=tiles / "R1C1.tif", overwrite=True)
    first, second = (mapped(tiles, probability=tiles / "chances.tif") for _ in range(2))
    assert first.count == second.count
