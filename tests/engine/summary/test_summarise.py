import geopandas
import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from aftermap.core.errors import InputError, OptionError, OutputError
from aftermap.core.products import BUILDINGS, LANDSLIDES
from aftermap.tests.support.results.counted_results import (
    line,
    point,
    rectangle,
    save_layer,
    save_slides,
    save_town,
    save_wards,
)
from aftermap.tests.support.results.made_results import NORTH, WEST, editing, save_result, square
from aftermap.tests.support.synthetic import UTM
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas import isna

GRADES = ["destroyed", "damaged", "possibly", "no_damage", "not_seen"]


def near(value):
    """UTM's metres are 0.04% short here."""
    return pytest.approx(value, rel=0.002)


@pytest.fixture
def summary(run, tmp_path):
    def summary(result, **options):
        made = run("summarise_result", input=result, output=tmp_path / "totals.gpkg", **options)
        made.read = lambda name: pyogrio.read_dataframe(tmp_path / "totals.gpkg", layer=name)
        made.rows = made.read("totals").set_index("zone")
        return made

    return summary


@pytest.fixture
def town(tmp_path):
    return save_town(tmp_path / "town.gpkg")


@pytest.fixture
def slides(tmp_path):
    return save_slides(tmp_path / "slides.gpkg")


@pytest.fixture
def people(tmp_path):
    """A hundred people in each hectare."""
    place = rasterio.Affine(100, 0, WEST, 0, -100, NORTH + 500)
    with rasterio.open(tmp_path / "people.tif", "w", "GTiff", 6, 5, 1, UTM, place, "float32") as raster:
        raster.write(np.full((1, 5, 6), 100, "float32"))
    return tmp_path / "people.tif"


def test_grades_shares_and_unseen_ground_by_district(summary, town, tmp_path):
    made = summary(town, districts=save_wards(tmp_path / "wards.gpkg", ["West", "Middle", "East", "Far"]))
    west, middle, east, far = (made.rows.loc[name] for name in ("West", "Middle", "East", "Far"))
    assert (west[GRADES].tolist(), middle[GRADES].tolist()) == ([2, 3, 0, 5, 0], [0, 0, 1, 9, 0])
    assert (west.hit_pc, middle.hit_pc, west.code) == (50, 0, "PC0")
    assert [west.seen_area, west.seen_pc, west.unseen_pc, west.hit_km2] == near([19_600, 49, 51, 5 / 0.0196])
    assert (east.not_seen, east.unseen_pc) == (10, 100)
    assert isna(east[["destroyed", "hit_pc"]]).all() and isna(far[["count", *GRADES]]).all()
    assert (made.count, made.destroyed, made.not_analysed, made.hit_percent) == (30, 2, 10, 25)
    assert made.not_analysed_m2 == near(3 * 40_000 - 39_600)
    assert [each["name"] for each in made.totals["zones"]] == ["West", "Middle", "East"]
    assert made.totals["unreached"] == ["Far"]


def test_verdicts_count_however_they_were_saved(summary, town):
    with editing(town, BUILDINGS) as editor:
        editor.set(6, damage_gra=" destroyed")
        editor.set(7, reviewed=1)
        editor.set(8, damage_gra="Flooded", reviewed=1)
        editor.delete(1)
    made = summary(town)
    assert (made.count, made.destroyed, made.damaged, made.other, made.reviewed) == (29, 3, 2, 1, 3)
    assert "reviewed 3 of the 29 buildings. The rest are automatic. Rejected, and left out: 1." in made.log


def test_hexagons_cover_the_map_and_only_its_gaps_count_as_not_analysed(summary, slides, town):
    made = summary(slides)
    assert 30 < len(made.rows) < 130
    assert [made.rows.seen_area.sum(), made.rows.hit_area.sum(), made.not_analysed_m2] == near([200_000, 10_400, 0])
    assert made.rows.hit_pc.max() == near(100)
    made = summary(town, hexagon_size=80)
    assert made.rows.area.max() == near(80**2 * 3**0.5 / 2)
    assert made.rows[GRADES].sum().tolist() == [2, 3, 1, 14, 10]
    assert made.not_analysed_m2 == near(400)


def test_a_landslide_on_a_border_is_counted_once_and_its_area_is_shared(summary, slides, tmp_path):
    rows = summary(slides, districts=save_wards(tmp_path / "wards.shp", ["West", "East"], 250)).rows
    assert rows["count"].to_dict() == {"West": 1, "East": 0, "Outside the districts": 1}
    assert rows.hit_area.tolist() == near([7500, 2500, 400])
    assert rows.seen_area.tolist() == near([50_000, 50_000, 100_000])


