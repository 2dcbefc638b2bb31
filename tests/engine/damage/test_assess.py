import shutil
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pandas
import pytest
import rasterio
import rasterio.warp
import shapely
from affine import Affine
from aftermap.core.errors import InputError, ModelError, OptionError
from aftermap.core.jobs.damage import BUNDLED_MODEL
from aftermap.core.jobs.landslides import BUNDLED_MODEL as LANDSLIDE_MODEL
from aftermap.core.model_card import AFTER, BEFORE, Input, read_card
from aftermap.engine.damage.evaluation import Tally
from aftermap.recipes.data import Data
from aftermap.tests.support.real.xbd_cases import run_pair
from aftermap.tests.support.recolouring import recolour
from aftermap.tests.support.synthetic import UTM, placed, write_raster


def matches(result, houses):
    """For each house, the rows of the result that hold its middle."""
    return [np.flatnonzero(shapely.contains(result.layer.geometries, house.centroid)) for house in houses]


def test_footprints_are_graded_and_keep_their_geometry_and_fields(town, assess, save_layer):
    count = len(town.houses)
    storeys = pandas.arrays.IntegerArray(np.arange(count), np.arange(count) % 2 == 1)
    given = save_layer(town.houses, "EPSG:4326", storeys=storeys, area_m2=np.full(count, "theirs", object))
    result = assess(town, footprints=given)
    assert list(result.grades) == list(town.grades)
    assert (result.destroyed, result.no_visible_damage) == (town.ruined.sum(), (~town.ruined).sum())
    assert shapely.equals_exact(result.layer.geometries, town.houses, 1e-3).all()
    fields = result.layer.fields
    assert fields["storeys"].tolist() == storeys.tolist()
    assert [name for name, column in fields.items() if column[0] == "theirs"] == ["area_m2_1"]
    assert fields["area_m2"] == pytest.approx(shapely.area(town.houses), rel=0.01)
    assert set(fields["det_method"]) == {"Automatic extraction"}
    assert not fields["reviewed"].any()


def test_found_buildings_appear_once_across_block_edges_with_tidy_outlines(make_town, assess):
    town = make_town(1400, seed=1)
    result = assess(town)
    rows = matches(result, town.houses)
    assert [len(each) for each in rows] == [1] * len(town.houses)
    rows = np.concatenate(rows)
    found = result.layer.geometries
    assert len(set(rows)) == len(town.houses) > 0.9 * len(found)
    assert (result.flagged[rows] == town.ruined).mean() > 0.98
    assert (shapely.area(shapely.intersection(found[rows], town.houses)) / shapely.area(town.houses)).min() > 0.7
    assert np.median(shapely.get_num_coordinates(found)) == 5
    assert shapely.is_valid(found).all()
    assert shapely.union_all(found).area == pytest.approx(shapely.area(found).sum())


def test_dates_may_differ_in_crs_resolution_extent_depth_colour_and_place(town, assess, save_layer, tmp_path):
    moved = Affine.translation(6, -4) @ placed(0.5)
    source = np.moveaxis(recolour(town.after, "blue cast")[:, :400], -1, 0).astype(np.uint16) * 8
    bounds = rasterio.transform.array_bounds(512, 400, moved)
    transform, width, height = rasterio.warp.calculate_default_transform(
        UTM, "EPSG:4326", 400, 512, *bounds, dst_width=600, dst_height=700
    )
    warped = np.zeros((3, height, width), np.uint16)
    rasterio.warp.reproject(
        source, warped, moved, src_crs=UTM, dst_transform=transform, dst_crs="EPSG:4326", resampling=1
    )
    post = write_raster(tmp_path / "post.tif", np.moveaxis(warped, 0, -1), transform, "EPSG:4326", nodata=0)
    result = assess(town, post=post, footprints=save_layer(town.houses, number=np.arange(len(town.houses))))
    assert result.layer.crs.to_epsg() == 4326
    assert float(result.log.partition("dates of ")[2].split()[0]) == pytest.approx(np.hypot(6, 4), abs=0.4)
    inside, outside = town.corners[..., 0].max(axis=1) < 395, town.corners[..., 0].min(axis=1) > 420
    numbers = result.layer.fields["number"]
    assert list(result.flagged[inside[numbers]]) == list(town.ruined[inside])
    assert outside.any()
    assert not outside[numbers].any()


