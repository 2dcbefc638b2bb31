import re
from pathlib import Path

import processing
import pytest
from aftermap.core.provenance import Provenance
from aftermap.processing_provider.algorithms.situation_report import SituationReport
from aftermap.processing_provider.report.layout import editable_layout
from aftermap.processing_provider.results.layers import find_analysed_area, new_field
from aftermap.tests.support.in_qgis.drawn_layers import LANDSLIDE_FIELDS, UTM, analysed, box, buildings, drawn
from aftermap.tests.support.in_qgis.reviewing import pdf_pages, read_pdf, saved_as
from osgeo import gdal
from qgis.core import (
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsGeometry,
    QgsLayoutItemLabel,
    QgsLayoutSize,
    QgsProcessingAlgRunnerTask,
    QgsProcessingException,
    QgsProviderRegistry,
    QgsRasterLayer,
    QgsReadWriteContext,
    QgsVectorLayer,
)
from qgis.PyQt.QtTest import QSignalSpy

DASH = "\N{EN DASH}"


@pytest.fixture
def report(context, tmp_path):
    def run(result, **parameters):
        parameters = {"INPUT": result, "OUTPUT": str(tmp_path / "report.pdf"), **parameters}
        run.pages = pdf_pages(processing.run(SituationReport().create(), parameters, context=context)["OUTPUT"])
        return " ".join(run.pages)

    return run


@pytest.fixture
def town(project):
    """Ten buildings in each of the first three 200 m."""
    rows = [(0.95, "Destroyed")] * 2 + [(0.8, " damaged")] * 3 + [(0.1, "No visible damage")] * 14
    return buildings(project, [*rows, (0.5, "Possibly damaged"), *[(None, "Not Analysed")] * 10])


def districts(project, names, width=200, crs="EPSG:4326"):
    rows = [(box(width * index, 0, width, 200), "One country", f"PC{index}", name) for index, name in enumerate(names)]
    return drawn(project, "Districts", "country:string code:string adm2:string", rows, crs)


def test_buildings_by_district_with_unsaved_reviews(project, town, report):
    town.startEditing()
    town.changeAttributeValue(1, town.fields().indexOf("reviewed"), True)
    town.deleteFeature(3)
    text = report(
        town,
        ANALYSED_AREA=analysed(project, box(0, 0, 400, 100)),
        DISTRICTS=districts(project, ["West", "Middle", "East", "Far"]),
        TITLE="Quake",
        CREDIT="Survey flight 7",
        VERSION=3,
    )
    town.rollBack()
    overview, table, closer, second = report.pages
    assert "29 Buildings 2 Destroyed 2 Damaged 1 Possibly damaged 14 No visible damage 10 Not Analysed" in overview
    assert "A person has reviewed 1 of the 29 buildings. The rest are automatic." in overview
    assert "West 2 / 2 / 0 Middle 0 / 0 / 1" in overview and "Imagery: Survey flight 7" in overview
    assert "Analysed: 4.0 ha. Not analysed: 8.0 ha of the districts" in overview
    assert "Total 29 2 2 1 14 10 1 67% West 9 2 2 0 5 0 1 50% Middle 10 0 0 1 9 0 0 50%" in table
    assert f"East 10 {f'{DASH} ' * 4}10 {DASH} 100%" in table and "Not analysed at all (1): Far" in table
    assert "1. Destroyed, 100 m2, West, reviewed Lat 27.12" in table
    assert "West | Quake" in closer and "9 Buildings 2 Destroyed" in closer and "Middle | Quake" in second
    assert text.count("Version 3, of") == 4


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857"])
def test_areas_are_true_in_any_crs(project, report, crs):
    rows = [(box(0, 0, 100), 1.0, 1.0, 0.9, "", False), (box(250, 0, 50), None, None, None, None, True)]
    slides = drawn(project, "Landslides", LANDSLIDE_FIELDS, rows, crs)
    seen = analysed(project, box(0, 0, 500, 200), crs)
    text = report(slides, ANALYSED_AREA=seen, DISTRICTS=districts(project, ["West"]))
    assert "2 Landslides 1.3 ha Area covered" in text and "Analysed: 10 ha." in text
    assert re.search(r"West 1 1.0 ha \d 0% Outside the districts 1 2,50\d m2 1", text)
    assert f"Number by size 1,000 m2 {DASH} 3,000 m2 1 3,000 m2 {DASH} 1.0 ha 0 1.0 ha {DASH} 3.0 ha 1" in text
    assert "0 50 100 m" in text


