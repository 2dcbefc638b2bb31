"""Each file is read back by another library than wrote it: openpyxl, gpxpy, and GDAL."""

import html
import json
import re
import zipfile
from xml.etree import ElementTree

import geopandas
import gpxpy
import numpy as np
import openpyxl
import pyogrio
import pytest
import shapely
from aftermap.core.errors import InputError, OutputError
from aftermap.core.products import BUILDINGS, LANDSLIDES
from aftermap.tests.support.results.counted_results import TYPED, point, rectangle, save_halves, save_slides
from aftermap.tests.support.results.made_results import NORTH, WEST, editing
from aftermap.tests.support.synthetic import UTM
from PIL import Image

KML = {"": "http://www.opengis.net/kml/2.2"}


def in_degrees(shape):
    return geopandas.GeoSeries([shape], crs=UTM).to_crs(4326)[0]


def table(sheet):
    headings, tags, *rows = sheet.values
    return dict(zip(headings, tags)), [dict(zip(headings, row)) for row in rows]


def test_the_workbook(export, town):
    book = openpyxl.load_workbook(export(".xlsx", **town).path)
    assert book.sheetnames == ["Summary", "Districts", "Buildings", "Roads cut", "Facilities"]
    summary = dict(book["Summary"].values)
    assert [summary[name] for name in ("Buildings", "Destroyed", "Reviewed by a person", "Facilities hit")] == [
        30,
        2,
        1,
        1,
    ]
    assert any("reviewed 1 of the 30 buildings. The rest are automatic" in (text or "") for text in summary)
    _, districts = table(book["Districts"])
    assert [(row["District"], row["Destroyed"]) for row in districts] == [(TYPED, 2), ("Middle", 0), ("East", None)]
    assert [row["Ground not analysed (%)"] for row in districts] == pytest.approx([51, 50, 100], abs=0.01)
    assert [row["code"] for row in districts] == ["PC0", "PC1", "PC2"]
    tags, rows = table(book["Buildings"])
    assert [tags[name] for name in ("Longitude", "Latitude", "Grade")] == ["#geo+lon", "#geo+lat", "#severity"]
    assert [(row["No."], row["Grade"], row["Check"]) for row in rows[:3]] == [
        (1, "Destroyed", "Reviewed"),
        (2, "Destroyed", "Automatic"),
        (3, "Damaged", "Automatic"),
    ]
    first = rows[0]
    assert (first["Longitude"], first["Latitude"]) == pytest.approx(in_degrees(point(90, 10)).coords[0], abs=1e-6)
    assert (len(rows), first["name"], first["Image date"], first["owner"]) == (30, TYPED, "2023-02-07", "A. Owner")
    assert (first["District"], first["zone_1"], first["confidence"]) == (TYPED, "Owner's zone", "Owner's word")
    assert first["Reviewer's note"].strip() == "<r><t>note</t></r>"
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert not [cell for cell in cells if cell.data_type == "f" or cell.hyperlink or cell.value == "login7"]


def test_the_inventory_in_a_workbook_follows_an_edit(export, tmp_path):
    with editing(save_slides(tmp_path / "slides.gpkg"), LANDSLIDES) as editor:
        editor.set(1, geom=rectangle(0, 0, 300, 50), ls_type="Debris flow")
    first, second = table(openpyxl.load_workbook(export(".xlsx", input=tmp_path / "slides.gpkg").path)["Landslides"])[1]
    assert [first[name] for name in ("Area (m²)", "Length (m)", "Width (m)")] == pytest.approx([15_000, 300, 50], 0.002)
    assert (first["Type"], first["Check"], first["Cut by the edge of the analysed area"]) == (
        "Debris flow",
        "Reviewed",
        True,
    )
    assert (second["Type"], second["Cut by the edge of the analysed area"]) == (None, False)


def test_the_waypoints(export, town):
    gpx = gpxpy.parse(export(".gpx", **town).path.read_text(encoding="utf-8"))
    names = ["2 Destroyed", "3 Damaged", "4 Damaged", "5 Damaged", "6 Possibly damaged"]
    assert [each.name for each in gpx.waypoints] == [
        f"1 Destroyed: {TYPED}",
        *names,
        f"Road cut: {TYPED}",
        f"Hit: {TYPED}",
    ]
    first, second = gpx.waypoints[:2]
    assert (first.longitude, first.latitude) == pytest.approx(in_degrees(point(90, 10)).coords[0], abs=1e-6)
    assert "Check: Reviewed" in first.description and "Check: Automatic" in second.description
    assert gpx.name == TYPED and "The rest are automatic" in gpx.description
    edge, gap = (shapely.Polygon([(p.longitude, p.latitude) for p in each.segments[0].points]) for each in gpx.tracks)
    assert edge.contains(gap) and gap.contains(in_degrees(point(60, 60))) and "Not analysed" in gpx.tracks[1].name


