"""An area gives the same ground in every form that a layer can take."""

import zipfile

import numpy as np
import pyogrio
import pyproj
import pytest
import shapely
from aftermap.core.errors import InputError
from aftermap.engine.raster.ground import reproject
from aftermap.engine.vector.layers import read_polygons
from aftermap.tests.support.forms import FORMS
from aftermap.tests.support.synthetic import UTM

X, Y = 480_100, 2_999_600
WEST, EAST = shapely.box(X, Y, X + 100, Y + 100), shapely.box(X + 200, Y, X + 300, Y + 100)
BOW_TIE = shapely.Polygon([(X, Y), (X + 100, Y + 100), (X + 100, Y), (X, Y + 100)])


def area_of(source):
    polygons = read_polygons(str(source), pyproj.CRS(UTM))
    assert shapely.is_valid(polygons).all()
    return shapely.union_all(polygons).area


@pytest.mark.parametrize("name", ["a.gpkg", "a.shp", "a.geojson"])
@pytest.mark.parametrize(
    ("shapes", "crs", "expected"),
    [
        ([BOW_TIE], UTM, 5000),
        ([shapely.MultiPolygon([WEST, EAST])], "EPSG:4326", 20_000),
        ([WEST, None, shapely.Polygon(), EAST], "EPSG:3857", 20_000),
        ([shapely.force_3d(WEST, 900)], UTM, 10_000),
    ],
    ids=["invalid", "multipart", "empty", "Z"],
)
def test_awkward_geometry(save_polygons, name, shapes, crs, expected):
    assert area_of(save_polygons(name, shapes, crs)) == pytest.approx(expected, rel=1e-4)


def test_a_filter_in_the_source_is_honoured(tmp_path):
    path = tmp_path / "a.gpkg"
    pyogrio.raw.write(path, [WEST.wkb, EAST.wkb], [np.array([1, 2])], ["zone"], geometry_type="Polygon", crs=UTM)
    assert area_of(f'{path}|layername=a|subset="zone" = 2') == 10_000


def test_a_zip_and_a_name_with_punctuation(save_polygons, tmp_path):
    save_polygons("a.shp", [WEST])
    with zipfile.ZipFile(tmp_path / "b.zip", "w") as archive:
        for file in tmp_path.glob("a.*"):
            archive.write(file, file.name)
            file.rename(file.with_stem("urgent! 区域; #2"))
    assert area_of(tmp_path / "b.zip") == area_of(tmp_path / "urgent! 区域; #2.shp") == 10_000


@pytest.mark.parametrize(
    "name", ["a.gpkg", "a.shp", "a.dbf", "a.shx", "a.geojson", "a.geojsonl", "a.fgb", "a.csv", "a.gml"]
)
def test_a_file_that_was_cut_off_anywhere_is_refused_by_name(tmp_path, name):
    cut = tmp_path / name
    path = cut.with_suffix(".shp") if cut.suffix in (".dbf", ".shx") else cut
    settings = {"GEOMETRY": "AS_WKT"} if cut.suffix == ".csv" else {}
    columns = [np.arange(20), np.full(20, "x", object)]
    pyogrio.raw.write(
        path, [WEST.wkb, EAST.wkb] * 10, columns, ["n", "s"], geometry_type="Polygon", crs=UTM, layer_options=settings
    )
    whole = cut.read_bytes()
    assert area_of(path) == pytest.approx(20_000, rel=1e-3)
    for size in np.random.default_rng(0).integers(len(whole) // 3, len(whole) - 9, 12):
        cut.write_bytes(whole[:size])
        if cut.suffix in (".csv", ".geojsonl") and b"\n" in whole[size - 1 : size + 2]:
            continue  # Whole lines are a whole file.
        with pytest.raises(InputError, match=r"a\.\w+ is incomplete"):
            area_of(path)


@pytest.mark.parametrize("last", ['"{}",plain', '"{}","two\nlines"', '"{}",', '"{}",smile :('])
def test_a_whole_csv_needs_no_end_to_its_last_line(tmp_path, last):
    (tmp_path / "a.csv").write_text(f'WKT,note\n"{WEST}",first\n{last.format(EAST)}')
    assert area_of(tmp_path / "a.csv") == 20_000


@pytest.mark.parametrize("crs", ["EPSG:32760", "EPSG:4326"])
def test_an_area_on_both_sides_of_the_antimeridian(hills, mapped, tmp_path, crs):
    form = FORMS["across the antimeridian"]
    original = form.original(hills.rgb, 0.8)
    x, y = original.transform @ (384, 384)
    boxes = np.array([shapely.box(x - 200, y, x - 100, y + 100), shapely.box(x + 100, y, x + 200, y + 100)])
    boxes = reproject(boxes, pyproj.CRS(original.crs), pyproj.CRS(crs))
    pyogrio.raw.write(tmp_path / "a.gpkg", shapely.to_wkb(boxes), [], [], geometry_type="Polygon", crs=crs)
    result = mapped(form.save(original, tmp_path), area=tmp_path / "a.gpkg")
    assert result.analysed_m2 == pytest.approx(20_000, rel=0.01)
    assert result.layer.crs.to_epsg() == 4326
