import processing
import pytest
from aftermap.processing_provider.algorithms.shipped_models import shipped_models
from aftermap.tests.support.in_qgis.drawn_layers import NORTH, WEST, drawn
from qgis.core import QgsCoordinateReferenceSystem, QgsDistanceArea, QgsGeometry, QgsPointXY, QgsVectorLayer


def model(name):
    return next(each for each in shipped_models() if each.name() == name).create()


def temporary(algorithm):
    return {each.name(): "TEMPORARY_OUTPUT" for each in algorithm.destinationParameterDefinitions()}


def test_adapt_then_map_maps_with_the_model_that_it_saves(scenes, context, feedback, tmp_path):
    algorithm = model("adapt_then_map")
    parameters = temporary(algorithm) | {"INPUT": str(scenes / "hills.tif"), "adapted_model": str(tmp_path / "ours")}
    parameters["EXTENT"] = "480000,480600,2999500,3000000 [EPSG:32648]"
    results = processing.run(algorithm, parameters | {"landslides": str(tmp_path / "out.gpkg")}, context=context)
    assert (tmp_path / "ours" / "model.json").is_file()
    mapped = context.project().addMapLayer(QgsVectorLayer(results["landslides"]))
    assert mapped.featureCount() >= 3
    assert "model=ours" in mapped.metadata().abstract()


def test_roads_cut_and_buildings_hit(scenes, project, context, feedback):
    image = str(scenes / "hills.tif")
    slides = processing.run("aftermap:map_landslides", {"INPUT": image, "OUTPUT": "TEMPORARY_OUTPUT"})["OUTPUT"]
    scars = QgsGeometry.unaryUnion([feature.geometry() for feature in slides.getFeatures()])
    spot = scars.pointOnSurface().asPoint()

    def road(y):
        return QgsGeometry.fromPolylineXY([QgsPointXY(WEST - 100, y), QgsPointXY(WEST + 600, y)])

    def house(point):
        return QgsGeometry.fromPointXY(point).buffer(3, 1)

    roads = [(road(spot.y()), "through"), (road(NORTH - 2), "clear")]
    houses = [(house(spot), "under"), (house(QgsPointXY(WEST + 5, NORTH - 5)), "clear")]
    algorithm = model("landslide_impact")
    parameters = temporary(algorithm) | {
        "INPUT": image,
        "ROADS": drawn(project, "roads", "name:string", roads, "EPSG:4326", "LineString"),
        "BUILDINGS": drawn(project, "houses", "name:string", houses, "EPSG:3857"),
    }
    processing.runAndLoadResults(algorithm, parameters, feedback, context)
    group = project.layerTreeRoot().findGroup("Roads cut and buildings hit by landslides")
    layers = {node.name(): node.layer() for node in group.findLayers()}
    assert list(layers) == ["Roads cut", "Buildings hit", "Roads not analysed", "Landslides", "Analysed area"]
    assert {feature["name"] for feature in layers["Roads cut"].getFeatures()} == {"through"}
    assert [feature["name"] for feature in layers["Buildings hit"].getFeatures()] == ["under"]
    assert layers["Roads cut"].renderer().symbol().color().getRgb() == (224, 0, 224, 255)
    assert layers["Landslides"].renderer().symbol().color().getRgb() == (255, 110, 0, 70)
    assert sum(metres(feature, project) for feature in layers["Roads cut"].getFeatures()) == pytest.approx(
        road(spot.y()).intersection(scars).length(), rel=0.02
    )
    assert [metres(each, project) for each in layers["Roads not analysed"].getFeatures()] == pytest.approx(
        [100] * 2, 0.01
    )


def metres(feature, project):
    ruler = QgsDistanceArea()
    ruler.setSourceCrs(QgsCoordinateReferenceSystem("EPSG:4326"), project.transformContext())
    ruler.setEllipsoid("EPSG:7030")
    return ruler.measureLength(feature.geometry())