@pytest.mark.parametrize("given", [True, False])
@pytest.mark.parametrize("hidden_by", ["nodata", "cloud mask"])
def test_a_hidden_building_is_not_analysed(town, assess, save_layer, tmp_path, hidden_by, given):
    hidden = shapely.box(*placed(0.5) @ (0, 260), *placed(0.5) @ (260, 0))
    after = town.after.copy()
    after[:260, :260] = 0
    options = (
        {"clouds": save_layer([hidden], "EPSG:3857")}
        if hidden_by == "cloud mask"
        else {"post": write_raster(tmp_path / "post.tif", after, placed(0.5))}
    )
    result = assess(town, footprints=town.footprints if given else None, **options)
    grades = result.grades[np.concatenate(matches(result, town.houses))]
    under = shapely.contains(hidden, town.houses)
    assert under.sum() > 5
    assert list(grades) == list(np.where(under, "Not Analysed", town.grades))
    assert result.analysed.intersection(hidden).area < 0.01 * hidden.area


def test_a_house_under_a_small_crisp_cloud_is_not_called_destroyed(town, assess, tmp_path):
    house, after = np.flatnonzero(~town.ruined)[0], town.after.copy()
    cv2.circle(after, town.corners[house].mean(axis=0).astype(int).tolist(), 28, (240, 240, 244), -1)
    result = assess(town, post=write_raster(tmp_path / "post.tif", after, placed(0.5)), footprints=town.footprints)
    assert result.grades[house] == "Not Analysed"
    assert list(result.flagged) == list(town.ruined)


def test_awkward_footprints_each_keep_a_row(town, assess, save_layer):
    ruin, house = town.houses[town.ruined][0], town.houses[~town.ruined][0]
    a, b, c, d = town.houses[town.ruined][1].exterior.coords[:4]
    given = {
        "Destroyed": [
            ruin,
            shapely.Polygon([a, c, b, d]),
            ruin.centroid.buffer(0.1),
            shapely.MultiPolygon(list(town.houses[town.ruined][2:4])),
        ],
        "No visible damage": [house],
        "Not Analysed": [None, shapely.Polygon()],
    }
    result = assess(
        town, footprints=save_layer(shape for shapes in given.values() for shape in shapes), add_missing=False
    )
    assert list(result.grades) == [grade for grade, shapes in given.items() for _ in shapes]


def test_an_extent_limits_the_buildings(town, assess):
    west = (*placed(0.5) @ (0, 512), *placed(0.5) @ (260, 0))
    wanted = shapely.intersects(shapely.box(*west), town.houses)
    result = assess(town, footprints=town.footprints, extent=west)
    assert list(result.grades) == list(town.grades[wanted])
    assert result.analysed.area == pytest.approx(130 * 256, rel=0.01)


@pytest.mark.parametrize("date", ["before", "after"])
@pytest.mark.parametrize("job", ["assess_damage", "detect_damage_ubdd"])
def test_nothing_happened_so_nothing_is_flagged(town, assess, tmp_path, job, date):
    rgb = getattr(town, date)
    twin = write_raster(tmp_path / "twin.tif", recolour(rgb, "haze"), Affine.translation(4, 3) @ placed(0.5))
    pre = town.pre if date == "before" else town.post
    options = {"adapt": True} if job == "assess_damage" else {}
    result = assess(town, job, pre=pre, post=twin, footprints=town.footprints, **options)
    assert result.no_visible_damage == len(town.houses)