def test_districts_in_degrees_need_no_crs(summary, town, tmp_path):
    pyogrio.read_dataframe(save_wards(tmp_path / "wards.gpkg")).to_wkt(rounding_precision=7).to_csv(
        tmp_path / "wards.csv", index=False
    )
    assert summary(town, districts=tmp_path / "wards.csv").rows["count"].to_dict() == {
        "West": 10,
        "Middle": 10,
        "East": 10,
    }


def test_a_district_with_no_shape_is_left_out_with_a_warning(summary, town, tmp_path):
    made = summary(town, districts=save_layer(tmp_path / "w.gpkg", [None, square(0, 0, 600)], name=["Lost", "All"]))
    assert list(made.rows.index) == ["All"] and "1 row(s) of the districts have no shape" in made.log


def test_rounding_between_districts_leaves_no_row_for_outside(summary, slides, tmp_path):
    shapes = [rectangle(-9, -9, 200, 600), rectangle(200.001, -9, 409, 600)]
    rows = summary(slides, districts=save_layer(tmp_path / "w.gpkg", shapes, name=["West", "East"])).rows
    assert list(rows.index) == ["West", "East"]


def test_a_town_inside_a_province_is_not_counted_twice(summary, town, tmp_path):
    shapes = [rectangle(0, 0, 600, 200), rectangle(0, 0, 100, 200)]
    made = summary(town, districts=save_layer(tmp_path / "mixed.gpkg", shapes, name=["Province", "Town"]))
    assert made.rows["count"].tolist() == [25, 5]
    assert made.rows.seen_area.sum() == near(39_600)
    assert "Some districts overlap" in made.log


@settings(max_examples=5)
@given(st.integers(0, 10**6), st.sampled_from([UTM, "EPSG:4326", "EPSG:3857"]))
def test_the_rows_add_up_to_the_total_in_any_districts(run, tmp_path_factory, seed, crs):
    folder, rng = tmp_path_factory.mktemp("random"), np.random.default_rng(seed)
    shapes = square(*rng.integers(0, 45, (2, 40)) * 20 - 5, rng.choice([10, 90], 40))  # Many centres are on borders.
    result = save_result(folder / "slides.gpkg", LANDSLIDES, shapes, [0.9] * 40, rectangle(-5, -5, 1000, 1000))
    cells = square(*np.array(np.divmod(rng.permutation(25)[:20], 5)) * 200, 200)
    districts = save_layer(folder / "districts.gpkg", cells, crs)
    made = run("summarise_result", input=result, districts=districts, output=folder / "totals.gpkg")
    rows = pyogrio.read_dataframe(folder / "totals.gpkg", layer="totals")
    assert rows["count"].sum() == made.count == 40
    assert [rows.hit_area.sum(), made.covered_m2] == near([shapely.area(shapes).sum()] * 2)
    assert [rows.seen_area.sum(), made.analysed_m2] == near([1005**2] * 2)


def test_roads_buildings_facilities_and_people_under_landslides(summary, slides, people, tmp_path):
    roads = [line((-100, 150), (400, 150)), line((0, 450), (400, 450)), line((0, 900), (50, 900))]
    houses = [square(220, 150), square(225, 120), square(300, 300), square(900, 0)]  # The second only touches.
    sites = [point(60, 310), point(230, 150), point(-50, 0)]
    given = {
        "roads": save_layer(tmp_path / "roads.gpkg", roads, "EPSG:4326", name=["cut", "clear", "beyond"]),
        "buildings": save_layer(tmp_path / "houses.gpkg", houses, "EPSG:3857", name=list("abcd")),
        "facilities": save_layer(tmp_path / "sites.gpkg", sites, name=["school", "clinic", "bridge"]),
        "districts": save_wards(tmp_path / "wards.gpkg", ["West", "East"], 500),
    }
    made = summary(slides, population=people, **given)
    large = pyogrio.read_dataframe(slides, layer="landslides").aft_id[1]
    (cut,) = made.read("roads_cut").itertuples()
    assert (cut.name, cut.length_m, cut.hit_by, cut.zone) == ("cut", near(100), large, "West")
    middle = geopandas.GeoSeries([point(175, 150)], crs=UTM).to_crs(4326)[0]
    assert (cut.lon, cut.lat) == pytest.approx((middle.x, middle.y), abs=2e-6)
    assert made.rows.road_cut_m[["West", "East"]].tolist() == near([75, 25])
    assert made.read("roads_not_analysed").length_m.tolist() == near([100, 50])
    assert (made.read("buildings_hit").name.tolist(), made.buildings_not_analysed) == (["a"], 1)
    statuses = made.read("facility_status").set_index("name").status
    assert statuses.to_dict() == {"school": "Hit", "bridge": "Not analysed", "clinic": "Not hit"}
    assert (made.rows.people[["West", "East"]].tolist(), made.people) == ([79, 25], 100)
    assert "People in the affected area (estimate): 100." in made.log.replace("\xa0", " ")
    reaching = summary(slides, reach=10, **given)
    assert (reaching.road_cut_m, reaching.buildings_hit_count, reaching.facilities_hit) == (near(120), 2, 2)