def test_many_districts_go_on_to_the_next_page_and_lose_nothing(project, town, report):
    many = districts(project, [f"Ward_{index}" for index in range(60)], width=10, crs=UTM)
    seen = analysed(project, box(0, 0, 600, 200))
    text = report(town, ANALYSED_AREA=seen, DISTRICTS=many, DISTRICT_NAME="adm2", DISTRICT_PAGES=0)
    rows = dict(re.findall(r"(Ward_\d+) (\d+)(?: \d+){6} 0%", text))
    assert (len(rows), sum(map(int, rows.values())), len(report.pages)) == (60, 30, 3)


def test_scattered_areas_each_get_a_georeferenced_page_with_a_scale_bar(project, report, tmp_path):
    project.setCrs(QgsCoordinateReferenceSystem("EPSG:4326"))
    project.setEllipsoid("EPSG:7030")
    tiles, slides = [box(0, 0, 500), box(30_000, 20_000, 500)], [box(100, 100, 50), box(30_300, 20_100, 100)]
    result = drawn(project, "Landslides", LANDSLIDE_FIELDS, [(each, None, None, 0.9, "", False) for each in slides])
    report(result, ANALYSED_AREA=analysed(project, QgsGeometry.collectGeometry(tiles)))
    overview, table, first, _ = report.pages
    assert "Analysed: 50 ha. Nothing is known" in overview  # The margins of the page are not counted.
    assert "0 2 4 km" in overview and "0 50 100 m" in first and re.search(r"105\.10\d°E", first)
    assert re.search(r"Area 1 1 1.0 ha 0 25 ha Area 2 1 2,50\d m2 0 25 ha", table)
    for page, slide in ((3, box(30_300, 20_100, 100)), (4, box(100, 100, 50))):
        # Where a map app would put the landslide's middle and a point beside it.
        pdf = gdal.OpenEx(f"PDF:{page}:{tmp_path / 'report.pdf'}", open_options=["DPI=150"])
        assert pdf.GetSpatialRef().GetAuthorityCode(None) == "32648"
        to_pixels, side = gdal.InvGeoTransform(pdf.GetGeoTransform()), slide.boundingBox()
        inside = [(side.xMinimum() + 3, side.yMinimum() + 3), (side.xMaximum() - 3, side.yMaximum() - 3)]
        outside = [(side.xMinimum() - 3, side.center().y()), (side.center().x(), side.yMaximum() + 3)]
        pixels = pdf.ReadAsArray().astype(int)
        places = (map(int, gdal.ApplyGeoTransform(to_pixels, *each)) for each in (*inside, *outside))
        assert [pixels[0, y, x] - pixels[2, y, x] > 40 for x, y in places] == [True, True, False, False]
        del pdf


def test_what_changed_since_the_last_version(project, town, report, tmp_path):
    seen, path = analysed(project, box(0, 0, 400)), tmp_path / "last.shp"
    last = saved_as(project, town, path)
    saved_as(project, seen, tmp_path / "last_analysed_area.shp")
    town.startEditing()
    town.changeAttributeValues(7, {1: "Destroyed", 4: True})
    text = report(town, ANALYSED_AREA=seen, PREVIOUS=last, DISTRICTS=districts(project, ["West", "Middle", "East"]))
    town.rollBack()
    assert "30 Buildings = 3 Destroyed +1 3 Damaged =" in text
    assert "Destroyed 2 3 +1 Damaged 3 3 = Possibly damaged 1 1 = No visible damage 14 13 \N{MINUS SIGN}1" in text
    assert "West = +1 = = \N{MINUS SIGN}1 = +1 = By district" in text


