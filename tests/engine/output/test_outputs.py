import sqlite3
from contextlib import closing

import numpy as np
import pyogrio
import pyproj
import pytest
import shapely
from aftermap.core.errors import OutputError
from aftermap.engine.output import layer_files
from aftermap.engine.vector.layers import read_layer
from aftermap.tests.support.synthetic import UTM, write_raster


def add_layer(path, name, **fields):
    columns = [np.array([value]) for value in fields.values()]
    pyogrio.raw.write(
        path,
        shapely.to_wkb([shapely.box(0, 0, 1, 1)]),
        columns,
        list(fields),
        layer=name,
        geometry_type="Polygon",
        crs=UTM,
    )


def layers(path):
    return set(pyogrio.list_layers(path)[:, 0])


@pytest.mark.parametrize("suffix", [".shp", ".geojson"])
def test_single_layer_formats_get_the_analysed_area_beside_them(hills, plain, run, tmp_path, suffix):
    run("map_landslides", input=hills.path, output=tmp_path / f"slides{suffix}")
    layer = read_layer(str(tmp_path / f"slides{suffix}"))
    assert list(layer.fields) == list(plain.layer.fields)
    assert list(layer.fields["area_m2"]) == list(plain.layer.fields["area_m2"])
    assert layer.crs.to_epsg() == 32648
    assert len(read_layer(str(tmp_path / f"slides_analysed_area{suffix}")).geometries) == 1


def test_geojson_falls_back_to_degrees_for_a_crs_that_it_cannot_name(hills, run, tmp_path):
    image = write_raster(tmp_path / "in.tif", hills.rgb, crs="+proj=tmerc +lon_0=101.5 +x_0=480000 +ellps=WGS84")
    run("map_landslides", input=image, output=tmp_path / "out.geojson")
    layer = read_layer(str(tmp_path / "out.geojson"))
    assert layer.crs == pyproj.CRS(4326)
    assert layer.geometries[0].centroid.x == pytest.approx(101.5, abs=0.01)


def test_metadata_names_what_made_the_layer_but_no_folder(hills, plain):
    description = pyogrio.read_info(plain.output, layer="landslides")["layer_metadata"]["DESCRIPTION"]
    for fact in ("hills.tif", "Aftermap landslides", "threshold=0.5", "non-commercial"):
        assert fact in description
    assert str(hills.path.parent) not in description


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_an_open_geopackage_is_updated_in_place(hills, plain, run, tmp_path, journal):
    path = tmp_path / "project.gpkg"
    add_layer(path, "roads", lanes=1)
    run("map_landslides", input=hills.path, output=path, min_area=2500)
    inode = path.stat().st_ino
    with closing(sqlite3.connect(path)) as reader:
        reader.execute(f"PRAGMA journal_mode={journal}")
        run("map_landslides", input=hills.path, output=path)
        assert reader.execute("SELECT count(*) FROM landslides").fetchone() == (plain.count,)
        assert reader.execute("PRAGMA integrity_check").fetchone() == ("ok",)
    assert layers(path) == {"roads", "landslides", "analysed_area", "layer_styles"}
    assert path.stat().st_ino == inode


def test_an_edit_saved_during_the_update_survives(hills, run, tmp_path, monkeypatch):
    path = tmp_path / "project.gpkg"
    add_layer(path, "roads", lanes=1)
    write = layer_files.write_layer

    def write_while_someone_saves(*arguments, **named):
        if "bridges" not in layers(path):
            add_layer(path, "bridges", lanes=1)
        write(*arguments, **named)

    monkeypatch.setattr(layer_files, "write_layer", write_while_someone_saves)
    run("map_landslides", input=hills.path, output=path)
    assert layers(path) >= {"roads", "bridges", "landslides"}


def test_a_geopackage_of_rasters_keeps_them(hills, run, tmp_path):
    path = write_raster(tmp_path / "project.gpkg", hills.rgb, driver="GPKG")
    run("map_landslides", input=hills.path, output=path)
    assert run("map_landslides", input=path, output=tmp_path / "again.gpkg").count > 0


@pytest.mark.parametrize("name", ["out.gpkg", "out.shp", "out.geojson"])
def test_reviewed_features_are_not_replaced(hills, run, tmp_path, name):
    add_layer(tmp_path / name, "landslides" if name.endswith("gpkg") else None, reviewed=True)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(OutputError, match="reviewed"):
        run("map_landslides", input=hills.path, output=tmp_path / name)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_outputs_that_cannot_work_are_refused_at_the_start(hills, run, tmp_path):
    (tmp_path / "notes.gpkg").write_text("not a database")
    for options, words in [
        ({"output": tmp_path / "absent" / "out.gpkg"}, "does not exist"),
        ({"output": tmp_path / "out.xyz"}, "not a format"),
        ({"output": tmp_path / "notes.gpkg"}, "not a GeoPackage"),
        ({"output": tmp_path / "out.gpkg", "probability": hills.path}, "also an input"),
        ({"output": tmp_path / "out.shp", "analysed_area": tmp_path / "out.shp"}, "another output"),
    ]:
        with pytest.raises(OutputError, match=words):
            run("map_landslides", input=hills.path, **options)
    assert [file.name for file in tmp_path.iterdir()] == ["notes.gpkg"]