def test_the_kmz(export, town):
    path = export(".kmz", **town).path

    def read(folder):
        return pyogrio.read_dataframe(f"/vsizip/{{{path}}}/doc.kml", layer=folder).to_crs(UTM)

    folders = ["Destroyed (2)", "Damaged (3)", "Possibly damaged (1)", "No visible damage (14)", "Not Analysed (10)"]
    assert [len(read(each)) for each in folders] == [2, 3, 1, 14, 10]
    first = read(folders[0]).iloc[0]
    assert first.Name == f"1 Destroyed: {TYPED}"
    assert first.geometry.area == pytest.approx(100, abs=0.5) and first.geometry.contains(point(90, 10))
    shown = first.get("Description") or first.description
    assert "<b" not in shown.replace("<br>", "") and f"name: {TYPED}" in html.unescape(shown)
    assert "Check: Reviewed" in shown and "Owner" not in shown
    veil = read("Ground").query("Name == 'Not analysed'").geometry.iloc[0]
    assert shapely.contains(veil, [point(60, 60), point(450, 50), point(90, 10)]).tolist() == [True, True, False]
    with zipfile.ZipFile(path) as archive:
        assert archive.namelist() == ["doc.kml", "dot.png"]  # No imagery unless it is asked for.
        document = ElementTree.fromstring(archive.read("doc.kml"))
    assert document.findtext(".//Style[@id='grade0_normal']/LineStyle/color", namespaces=KML) == "ff3c00be"
    used = {each.text[1:] for each in document.iterfind(".//styleUrl", KML)}
    assert used <= {each.get("id") for each in document.iter()}


def test_imagery_in_a_kmz_lies_in_its_place(export, town, tmp_path):
    image = save_halves(tmp_path / "after.tif", (170, 70, 60), (60, 70, 170))
    with zipfile.ZipFile(export(".kmz", input=town["input"], after=image).path) as archive:
        colours = {}
        for overlay in ElementTree.fromstring(archive.read("doc.kml")).iterfind(".//GroundOverlay", KML):
            north, south, east, west = (float(each.text) for each in overlay.find("LatLonBox", KML))
            picture = np.array(Image.open(archive.open(overlay.findtext("Icon/href", namespaces=KML))))
            for x in (198.5, 201.5):
                lon, lat = in_degrees(point(x, 50)).coords[0]
                if west <= lon < east and south < lat <= north:
                    row, column = (north - lat) / (north - south), (lon - west) / (east - west)
                    colours[x] = picture[int(row * 512), int(column * 512), :3].argmax()
    assert colours == {198.5: 0, 201.5: 2}


def test_an_export_that_is_too_large_says_how_to_narrow_it(export, town, monkeypatch, tmp_path):
    monkeypatch.setattr("aftermap.engine.exports.kmz._MOST_FEATURES", 10)
    with pytest.raises(InputError, match=r"30 features are too many .*--only-hit.*--extent"):
        export(".kmz", input=town["input"])
    assert not (tmp_path / "out.kmz").exists()
    narrowed = export(".kmz", input=town["input"], only_hit=True)
    assert (narrowed.exported, narrowed.count) == (6, 30)
    part = export(".kmz", input=town["input"], extent=(WEST, NORTH, WEST + 40, NORTH + 100))
    assert (part.exported, part.count, part.analysed_m2) == (2, 2, pytest.approx(4000, 0.002))
    assert "only a part of the result" in part.log


def test_only_its_own_file_is_replaced_and_the_ending_must_be_known(export, town, tmp_path):
    export(".gpx", input=town["input"])
    export(".gpx", input=town["input"]).path.write_text("edited")
    with pytest.raises(OutputError, match="someone's work"):
        export(".gpx", input=town["input"])
    with pytest.raises(OutputError, match=r"end its name in \.html or \.xlsx or \.kmz or \.gpx"):
        export(".csv", input=town["input"])


def test_a_result_that_is_not_on_the_earth_gives_only_a_workbook(export, tmp_path):
    for name in ("landslides", "analysed_area"):
        frame = pyogrio.read_dataframe(save_slides(tmp_path / f"{name}.gpkg"), layer=name)
        frame.set_crs('LOCAL_CS["Site",UNIT["metre",1]]', allow_override=True).to_file(
            tmp_path / "site.gpkg", layer=name
        )
    rows = table(openpyxl.load_workbook(export(".xlsx", input=tmp_path / "site.gpkg").path)["Landslides"])[1]
    assert [row["Length (m)"] for row in rows] == [100, 20] and "Longitude" not in rows[0]
    with pytest.raises(InputError, match="no CRS on the Earth"):
        export(".html", input=tmp_path / "site.gpkg")


def test_a_town_across_the_antimeridian_stays_in_one_piece(export, town, tmp_path):
    east, north = geopandas.GeoSeries.from_xy([180], [-17], crs=4326).to_crs(32760)[0].coords[0]
    for name in ("buildings", "analysed_area"):
        frame = pyogrio.read_dataframe(town["input"], layer=name)
        frame = frame.set_geometry(frame.translate(east - WEST - 200, north - NORTH))
        frame.set_crs(32760, allow_override=True).to_file(tmp_path / "fiji.gpkg", layer=name)
    made = export(".html", input=tmp_path / "fiji.gpkg")
    assert (made.count, made.analysed_m2) == (30, pytest.approx(39_600, 0.003))
    data = json.loads(re.search(r'id="data">(.*?)</script>', made.path.read_text(encoding="utf-8"))[1])
    assert np.abs(data["features"]["steps"][2:]).max() < 10_000  # pixels of 7 cm
    waypoints = gpxpy.parse(export(".gpx", input=tmp_path / "fiji.gpkg").path.read_text(encoding="utf-8")).waypoints
    assert [round(each.longitude) for each in waypoints] == [180] * 5 + [-180]


def test_the_colours_are_those_of_the_styles():
    for product in (BUILDINGS, LANDSLIDES):
        for colour in [each.colour for each in product.grades] or [product.colour]:
            assert ",".join(map(str, bytes.fromhex(colour[1:]))) + ",255" in product.style.read_text(encoding="utf-8")