def test_a_merged_result_says_what_the_merge_changed(project, report, in_engine, tmp_path):
    paths = [str(tmp_path / f"{name}.gpkg") for name in ("ours", "theirs")]
    in_engine(
        "import sys, pathlib; from aftermap.tests.support.results.counted_results import save_town\n"
        "for path in sys.argv[1:]: save_town(pathlib.Path(path))",
        *paths,
    )
    merged = processing.run("aftermap:merge_results", {"INPUTS": paths, "OUTPUT": str(tmp_path / "merged.gpkg")})
    text = report(merged["OUTPUT"])
    assert "30 Buildings" in text
    assert "What changed since the last version Merged from: ours.gpkg" in text and " Changes: " in text


def test_the_imagery_is_shown_with_chips_of_the_worst_unless_it_is_turned_off(project, town, report, scenes, tmp_path):
    given = {"ANALYSED_AREA": analysed(project, box(0, 0, 400)), "IMAGERY": str(scenes / "hills.tif")}
    assert report(town, BEFORE=str(scenes / "hills.tif"), **given).count("Before After") == 6
    with_imagery = (tmp_path / "report.pdf").stat().st_size
    text = report(town, WITH_IMAGERY=False, **given)
    assert "After" not in text and "6. Possibly damaged" in text
    assert (tmp_path / "report.pdf").stat().st_size < with_imagery


def test_long_names_of_districts_can_be_told_apart(project, town, report):
    named = districts(project, [f"Commune de Saint-Louis-du-Sud, {side}" for side in ("Ouest", "Centre")])
    table = report(town, ANALYSED_AREA=analysed(project, box(0, 0, 400)), DISTRICTS=named).partition("Total")[2]
    assert "Ouest" in table and "Centre" in table


def test_what_users_type_stays_text(project, town, report):
    typed = "<b>[% 6*7 %]</b> {0} $CURRENT_DATE"
    seen, named = analysed(project, box(0, 0, 400)), districts(project, [typed[:20]])
    text = report(town, ANALYSED_AREA=seen, DISTRICTS=named, DISTRICT_NAME="adm2", TITLE=typed, CREDIT=typed)
    assert [page.count(typed) for page in report.pages] == [2, 1]
    assert "42" not in re.sub(r"[\d.:-]{5,}", "", text) and f"{typed[:20]} 10 2 3" in text


def test_a_finished_sample_is_stated_unless_a_filter_hides_some_of_it(project, town, report):
    seen = analysed(project, box(0, 0, 400))
    town.startEditing()
    town.addAttribute(new_field("aft_sample"))
    for number, row in enumerate((1, 7, 8, 9), 1):
        town.changeAttributeValues(row, {town.fields().indexOf("aft_sample"): f"{number} of 4 from 20", 4: row != 9})
    assert "interval" not in report(town, ANALYSED_AREA=seen)
    town.changeAttributeValue(9, 4, True)
    text = report(town, ANALYSED_AREA=seen)
    assert "about 5 of 20 analysed buildings are damaged or destroyed (95% interval 1 to 15). Analysed:" in text
    town.deleteFeature(8)
    town.commitChanges()
    assert "1 to 15). Gone from the layer, and counted as not affected: 1 of the 4." in report(town, ANALYSED_AREA=seen)
    town.setSubsetString("dmg_score < 0.9")
    text = report(town, ANALYSED_AREA=seen)
    assert "filtered" in text and "interval" not in text


