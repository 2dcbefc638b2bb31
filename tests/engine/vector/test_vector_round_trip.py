"""A user's footprints come back with every row, field, type and null."""

import datetime
import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pandas
import pyarrow
import pyogrio
import pyproj
import pytest
import shapely
from aftermap.core.outputs.rule import Destination
from aftermap.engine.output.outputs import Result, write_results
from aftermap.engine.vector.layers import Layer, read_layer
from aftermap.tests.support.synthetic import UTM

SQUARE, PAIR = shapely.box(0, 0, 9, 9), shapely.MultiPolygon([shapely.box(20, 0, 29, 9), shapely.box(40, 0, 49, 9)])
SHAPES = [SQUARE, PAIR, None, shapely.Polygon()]
COLUMNS = {
    "fid": [7, 7, 8, None],
    "geom": ["a", None, "=1+1", "007"],
    "levels": [2, None, 0, -1],
    "listed": [True, None, False, True],
    "osm_id": [2**53 + 1, None, 5, -(2**53) - 3],
    "height": [3.5, None, 0.0, 1.25],
    "built": ["1999-12-31", None, "2020-02-29", "1875-01-01"],
    "edited": ["2024-05-06T07:08:09.123+05:45", None, "2024-05-06T07:08:09Z", "2024-05-06T07:08:09"],
    "geometry": ["flat", "gabled", None, ""],
    "opens": ["08:30:00", None, "00:00:00", "23:59:59"],
    "name": ["学校 №1", None, "it's", "é"],
    "building:material": ["brick", "wood", None, "mud"],
    "building:levels": [1, 2, 3, 4],
}