def test_a_ragged_landslide_cuts_a_road_in_one_place(summary, tmp_path):
    comb = shapely.union_all([rectangle(0, 0, 100, 20), *square(np.arange(0, 100, 20), 20)])
    slides = save_result(tmp_path / "comb.gpkg", LANDSLIDES, [comb], [0.9], rectangle(-50, -50, 200, 200))
    made = summary(slides, roads=save_layer(tmp_path / "roads.gpkg", [line((-20, 25), (150, 25))]))
    assert (made.road_cuts, made.road_cut_m) == (1, near(50))


def test_a_facility_takes_its_buildings_grade_and_people_live_in_buildings(summary, town, people, tmp_path):
    sites = [point(70, 10), point(70, 22), point(390, 10), point(210, 10), point(410, 10), point(300, 80)]
    made = summary(town, facilities=save_layer(tmp_path / "sites.gpkg", sites, n=range(6)), population=people)
    statuses = made.read("facility_status").sort_values("n").status.tolist()
    assert statuses == ["Hit", "Hit", "Possibly hit", "Not hit", "Not analysed", "Not hit"]
    assert made.people == 96  # All five buildings of one cell, of which 4% is a gap.


def test_an_empty_result_is_zero_where_it_was_analysed(summary, tmp_path, people):
    empty = save_result(tmp_path / "none.gpkg", LANDSLIDES, [], [], rectangle(0, 0, 400, 500))
    roads = save_layer(tmp_path / "roads.gpkg", [line((0, 9), (99, 9))])
    made = summary(empty, roads=roads, buildings=roads, facilities=roads, population=people)
    assert (made.count, made.covered_m2, made.road_cut_m, made.people, made.hit_percent) == (0, 0, 0, 0, 0)


def test_results_of_release_0_3_0(summary, release_0_3_0):
    results = [each for each in release_0_3_0.glob("*.gpkg") if "analysed_area" in pyogrio.list_layers(each)[:, 0]]
    assert len(results) >= 2
    for path in results:
        assert summary(path).count == len(pyogrio.read_dataframe(path, layer=0))


def test_bad_input_is_named_and_nothing_is_written(run, town, tmp_path):
    far = save_layer(tmp_path / "far.gpkg", [square(90_000, 0)])
    bare = save_layer(tmp_path / "bare.shp", [square(0, 0)])
    bare.with_suffix(".prj").unlink()
    pyogrio.read_dataframe(town, layer="buildings").to_file(tmp_path / "alone.geojson")
    for options, error, words in (
        ({"input": far}, InputError, "not a result"),
        ({"input": tmp_path / "alone.geojson"}, InputError, "analysed area was not found"),
        ({"analysed_area": far}, InputError, "lies outside the analysed area"),
        ({"districts": far}, InputError, "No district lies on the map"),
        ({"districts": bare}, InputError, "has no CRS"),
        ({"districts": far, "district_name": "absent"}, InputError, "no field absent"),
        ({"roads": far}, InputError, "choose a layer of lines"),
        ({"roads_cut": tmp_path / "cut.gpkg"}, OptionError, "is made from 'Roads'"),
        (
            {"analysed_area": save_layer(tmp_path / "all.gpkg", [square(0, 0, 9000)]), "hexagon_size": 10},
            OptionError,
            "too many",
        ),
        ({"output": f"{town}|layername=buildings"}, OutputError, "also an input"),
    ):
        with pytest.raises(error, match=words):
            run("summarise_result", **{"input": town, "output": tmp_path / "totals.gpkg", **options})
    assert not (tmp_path / "totals.gpkg").exists()