def test_warnings_are_shown_whole_and_stay_text(project, town, report):
    seen = analysed(project, box(0, 0, 400))
    assert "Warning" not in report(town, ANALYSED_AREA=seen)
    warnings = ["Only one date was used. " * 12 + "The end.", "<b>[% 6*7 %]</b>", *(f"Number {n}." for n in range(6))]
    metadata = town.metadata()
    metadata.setAbstract(Provenance("buildings", "1.2.3", "2026-01-02 03:04", warnings=warnings).to_text())
    town.setMetadata(metadata)
    text = report(town, ANALYSED_AREA=seen)
    assert " ".join(f"Warning: {each}" for each in warnings[:6]) + " The layer's metadata lists 2 more." in text
    assert "Automatic extraction by Aftermap 1.2.3 on 2026-01-02 03:04 UTC." in text


def test_the_layout_can_be_edited_in_the_project_or_as_a_file(project, town, report, tmp_path):
    seen, layout = analysed(project, box(0, 0, 400)), editable_layout(project)
    label = QgsLayoutItemLabel(layout)
    label.setText("Operations room")
    label.attemptResize(QgsLayoutSize(80, 6))
    layout.addLayoutItem(label)
    layout.saveAsTemplate(str(tmp_path / "ours.qpt"), QgsReadWriteContext())
    assert "Operations room" in report(town, ANALYSED_AREA=seen)
    layout.itemById("map").setId("other")
    with pytest.raises(QgsProcessingException, match="item ID 'map'"):
        report(town, ANALYSED_AREA=seen)
    assert "Operations room" in report(town, ANALYSED_AREA=seen, TEMPLATE=str(tmp_path / "ours.qpt"))


def test_a_layout_of_release_0_3_0_still_gets_its_sentence_and_its_table(project, town, report):
    template = str(Path(__file__).with_name("layout_of_0_3_0.qpt"))
    wards = districts(project, [f"Ward_{index}" for index in range(30)], width=20)
    report(
        town, ANALYSED_AREA=analysed(project, box(0, 0, 600, 200)), DISTRICTS=wards, TEMPLATE=template, DISTRICT_PAGES=1
    )
    assert "Buildings: 30. Destroyed: 2. Damaged: 3." in report.pages[0]
    assert "Total 30 2 3 1 14 10 0 0% Ward_" in report.pages[0] and "More on the next page" in report.pages[0]
    assert "Buildings: 1. Destroyed: 1." in report.pages[-1] and "Total" not in report.pages[-1]


def test_a_cancel_between_pages_writes_nothing(project, town, context, feedback, tmp_path):
    given = {"ANALYSED_AREA": analysed(project, box(0, 0, 400)), "DISTRICTS": districts(project, ["West", "Middle"])}
    feedback.progressChanged.connect(lambda percent: 70 < percent < 100 and feedback.cancel())
    task = QgsProcessingAlgRunnerTask(
        SituationReport(), given | {"INPUT": town, "OUTPUT": str(tmp_path / "a.pdf")}, context, feedback
    )
    ended = QSignalSpy(task.executed)
    QgsApplication.taskManager().addTask(task)
    assert ended.wait(60_000) and feedback.isCanceled()
    assert "Buildings: 30." in feedback.textLog() and not (tmp_path / "a.pdf").exists()


