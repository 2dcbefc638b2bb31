"""What is not one place on two dates is not graded as a pair."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from aftermap.core.errors import InputError
from aftermap.core.provenance import Provenance
from aftermap.engine.raster.ground import apply_affine
from aftermap.engine.vector.layers import read_layer
from aftermap.tests.support.deliveries import as_measured, save_tiles
from aftermap.tests.support.real.xbd_cases import as_jpeg
from aftermap.tests.support.scenery import with_cloud
from aftermap.tests.support.synthetic import placed, write_raster

SIDE = 640


@pytest.fixture(scope="module")
def crop(data, save_layer, tmp_path_factory):
    buildings = read_layer(str(data / "damage/buildings.gpkg"))

    def crop(event, tile, side=SIDE):
        folder, place = tmp_path_factory.mktemp("crop"), SimpleNamespace()
        for date, name in (("pre", "before"), ("post", "after")):
            with rasterio.open(data / "damage" / event / f"{tile}_{date}.tif") as raster:
                setattr(place, name, np.ascontiguousarray(np.moveaxis(raster.read(), 0, -1)[:side, :side]))
                to_place = placed(0.5) @ ~raster.transform
            setattr(place, date, write_raster(folder / f"{date}.tif", getattr(place, name), placed(0.5)))
        chosen = (buildings.fields["event"] == event) & (buildings.fields["tile"] == tile)
        houses = apply_affine(buildings.geometries[chosen], to_place)
        place.houses = houses[
            shapely.within(houses, apply_affine(shapely.box(30, 30, side - 30, side - 30), placed(0.5)))
        ]
        place.footprints = save_layer(place.houses)
        return place

    return crop


@pytest.fixture(scope="module")
def harvey(crop):
    return crop("hurricane-harvey", "0223")


@pytest.fixture(scope="module")
def rosa(crop):
    return crop("santa-rosa-wildfire", "0089")


@pytest.fixture(scope="module")
def graded(assess):
    return lambda place, **options: assess(place, **{"footprints": place.footprints, "add_missing": False} | options)


@pytest.fixture(scope="module")
def usual(rosa, graded):
    return graded(rosa)


@pytest.mark.parametrize("form", ["the file", "a copy", "JPEG", "16 bits", "tiles"])
def test_one_image_as_both_dates_is_refused(harvey, graded, tmp_path, form):
    rgb = {"JPEG": as_jpeg(harvey.after, 70), "16 bits": as_measured(harvey.after)}.get(form, harvey.after)
    twin = harvey.post if form == "the file" else write_raster(tmp_path / "twin.tif", rgb, placed(0.5))
    with pytest.raises(InputError, match=r"both dates|the same image"):
        graded(harvey, pre=save_tiles(rgb, placed(0.5), tmp_path / "tiles", 400) if form == "tiles" else twin)


@pytest.mark.parametrize(
    "names", [("a_post.tif", "a_pre.tif"), ("after/a.tif", "before/a.tif"), ("a_20230207.tif", "b_2022-07-26.tif"), ()]
)
def test_swapped_dates_are_refused(town, graded, tmp_path, names):
    images = [tmp_path / name for name in names or ("a.tif", "b.tif")]
    for image, source, day in zip(images, (town.post, town.pre), ("2023-02-07", "2022-07-26")):
        image.parent.mkdir(exist_ok=True)
        shutil.copy(source, image)
        if not names:
            with rasterio.open(image, "r+") as raster:
                raster.update_tags(ACQUISITION_DATE=day)
    with pytest.raises(InputError, match="and after are swapped"):
        graded(town, pre=images[0], post=images[1])


def test_two_different_places_are_refused(harvey, rosa, graded):
    with pytest.raises(InputError, match=r"do not match: they show different places.*from after alone"):
        graded(rosa, post=harvey.post)


@pytest.mark.parametrize("date", ["pre", "post"])
def test_a_date_that_lies_70_m_off_gives_the_same_grades(rosa, usual, graded, tmp_path, date):
    rgb, off = rosa.before if date == "pre" else rosa.after, Affine.translation(56, -42) @ placed(0.5)
    result = graded(rosa, **{date: write_raster(tmp_path / "off.tif", rgb, off)})
    assert (result.grades == usual.grades).mean() >= 0.95
    assert "m apart" in result.warnings[0]


@pytest.mark.parametrize(
    ("filling", "reason"), [("another place", "do not match"), ("the earlier date", "same pixels")]
)
def test_blocks_that_are_no_pair_are_not_analysed(harvey, rosa, usual, graded, save_layer, tmp_path, filling, reason):
    gap, east = np.zeros((SIDE, 2300 - SIDE, 3), np.uint8), Affine.translation(1150, 0)
    later = harvey.after if filling == "another place" else rosa.before
    pre = write_raster(tmp_path / "a.tif", np.hstack([rosa.before, gap, rosa.before]), placed(0.5))
    post = write_raster(tmp_path / "b.tif", np.hstack([rosa.after, gap, later]), placed(0.5))
    result = graded(rosa, pre=pre, post=post, footprints=save_layer([*rosa.houses, *apply_affine(rosa.houses, east)]))
    here, there = np.split(result.grades, 2)
    assert (here == usual.grades).mean() >= 0.95 and set(there) == {"Not Analysed"}
    assert any(reason in each and "50%" in each for each in Provenance.parse(result.provenance).warnings)


@pytest.mark.parametrize(("level", "fade"), [(180, 0.5), (120, 0.8), (245, 0.2)], ids=["grey cloud", "smoke", "white"])
def test_buildings_under_cloud_or_smoke_are_not_graded(harvey, graded, tmp_path, level, fade):
    rgb, opacity = with_cloud(harvey.after, 3, cover=0.6, puff=500, fade=fade, white=level)
    result = graded(harvey, post=write_raster(tmp_path / "veiled.tif", rgb, placed(0.5)))
    columns, rows = shapely.get_coordinates(apply_affine(shapely.centroid(harvey.houses), ~placed(0.5))).astype(int).T
    assert (result.grades[opacity[rows, columns] > 0.9] == "Not Analysed").mean() > 0.95
    assert (result.grades[opacity[rows, columns] < 0.01] != "Not Analysed").mean() > 0.8
    assert result.flagged.mean() < 0.08
    (share,) = (int(each.split("%")[0].split()[-1]) for each in result.warnings if "cloud or smoke" in each)
    assert 50 < share < 75


def test_16_bits_beside_the_sea_give_the_scores_of_the_land_alone(harvey, graded, tmp_path):
    sea = np.random.default_rng(0).normal((20, 40, 55), 1.5, (SIDE, 2 * SIDE, 3))
    scores = []
    for width in (0, 2 * SIDE):
        images = {
            date: write_raster(tmp_path / f"{date}.tif", as_measured(np.hstack([rgb, sea[:, :width]])), placed(0.5))
            for date, rgb in (("pre", harvey.before), ("post", harvey.after))
        }
        scores.append(graded(harvey, **images).scores)
    # Not the grades: several of these houses lie near the threshold.
    assert np.abs(scores[0] - scores[1]).mean() < 0.05


def test_tiles_for_both_dates(rosa, usual, graded, tmp_path):
    folders = {
        date: save_tiles(rgb, placed(0.5), tmp_path / date, side)
        for date, rgb, side in (("pre", rosa.before, 400), ("post", rosa.after, 250))
    }
    assert list(graded(rosa, **folders).grades) == list(usual.grades)
