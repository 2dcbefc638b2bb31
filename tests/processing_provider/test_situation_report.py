import re

import processing
import pytest
from aftermap.core.provenance import Provenance
from aftermap.processing_provider.algorithms.situation_report import SituationReport
from aftermap.processing_provider.report.layout import editable_layout
from aftermap.processing_provider.results.layers import find_analysed_area, text_field
from aftermap.tests.support.drawn_layers import LANDSLIDE_FIELDS, analysed, box, buildings, drawn
from aftermap.tests.support.reviewing import read_pdf
from qgis.core import (
    QgsApplication,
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
        return read_pdf(processing.run(SituationReport().create(), parameters, context=context)["OUTPUT"])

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
        DISTRICTS=districts(project, ["West", "Middle", "East"]),
        CREDIT="Survey flight 7",
    )
    town.rollBack()
    assert "Buildings: 29. Destroyed: 2. Damaged: 2. Possibly damaged: 1. No visible damage: 14." in text
    assert "automatic. A person has reviewed 1 of the 29 buildings" in text
    assert (
        f"Total 2 2 1 14 10 1 67% West 2 2 0 5 0 1 50% Middle 0 0 1 9 0 0 50% East {f'{DASH} ' * 4}10 {DASH} 100%"
        in text
    )
    assert "Buildings with no outline are not counted" in text
    assert "Analysed: 4.0 ha" in text
    assert "Imagery: Survey flight 7" in text


@pytest.mark.parametrize("crs", ["EPSG:32648", "EPSG:4326", "EPSG:3857"])
def test_areas_are_true_in_any_crs(project, report, crs):
    rows = [(box(0, 0, 100), 1.0, 1.0, 0.9, "", False), (box(250, 0, 50), None, None, None, None, True)]
    slides = drawn(project, "Landslides", LANDSLIDE_FIELDS, rows, crs)
    seen = analysed(project, box(0, 0, 500, 200), crs)
    text = report(slides, ANALYSED_AREA=seen, DISTRICTS=districts(project, ["West"]))
    assert "Landslides mapped: 2, covering 1.3 ha. Analysed: 10 ha." in text
    assert "West 1 1.0 0 0% Outside the districts 1 0.25 1" in text
    assert re.search(r" 0 (25 50|50 100) m ", text)


def test_districts_that_do_not_fit_share_a_row_and_lose_nothing(project, town, report):
    many = districts(project, [f"Ward_{index}" for index in range(30)], width=20)
    text = report(town, ANALYSED_AREA=analysed(project, box(0, 0, 600, 200)), DISTRICTS=many, DISTRICT_NAME="adm2")
    rows = re.findall(r"(Ward_\d+|Other districts \(\d+\))((?: \d+){5}) 0 0%", text)
    assert {rows[0][0], rows[1][0]} == {"Ward_0", "Ward_1"}
    assert rows[-1][0] == f"Other districts ({31 - len(rows)})"
    assert sum(int(figure) for _, figures in rows for figure in figures.split()) == 30


def test_long_names_of_districts_can_be_told_apart(project, town, report):
    named = districts(project, [f"Commune de Saint-Louis-du-Sud, {side}" for side in ("Ouest", "Centre")])
    table = report(town, ANALYSED_AREA=analysed(project, box(0, 0, 400)), DISTRICTS=named).partition("Total")[2]
    assert "Ouest" in table and "Centre" in table


def test_what_users_type_stays_text(project, town, report):
    typed = "<b>[% 6*7 %]</b> {0} $CURRENT_DATE"
    seen, named = analysed(project, box(0, 0, 400)), districts(project, [typed[:20]])
    text = report(town, ANALYSED_AREA=seen, DISTRICTS=named, DISTRICT_NAME="adm2", TITLE=typed, CREDIT=typed)
    assert text.count(typed) == 2
    assert text.count(typed[:20]) == 3


def test_a_finished_sample_is_stated_unless_a_filter_hides_some_of_it(project, town, report):
    seen = analysed(project, box(0, 0, 400))
    town.startEditing()
    town.addAttribute(text_field("aft_sample"))
    for number, row in enumerate((1, 7, 8, 9), 1):
        town.changeAttributeValues(row, {5: f"{number} of 4 from 20", 4: row != 9})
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


def test_bad_input_is_named_and_an_earlier_report_stays(project, town, report, tmp_path):
    seen, earlier = analysed(project, box(0, 0, 400)), tmp_path / "report.pdf"
    far = drawn(project, "Far", "area_m2:double", [(box(90_000, 0, 100), 1.0)])
    earlier.write_text("earlier")
    (tmp_path / "bad.qpt").write_text("hello")
    for result, parameters, words in (
        (seen, {}, "not a layer that Aftermap mapped"),
        (town, {"ANALYSED_AREA": None}, "analysed area of Buildings was not found"),
        (town, {"ANALYSED_AREA": far}, "lies outside the analysed area"),
        (town, {"DISTRICTS": far}, "No district of Far"),
        (town, {"DISTRICTS": seen, "DISTRICT_NAME": "absent"}, "no field absent"),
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
    assert f"Landslides mapped: {mapped['COUNT']}," in text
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