def save_geojson(path, columns, shapes=SHAPES):
    features = [
        {
            "type": "Feature",
            "geometry": shape and shape.__geo_interface__,
            "properties": {name: column[row] for name, column in columns.items()},
        }
        for row, shape in enumerate(shape if shape else None for shape in shapes)
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return read_layer(str(path))


def write(layer, path):
    write_results([Result(layer, Destination(path, "buildings"), "landslides")], "test")
    return read_layer(str(path))


@pytest.fixture
def footprints(tmp_path):
    return save_geojson(tmp_path / "in.geojson", COLUMNS)._replace(geometries=np.array(SHAPES))


@pytest.mark.filterwarnings("ignore:Non-conformant content")  # GeoPackage would rather have UTC.
@pytest.mark.parametrize("through", ["out.gpkg", "out.geojson"])
def test_every_value_and_type_survives(footprints, tmp_path, through):
    back = write(footprints, tmp_path / through)
    write(back, tmp_path / "last.geojson")
    features = json.loads((tmp_path / "last.geojson").read_text(encoding="utf-8"))["features"]
    found = {name: [feature["properties"][name] for feature in features] for name in features[0]["properties"]}
    assert json.dumps(found) == json.dumps(COLUMNS)
    assert shapely.equals(back.geometries[:2], SHAPES[:2]).all()
    assert not any(back.geometries[2:])
    types = [pyogrio.read_info(tmp_path / name, layer=0)["dtypes"].tolist() for name in (through, "in.geojson")]
    assert types[0] == types[1]


def test_a_shapefile_keeps_every_field_under_a_name_that_fits(footprints, tmp_path):
    back = write(footprints, tmp_path / "out.shp")
    assert list(back.fields)[-2:] == ["building_m", "building_l"]
    for name in ("fid", "geom", "levels", "listed", "osm_id", "name"):
        assert [None if value is pandas.NA else value for value in back.fields[name]] == COLUMNS[name]
    assert back.fields["built"].tolist() == footprints.fields["built"].tolist()
    assert back.fields["edited"].tolist()[0] == COLUMNS["edited"][0]


@pytest.mark.parametrize(
    ("shapes", "kind"),
    [
        ([SQUARE, None], "Polygon"),
        ([SQUARE, PAIR], "MultiPolygon"),
        ([shapely.GeometryCollection([SQUARE, shapely.Point(1, 1)]), shapely.Point(5, 5)], "MultiPolygon"),
    ],
)
def test_a_layer_has_one_geometry_type(tmp_path, shapes, kind):
    back = write(Layer(np.array(shapes), {}, pyproj.CRS(UTM)), tmp_path / "out.gpkg")
    assert pyogrio.read_info(tmp_path / "out.gpkg", layer="buildings")["geometry_type"] == kind
    assert len(back.geometries) == 2
    assert {shape.geom_type for shape in back.geometries if shape} == {kind}
    assert back.geometries[0].equals(SQUARE)


@pytest.mark.parametrize("name", ["out.gpkg", "out.shp", "out.geojson"])
def test_an_empty_layer_is_written(footprints, tmp_path, name):
    back = write(footprints.take(np.zeros(4, bool)), tmp_path / name)
    assert len(back.geometries) == 0
    assert len(back.fields) == (0 if name.endswith("json") else len(COLUMNS))


@pytest.mark.parametrize("name", ["out.gpkg", "out.shp", "out.geojson"])
def test_a_field_that_clashes_with_ours_is_kept_beside_it(tmp_path, name):
    theirs = {"REVIEWED": ["yes"], "damage_grade": ["bad"], "reviewed_1": ["x"], "Name": ["a"], "name": ["b"]}
    ours = {"damage_gra": np.array([None]), "reviewed": np.array([False]), "dmg_score": np.array([np.nan])}
    back = write(save_geojson(tmp_path / "in.geojson", theirs, [SQUARE]).with_fields(ours), tmp_path / name)
    values = {name: column.tolist()[0] for name, column in back.fields.items()}
    score = values.pop("dmg_score")
    assert score is None or np.isnan(score)
    assert values == {
        "REVIEWED_2": "yes",
        "damage_g_1": "bad",
        "reviewed_1": "x",
        "Name": "a",
        "name_1": "b",
        "damage_gra": None,
        "reviewed": False,
    }


@pytest.mark.parametrize("name", ["out.gpkg", "out.shp"])
def test_lists_and_nested_values_become_json_text(tmp_path, name):
    layer = save_geojson(tmp_path / "in.geojson", {"tags": [["a", "ж"]], "names": [{"main": "x"}]}, [SQUARE])
    write(layer, tmp_path / name)
    texts = pyogrio.raw.read(tmp_path / name, layer=0)[3]
    assert [json.loads(column[0]) for column in texts] == [["a", "ж"], {"main": "x"}]


def test_a_key_with_a_name_of_its_own_is_a_field(tmp_path):
    path = tmp_path / "in.gpkg"
    pyogrio.raw.write(
        path, [SQUARE.wkb], [np.array([4021])], ["osm_id"], geometry_type="Polygon", crs=UTM, FID="osm_id"
    )
    write(read_layer(str(path)), tmp_path / "out.gpkg")
    with closing(sqlite3.connect(tmp_path / "out.gpkg")) as database:
        assert database.execute("SELECT osm_id FROM buildings").fetchall() == [(4021,)]


@pytest.mark.parametrize("rows", [slice(None), slice(1, None), slice(0)], ids=["all", "only nulls", "none"])
def test_a_geopackages_field_types_survive(tmp_path, rows):
    values = {
        "int16": 7,
        "int32": 7,
        "int64": 2**62 + 1,
        "float32": 0.5,
        "bool": True,
        "string": "007",
        "binary": b"\x00\xff",
        "date32": datetime.date(1500, 1, 2),
        "timestamp[ms]": datetime.datetime(2024, 5, 6, 7, 8, 9, 123000),
    }
    table = {kind: pyarrow.array([value, None], kind) for kind, value in values.items()}
    settings = {"geometry_name": "shape", "geometry_type": "Polygon", "crs": UTM}
    pyogrio.write_arrow(
        pyarrow.table(table | {"shape": [SQUARE.wkb] * 2}), tmp_path / "in.gpkg", "buildings", **settings
    )
    write(read_layer(str(tmp_path / "in.gpkg")).take(np.arange(2)[rows]), tmp_path / "out.gpkg")
    found = []
    for name in ("in.gpkg", "out.gpkg"):
        with closing(sqlite3.connect(tmp_path / name)) as database:
            types = [column[1:3] for column in database.execute("PRAGMA table_info(buildings)")][2:]
            found.append((types, [row[2:] for row in database.execute("SELECT * FROM buildings")]))
    assert found[1] == (found[0][0], found[0][1][rows])


@pytest.mark.parametrize(("encoding", "stated", "text"), [("cp1251", True, "школа"), ("ISO-8859-1", False, "école")])
def test_a_shapefile_in_an_old_encoding(tmp_path, encoding, stated, text):
    path = tmp_path / "in.shp"
    pyogrio.raw.write(
        path, [SQUARE.wkb], [np.array([text], object)], ["name"], geometry_type="Polygon", crs=UTM, encoding=encoding
    )
    if not stated:
        path.with_suffix(".cpg").unlink()
    assert write(read_layer(str(path)), tmp_path / "out.gpkg").fields["name"].tolist() == [text]


def test_mapping_leaves_the_table_libraries_unloaded_until_it_writes():
    script = "import sys, aftermap.engine.cli, aftermap.engine.landslides.mapping; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "rasterio" in loaded
    assert not {"pyogrio", "pandas", "geopandas", "pyarrow"} & set(loaded)