def test_empty_ground_gives_an_empty_layer(town, assess, tmp_path):
    field = write_raster(tmp_path / "field.tif", np.full((200, 200, 3), (80, 100, 60), np.uint8), placed(0.5))
    result = assess(town, pre=field, post=shutil.copy(field, tmp_path / "later.tif"), adapt=True)
    assert (result.count, result.analysed_m2) == (0, pytest.approx(1e4, rel=0.01))
    assert "could not be matched" in result.log


def test_unusable_inputs_are_refused_with_the_cause(town, assess, save_layer, tmp_path):
    elsewhere = write_raster(tmp_path / "far.tif", town.after, Affine.translation(5000, 0) @ placed(0.5))
    coarse = write_raster(tmp_path / "coarse.tif", cv2.resize(town.after, (64, 64)), placed(4))
    plain = write_raster(tmp_path / "plain.tif", town.after, Affine.identity(), None)
    for options, words in (
        ({"post": elsewhere}, "do not overlap"),
        ({"post": coarse}, "coarse.tif has 4 m pixels, too coarse"),
        ({"pre": coarse}, "too coarse"),
        ({"post": plain, "gsd": 0.5}, "Only one of"),
        ({"footprints": save_layer([shapely.box(0, 0, 9, 9)])}, "No footprint lies"),
        ({"clouds": save_layer([shapely.box(470_000, 2_990_000, 490_000, 3_010_000)])}, "only nodata or cloud"),
    ):
        with pytest.raises(InputError, match=words):
            assess(town, **options)
    with pytest.raises(ModelError, match="choose a damage model"):
        assess(town, model=LANDSLIDE_MODEL)


def test_the_command_works_without_torch(town, assess, tmp_path):
    assess(town)  # Fills the cache of graphs.
    script = "import sys; from aftermap.engine.cli import main; code = main(); sys.exit(code or 'torch' in sys.modules)"
    arguments = [
        "damage",
        town.pre,
        "-o",
        tmp_path / "out.shp",
        town.post,
        "--footprints",
        town.footprints,
        "--adapt",
        "--device",
        "cpu",
    ]
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert f'"destroyed": {town.ruined.sum()}' in done.stdout


def test_the_bundled_model_is_small_and_states_its_terms():
    assert sum(file.stat().st_size for file in BUNDLED_MODEL.iterdir()) <= 10_000_000
    assert "non-commercial" in read_card(BUNDLED_MODEL, "damage").licence


def test_real_tiles_are_graded_well(data):
    pairs = [pair for pair in Data(data, "val").xbd_pairs() if len(pair.kinds)][::3]
    figures = Tally.pooled([run_pair("assess_damage", pair, True) for pair in pairs]).figures
    assert figures["damaged_f1"] > 0.7
    assert figures["intact_flagged"] < 0.12
    assert figures["auc"] > 0.88
    assert figures["uncompared"] < 0.05 * figures["compared"]


def test_the_joplin_tornado_is_found_where_it_struck(data, assess, town):
    result = assess(town, pre=data / "pairs/joplin/pre.tif", post=data / "pairs/joplin/post.tif")
    north = shapely.get_y(shapely.centroid(result.layer.geometries))
    north, analysed = (north - north.min()) / np.ptp(north), result.grades != "Not Analysed"
    assert result.flagged[analysed & (north < 0.4)].mean() > 0.9
    assert result.flagged[analysed & (north > 0.88)].mean() < 0.3


def test_what_needs_two_dates_says_so(hamlet, assess, run, tmp_path):
    old = shutil.copytree(BUNDLED_MODEL, tmp_path / "old")
    replace(read_card(old), inputs=(Input(BEFORE), Input(AFTER))).write(old)
    with pytest.raises(ModelError, match="needs the before image; give one"):
        assess(hamlet, pre=None, model=old)
    with pytest.raises(OptionError, match="'change' needs the before image; give one"):
        assess(hamlet, "detect_damage_ubdd", pre=None)
    with pytest.raises(OptionError, match=r"Imagery before.*is needed"):
        run("train_damage_model", post=hamlet.post, output=tmp_path / "model")
