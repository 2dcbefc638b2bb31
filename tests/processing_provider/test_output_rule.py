"""The rule for outputs, the CRS and users' text, in the formats and algorithms that only QGIS has."""

import csv
import os

import processing
import pytest
from aftermap.processing_provider.algorithms.inputs import export_features
from aftermap.processing_provider.results.layers import find_analysed_area
from aftermap.tests.support.awkward_crs import AWKWARD_CRS
from aftermap.tests.support.in_qgis.drawn_layers import NORTH, WEST, box, drawn
from aftermap.tests.support.in_qgis.waiting import wait_until
from osgeo import gdal
from qgis.core import (
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsGeometry,
    QgsPointXY,
    QgsProcessingAlgRunnerTask,
    QgsProcessingException,
    QgsProcessingFeatureSource,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingFeedback,
    QgsProject,
    QgsRasterLayer,
    QgsRectangle,
    QgsVectorFileWriter,
    QgsVectorLayer,
    edit,
)
from qgis.PyQt.QtCore import QEvent

REFUSED = "may hold someone's work.*Overwrite"


@pytest.fixture(scope="module")
def image(scenes, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("small") / "small.tif")
    gdal.Translate(path, str(scenes / "hills.tif"), srcWin=[0, 0, 384, 384])
    return path


def run(image, output, feedback=None, context=None, **parameters):
    QgsApplication.sendPostedEvents(
        None, QEvent.Type.DeferredDelete
    )  # Only then does QGIS close a deleted layer's file.
    parameters = {"INPUT": str(image), "OUTPUT": str(output), **parameters}
    return processing.run("aftermap:map_landslides", parameters, feedback=feedback, context=context)


def delete_one(source):
    layer = QgsVectorLayer(source)
    with edit(layer):
        assert layer.deleteFeature(next(layer.getFeatures()).id())


def count(source):
    return len(list(QgsVectorLayer(source).getFeatures()))


def test_every_algorithm_that_writes_a_result_has_overwrite():
    for each in QgsApplication.processingRegistry().providerById("aftermap").algorithms():
        if each.groupId() != "setup":
            assert each.parameterDefinition("OVERWRITE").defaultValue() is False, each.name()


@pytest.mark.parametrize("suffix", ["gpkg", "kml", "fgb", "csv", "sqlite", "xlsx"])
def test_any_format_keeps_its_analysed_area_and_a_persons_edit(image, project, tmp_path, suffix):
    path = tmp_path / f"out.{suffix}"
    path.touch()
    first = run(image, path, ANALYSED_AREA="TEMPORARY_OUTPUT")
    assert count(first["OUTPUT"]) == first["COUNT"] > 0  # Looking is no change.
    result = run(image, path)
    area = find_analysed_area(QgsVectorLayer(result["OUTPUT"]), project)
    assert [float(each["area_m2"]) for each in area.getFeatures()] == [result["ANALYSED_M2"]]
    assert area.extent().area() > 0
    del area
    delete_one(result["OUTPUT"])
    with pytest.raises(QgsProcessingException, match=REFUSED):
        run(image, path)
    assert count(result["OUTPUT"]) == result["COUNT"] - 1
    assert count(run(image, path, OVERWRITE=True)["OUTPUT"]) == result["COUNT"]


def test_a_table_in_a_database_is_not_replaced(image, project, tmp_path, feedback):
    table = f"ogr:dbname='{tmp_path}/all.sqlite' table=\"slides\" (geom)"
    run(image, table, feedback)
    assert "analysed area was not saved" in feedback.textLog()
    with pytest.raises(QgsProcessingException, match=REFUSED):
        run(image, table)
    assert run(image, table, OVERWRITE=True)["COUNT"] > 0


def test_an_edit_that_begins_during_the_run_stops_it(image, scenes, project, context, tmp_path):
    first = run(image, tmp_path / "out.gpkg")
    layer = project.addMapLayer(QgsVectorLayer(first["OUTPUT"], "Checked"))
    feedback, record = QgsProcessingFeedback(), layer.metadata().abstract()

    def begin_to_edit():
        if layer.startEditing():
            layer.changeAttributeValue(1, layer.fields().indexOf("reviewed"), True)

    feedback.progressChanged.connect(begin_to_edit)
    with pytest.raises(QgsProcessingException, match="Checked has unsaved edits"):
        run(scenes / "big.tif", tmp_path / "out.gpkg", feedback, context)
    assert layer.commitChanges()
    assert QgsVectorLayer(first["OUTPUT"]).metadata().abstract() == record


def test_the_situation_report_replaces_only_its_own(image, project, tmp_path):
    pdf = tmp_path / "report.pdf"
    parameters = {"INPUT": run(image, tmp_path / "out.gpkg")["OUTPUT"], "OUTPUT": str(pdf)}
    for _ in range(2):
        processing.run("aftermap:situation_report", parameters)
    pdf.write_bytes(signed := pdf.read_bytes() + b"% Signed")
    with pytest.raises(QgsProcessingException, match=REFUSED):
        processing.run("aftermap:situation_report", parameters)
    assert pdf.read_bytes() == signed


