import math

import cv2
import numpy as np
import pyproj
import pytest
import rasterio
import shapely
import shapely.affinity
from affine import Affine
from aftermap.core.anchors import nearest_anchor, zoom_to_anchor
from aftermap.core.errors import Cancelled, InputError, OptionError
from aftermap.core.model_card import Tiling
from aftermap.core.progress import Progress
from aftermap.engine.raster.ground import reproject
from aftermap.engine.raster.scene import Scene
from aftermap.recipes.data import Data
from aftermap.tests.support.scenery import landslide_scene
from aftermap.tests.support.synthetic import UTM, placed, write_raster


def test_defaults_find_the_scars(hills, plain, iou):
    assert iou(plain.shape, hills.truth) > 0.75
    assert list(plain.layer.fields)[:5] == ["area_m2", "perim_m", "confidence", "det_method", "reviewed"]
    assert plain.layer.crs == pyproj.CRS(UTM)
    assert shapely.is_valid(plain.layer.geometries).all()
    assert ((plain.layer.fields["confidence"] > 0.5) & (plain.layer.fields["confidence"] <= 1)).all()
    assert set(plain.layer.fields["det_method"]) == {"Automatic extraction"}
    assert not plain.layer.fields["reviewed"].any()
    assert plain.analysed.area == pytest.approx((768 * 0.8) ** 2)
    for fact in ("GSD 0.8 m", "anchor 0.8 m", "Device: ", "Model: Aftermap landslides"):
        assert fact in plain.log


def test_areas_and_lengths_are_geodesic(plain):
    degrees = reproject(plain.layer.geometries, plain.layer.crs, pyproj.CRS(4326))
    areas, _ = np.transpose(
        [pyproj.Geod(ellps="WGS84").geometry_area_perimeter(shapely.orient_polygons(each)) for each in degrees]
    )
    assert plain.layer.fields["area_m2"] == pytest.approx(areas, abs=0.06)
    assert plain.layer.fields["perim_m"] == pytest.approx(shapely.length(plain.layer.geometries) / 0.9996, abs=0.06)


@pytest.mark.parametrize(
    ("gsd", "anchor", "zoom"), [(0.03, 0.8, 0.0375), (0.81, 0.8, 1), (1.2, 1.6, 0.75), (5, 3, 5 / 3), (10, 3, 2)]
)
def test_anchoring(gsd, anchor, zoom):
    assert nearest_anchor(gsd, [0.8, 1.6, 3]) == anchor
    assert zoom_to_anchor(gsd, anchor) == pytest.approx(zoom)


def test_finer_imagery_is_shrunk_to_the_anchor(hills, plain, mapped, iou, tmp_path):
    fine = write_raster(
        tmp_path / "fine.tif", cv2.resize(hills.rgb, None, fx=5, fy=5, interpolation=cv2.INTER_CUBIC), placed(0.16)
    )
    result = mapped(fine)
    assert "768 x 768 px to map" in result.log
    assert iou(result.shape, plain.shape) > 0.93


def test_gsd_override_chooses_the_scale_but_not_the_areas(hills, mapped, plain):
    result = mapped(hills.path, gsd=0.4)
    assert "384 x 384 px to map" in result.log
    assert result.analysed_m2 == pytest.approx(plain.analysed_m2)


def test_a_plain_picture_is_mapped_once_its_gsd_is_given(hills, mapped, plain, tmp_path):
    cv2.imwrite(str(tmp_path / "picture.png"), hills.rgb[..., ::-1])
    result = mapped(tmp_path / "picture.png", gsd=0.8)
    assert result.layer.crs is None
    assert result.analysed.bounds == (0, -768, 768, 0)
    assert result.landslide_m2 == pytest.approx(plain.landslide_m2, rel=0.05)


def test_moving_the_block_grid_leaves_no_seams(hills, plain, mapped, iou, monkeypatch):
    monkeypatch.setattr(Tiling, "on", lambda usual, *_: Tiling(256, usual.halo))
    result = mapped(hills.path)
    assert result.count == plain.count
    assert iou(result.shape, plain.shape) > 0.97


def test_a_clip_gets_the_map_of_the_whole(hills, plain, mapped, iou, tmp_path):
    result = mapped(write_raster(tmp_path / "clip.tif", hills.rgb[13:, 21:], placed(0.8) @ Affine.translation(21, 13)))
    assert iou(result.shape, plain.shape.intersection(result.analysed)) > 0.98


def test_threshold_and_smallest_area(hills, plain, mapped):
    assert (
        mapped(hills.path, threshold=0.1).landslide_m2
        > plain.landslide_m2
        > mapped(hills.path, threshold=0.9).landslide_m2
    )
    areas = plain.layer.fields["area_m2"]
    assert list(mapped(hills.path, min_area=float(areas[1]) - 1).layer.fields["area_m2"]) == list(areas[:2])