def test_bad_input_is_named_and_an_earlier_report_stays(project, town, report, tmp_path):
    seen, earlier = analysed(project, box(0, 0, 400)), tmp_path / "report.pdf"
    far = drawn(project, "Far", "area_m2:double", [(box(90_000, 0, 100), 1.0)])
    earlier.write_text("earlier")
    (tmp_path / "bad.qpt").write_text("hello")
    for result, parameters, words in (
        (seen, {}, "not a layer that Aftermap mapped"),
        (town, {"ANALYSED_AREA": None}, "analysed area of Buildings was not found"),
        (town, {"ANALYSED_AREA": far}, "lies outside the analysed area"),
        (town, {"DISTRICTS": far}, "No district lies on the map"),
        (town, {"DISTRICTS": seen, "DISTRICT_NAME": "absent"}, "no field absent"),
        (town, {"PREVIOUS": seen}, "not a result of the same kind"),
        (town, {"PREVIOUS": town}, "last version's analysed area was not found"),
        (town, {"LAYOUT": "absent"}, "no layout named absent"),
        (town, {"TEMPLATE": str(tmp_path / "bad.qpt")}, "not a layout template"),
        (town, {"OUTPUT": str(tmp_path / "data.gpkg")}, "end its name in .pdf"),
    ):
        with pytest.raises(QgsProcessingException, match=words):
            report(result, **{"ANALYSED_AREA": seen, "OVERWRITE": True, **parameters})
    assert earlier.read_text() == "earlier"


@pytest.mark.parametrize("name", ["out.gpkg", "out.shp", "out.geojson"])
def test_a_saved_result_needs_nothing_else_and_runs_as_a_task(scenes, project, context, feedback, tmp_path, name):
    image = project.addMapLayer(QgsRasterLayer(str(scenes / "hills.tif"), "Flight of 3 May"))
    mapped = processing.run("aftermap:map_landslides", {"INPUT": image, "OUTPUT": str(tmp_path / name)})
    parameters = {"INPUT": mapped["OUTPUT"], "OUTPUT": str(tmp_path / "report.pdf")}
    task = QgsProcessingAlgRunnerTask(SituationReport(), parameters, context, feedback)
    ended = QSignalSpy(task.executed)
    QgsApplication.taskManager().addTask(task)
    assert ended.wait(60_000) and ended[0][0], feedback.textLog()
    text = read_pdf(tmp_path / "report.pdf")
    assert f" {mapped['COUNT']} Landslides " in text
    assert "Analysed: 38 ha" in text
    assert ("Imagery: Flight of 3 May" in text) == (name != "out.shp")


def test_each_result_in_a_geopackage_finds_its_own_analysed_area(scenes, project, report, tmp_path):
    path, image = tmp_path / "out.gpkg", str(scenes / "hills.tif")
    corner = {"EXTENT": "480000,480300,2999700,3000000 [EPSG:32648]"}
    first = processing.run("aftermap:map_landslides", {"INPUT": image, "OUTPUT": f"{path}|layername=first", **corner})
    second = processing.run("aftermap:map_landslides", {"INPUT": image, "OUTPUT": str(path)})
    for run in (first, second):
        area = find_analysed_area(QgsVectorLayer(run["OUTPUT"]), project)
        assert [each["area_m2"] for each in area.getFeatures()] == [run["ANALYSED_M2"]]
    file = QgsProviderRegistry.instance().providerMetadata("ogr").createConnection(str(path), {})
    file.dropVectorTable("", "landslides_analysed_area")
    with pytest.raises(QgsProcessingException, match="was not found"):
        report(project.addMapLayer(QgsVectorLayer(second["OUTPUT"])))


def test_results_with_one_record_each_keep_their_own_analysed_area(scenes, project, tmp_path):
    """A batch gives such: the record has the time only to the minute, and no area or folder by name."""
    pairs = []
    for name, side in (("small", 200), ("large", 400)):
        area = drawn(project, name, "", [(box(0, 0, side),)])
        parameters = {"INPUT": str(scenes / "hills.tif"), "AREA": area, "OUTPUT": str(tmp_path / f"{name}.gpkg")}
        mapped = processing.run("aftermap:map_landslides", parameters)
        pairs.append([project.addMapLayer(QgsVectorLayer(mapped[key])) for key in ("OUTPUT", "ANALYSED_AREA")])
        for layer in pairs[-1]:
            layer.setMetadata(pairs[0][0].metadata())
    assert [find_analysed_area(result, project) for result, _ in pairs] == [area for _, area in pairs]