def test_a_shipped_model_keeps_a_geopackages_layers_and_edits(image, project, context, feedback, tmp_path):
    path = str(tmp_path / "project.gpkg")
    houses = drawn(project, "houses", "name:string", [(box(0, 0, 10), "a")])
    QgsVectorFileWriter.writeAsVectorFormatV3(
        houses, path, project.transformContext(), QgsVectorFileWriter.SaveVectorOptions()
    )
    road = QgsGeometry.fromPolylineXY([QgsPointXY(WEST - 100, NORTH - 9), QgsPointXY(WEST + 600, NORTH - 9)])
    algorithm = QgsApplication.processingRegistry().createAlgorithmById("aftermap:landslide_impact")
    parameters = {each.name(): path for each in algorithm.destinationParameterDefinitions()}
    roads = drawn(project, "roads", "name:string", [(road, "r")], "EPSG:32648", "LineString")
    parameters |= {"INPUT": image, "BUILDINGS": houses, "ROADS": roads}
    task, results = QgsProcessingAlgRunnerTask(algorithm, parameters, context, feedback), {}
    task.executed.connect(lambda _, values: results.update(values, done=True))
    QgsApplication.taskManager().addTask(task)  # As the toolbox does, off the main thread.
    wait_until(lambda: results)
    assert (count(f"{path}|layername=project"), count(results["roads_not_analysed"])) == (1, 1), feedback.textLog()
    for edited in ("roads_not_analysed", "landslides"):
        whole = count(results[edited])
        delete_one(results[edited])
        with pytest.raises(QgsProcessingException, match=f"{edited} {REFUSED}"):
            processing.run(algorithm.id(), parameters)
        processing.run(algorithm.id(), parameters | {"OVERWRITE": True})
        assert count(results[edited]) == whole


def middle_in_degrees(layer):
    to_degrees = QgsCoordinateTransform(layer.crs(), QgsCoordinateReferenceSystem("EPSG:4326"), QgsProject.instance())
    assert layer.crs().isValid()
    return tuple(to_degrees.transform(layer.extent().center()))


@pytest.mark.parametrize("kind", AWKWARD_CRS)
def test_the_analysed_area_lies_on_the_imagery_in_every_format(image, project, tmp_path, kind):
    text, west, north = AWKWARD_CRS[kind]
    side = 384 * (0.8 / 0.3048 if "feet" in kind or kind == "local" else 0.8)
    moved = str(tmp_path / "moved.tif")
    gdal.Translate(moved, image, outputSRS=text, outputBounds=[west, north, west + side, north - side])
    raster = QgsRasterLayer(moved)
    for suffix in ("", "gpkg", "shp", "geojson", "fgb", "csv", "sqlite", "gml", "kml"):
        output = str(tmp_path / f"{suffix}.{suffix}") if suffix else "TEMPORARY_OUTPUT"
        if (kind, suffix) == ("local", "kml"):
            with pytest.raises(QgsProcessingException, match="must be in degrees"):
                run(moved, output)
            continue
        area = run(moved, "TEMPORARY_OUTPUT", ANALYSED_AREA=output)["ANALYSED_AREA"]
        area = QgsVectorLayer(area) if suffix else area
        if kind == "local":
            assert not area.crs().isGeographic(), suffix
            assert tuple(area.extent().center()) == pytest.approx(tuple(raster.extent().center()), abs=1), suffix
        else:
            assert middle_in_degrees(area) == pytest.approx(middle_in_degrees(raster), abs=1e-5), suffix


def test_polygons_in_feet_reach_the_engine_in_feet(project, context, feedback, tmp_path):
    text, west, north = AWKWARD_CRS["utm in feet"]
    layer = drawn(project, "area", "", [(box(0, 0, 10),)])
    layer.setCrs(QgsCoordinateReferenceSystem(f"PROJ:{text}"))
    layer.dataProvider().changeGeometryValues({1: QgsGeometry.fromRect(QgsRectangle(west, north, west + 9, north + 9))})
    layer.updateExtents(True)
    copy = export_features(QgsProcessingFeatureSource(layer, context), tmp_path / "copy.gpkg", context, feedback)
    assert middle_in_degrees(QgsVectorLayer(copy)) == pytest.approx(middle_in_degrees(layer), abs=1e-6)


def test_text_in_a_csv_is_never_a_formula(image, project, tmp_path):
    names = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\t=1", "-1", "a=b", ""]
    rows = [(box(20 * row + 20, 100, 10), name) for row, name in enumerate(names)]
    houses = drawn(project, "houses", "@name:string", rows)
    parameters = {"POST": image, "FOOTPRINTS": houses, "ADD_MISSING": False, "OUTPUT": str(tmp_path / "out.csv")}
    processing.run("aftermap:assess_damage", parameters)
    with (tmp_path / "out.csv").open(encoding="utf-8", newline="") as file:
        assert [row["'@name"] for row in csv.DictReader(file)] == [f"'{name}" for name in names[:5]] + names[5:]


@pytest.mark.parametrize("name", ["a.dbf", "a.fgb", "a.geojsonl", "a.csv"])
@pytest.mark.parametrize("selected", [False, True])
def test_a_layer_that_was_cut_off_is_refused_by_name(image, project, tmp_path, name, selected):
    cut = tmp_path / name
    path = str(cut).replace(".dbf", ".shp")
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.driverName = QgsVectorFileWriter.driverForExtension(path.rpartition(".")[2])
    options.layerOptions = ["GEOMETRY=AS_WKT"] if cut.suffix == ".csv" else []
    houses = drawn(project, "houses", "name:string", [(box(row, 100, 10), "house") for row in range(99)])
    QgsVectorFileWriter.writeAsVectorFormatV3(houses, path, project.transformContext(), options)
    os.truncate(cut, cut.stat().st_size // 2)
    layer = project.addMapLayer(QgsVectorLayer(path))
    layer.selectAll()
    area = QgsProcessingFeatureSourceDefinition(layer.id(), selectedFeaturesOnly=True) if selected else layer
    with pytest.raises(QgsProcessingException, match=f"{name} is incomplete"):
        run(image, "TEMPORARY_OUTPUT", AREA=area)