def test_extent_and_polygons_limit_the_map(hills, plain, mapped, save_polygons):
    west, south, east, north = plain.analysed.bounds
    triangle = shapely.Polygon([(west, south), (east, south), (west, north)])
    area = save_polygons("area.geojson", [triangle], "EPSG:4326")
    extent = (west - 50, south + 100, east + 50, north + 50)
    result = mapped(hills.path, area=area, extent=extent)
    expected = triangle.intersection(shapely.box(*extent))
    assert result.analysed.symmetric_difference(expected).area < 1e-4 * expected.area
    assert result.shape.area == pytest.approx(plain.shape.intersection(expected).area, rel=0.01)
    assert 0 < result.shape.area < plain.shape.area


def test_blocks_outside_the_area_are_never_read(mapped, tmp_path, monkeypatch):
    image = write_raster(tmp_path / "wide.tif", np.tile(landslide_scene(256)[0], (1, 16, 1)))
    boxes, read = [], Scene.read_with_cloud
    monkeypatch.setattr(
        Scene, "read_with_cloud", lambda scene, grid, box, *rest: boxes.append(box) or read(scene, grid, box, *rest)
    )
    mapped(image, extent=(480_000, 2_999_900, 480_100, 3_000_000))
    assert {box.left <= 0 for box in boxes} == {True}


def test_probability_is_a_cog_that_agrees_with_the_polygons(hills, mapped, tmp_path):
    rgb = hills.rgb.copy()
    rgb[:, :100] = 0
    result = mapped(write_raster(tmp_path / "in.tif", rgb, nodata=0), probability=tmp_path / "p.tif", min_area=0)
    with rasterio.open(tmp_path / "p.tif") as raster:
        assert raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert raster.transform == placed(0.8)
        probability = raster.read(1, masked=True)
    assert probability.mask[:, :100].all()
    assert not probability.mask[:, 100:].any()
    assert 0 <= probability.min() < probability.max() <= 1
    assert (probability > 0.5).sum() * 0.64 == pytest.approx(result.shape.area, rel=0.02)


def test_a_scene_with_no_landslide_gives_an_empty_layer(mapped, tmp_path):
    result = mapped(write_raster(tmp_path / "forest.tif", landslide_scene(512, scars=0)[0]))
    assert (result.count, len(result.layer.geometries)) == (0, 0)
    assert result.analysed_m2 > 0


@pytest.mark.parametrize("shape", [(1, 300), (300, 7), (33, 33)])
def test_a_raster_smaller_than_a_window(hills, mapped, tmp_path, shape):
    result = mapped(write_raster(tmp_path / "small.tif", hills.rgb[: shape[0], : shape[1]]))
    assert result.analysed.area == pytest.approx(math.prod(shape) * 0.64)


def test_progress_rises_to_100_and_cancel_leaves_nothing(hills, run, tmp_path):
    percents = []
    run("map_landslides", Progress(percents.append), input=hills.path, output=tmp_path / "done.gpkg")
    assert percents == sorted(percents)
    assert percents[-1] == 100
    progress = Progress(lambda _: progress.cancel.set())
    with pytest.raises(Cancelled):
        run("map_landslides", progress, input=hills.path, output=tmp_path / "no.gpkg", probability=tmp_path / "no.tif")
    assert [file.name for file in tmp_path.iterdir()] == ["done.gpkg"]


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"threshold": 1.5}, OptionError, "from 0.01 to 0.99"),
        ({"gsd": math.nan}, OptionError, "Ground resolution"),
        ({"bands": "1,1,2"}, OptionError, "three different"),
        ({"bands": "4,3,2"}, InputError, "only 3 bands"),
        ({"extent": (0, 0, 10, 10)}, InputError, "does not overlap"),
        ({"area": "nowhere.gpkg"}, InputError, "does not exist"),
        ({"gsd": 60}, InputError, "too coarse"),
        ({"gsd": 0.001}, InputError, "too little"),
    ],
)
def test_bad_options_are_named(hills, mapped, options, error, words):
    with pytest.raises(error, match=words):
        mapped(hills.path, **options)


def test_a_second_look_steadies_real_imagery_under_other_coordinates(data, mapped, iou, tmp_path):
    rgb, agreement = Data(data, "train").hokkaido_mosaic(2), {}
    moved = placed(3) @ Affine.translation(45, 5)
    images = [write_raster(tmp_path / name, rgb, place) for name, place in (("a.tif", placed(3)), ("b.tif", moved))]
    for second_look in (False, True):
        here, there = (mapped(image, second_look=second_look, adapt=False).shape for image in images)
        agreement[second_look] = iou(here, shapely.affinity.translate(there, -135, 15))
    assert agreement[True] > agreement[False] + 0.03
