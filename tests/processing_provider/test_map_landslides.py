import sys

import processing
import pytest
from qgis.core import (
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsGeometry,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProviderRegistry,
    QgsRasterLayer,
    QgsRasterRange,
    QgsRectangle,
    QgsVectorLayer,
)

ALGORITHM = "aftermap:map_landslides"
FIELDS = ["area_m2", "perim_m", "confidence", "det_method", "reviewed"]
FIELDS += ["aft_id", "image_date", "reviewer", "rev_time", "rev_note", "aft_queue"]
FIELDS += ["lon", "lat", "length_m", "width_m", "at_edge", "ls_type"]


def run(image, **parameters):
    return processing.run(
        ALGORITHM,
        {
            "INPUT": image if isinstance(image, QgsRasterLayer) else str(image),
            "OUTPUT": "TEMPORARY_OUTPUT",
            **parameters,
        },
    )


@pytest.fixture(scope="module")
def expected(scenes):
    return run(scenes / "hills.tif")


def test_a_temporary_layer_by_default(expected):
    layer = expected["OUTPUT"]
    assert layer.fields().names() == FIELDS
    assert layer.crs().authid() == "EPSG:32648"
    assert layer.featureCount() == expected["COUNT"] >= 3
    for feature in layer.getFeatures():
        assert feature.geometry().isGeosValid()
        assert feature["area_m2"] == pytest.approx(feature.geometry().area(), rel=0.005)
    assert not {"torch", "rasterio", "openvino", "geopandas"} & set(sys.modules)


@pytest.mark.parametrize("name", [None, "out.gpkg", "out.shp", "out.geojson", "out.fgb"])
def test_results_arrive_styled_with_their_record(scenes, expected, project, context, feedback, tmp_path, name):
    parameters = {"INPUT": str(scenes / "hills.tif"), "OUTPUT": str(tmp_path / name) if name else "TEMPORARY_OUTPUT"}
    parameters |= {"ANALYSED_AREA": "TEMPORARY_OUTPUT", "PROBABILITY": "TEMPORARY_OUTPUT"}
    processing.runAndLoadResults(ALGORITHM, parameters, feedback, context)
    landslides, analysed, probability = (
        node.layer() for node in project.layerTreeRoot().findGroup("Map landslides: hills").findLayers()
    )
    assert landslides.featureCount() == expected["COUNT"]
    assert landslides.renderer().symbol().color().getRgb() == (255, 110, 0, 70)
    assert landslides.attributeAlias(landslides.fields().indexOf("area_m2")) == "Area (m²)"
    assert "hills.tif" in landslides.metadata().abstract()
    assert analysed.featureCount() == 1
    assert probability.renderer().type() == "singlebandpseudocolor"
    for fact in ("GSD 0.8 m", "anchor 0.8 m", "Device:", "Model:"):
        assert fact in feedback.textLog()
    assert feedback.progress() == 100


def test_a_geopackage_that_is_being_edited_keeps_its_layers_and_edits(scenes, expected, project, tmp_path):
    path = tmp_path / "project.gpkg"
    first = run(scenes / "hills.tif", OUTPUT=f"ogr:dbname='{path}' table=\"first\" (geom)")
    edited = project.addMapLayer(QgsVectorLayer(first["OUTPUT"]))
    edited.startEditing()
    edited.changeAttributeValue(1, edited.fields().indexOf("reviewed"), True)
    second = run(scenes / "hills.tif", OUTPUT=str(path))
    assert edited.commitChanges()
    assert QgsVectorLayer(second["OUTPUT"]).featureCount() == expected["COUNT"]
    names = {layer.name() for layer in QgsProviderRegistry.instance().querySublayers(str(path))}
    assert names >= {"first", "landslides", "analysed_area"}
    with pytest.raises(QgsProcessingException, match="reviewed"):
        run(scenes / "hills.tif", OUTPUT=first["OUTPUT"])


def test_the_area_can_be_a_selection_of_unsaved_invalid_polygons(scenes, project):
    layer = project.addMapLayer(QgsVectorLayer("Polygon?crs=EPSG:32648&field=fid:integer", "area", "memory"))
    layer.startEditing()
    bow_tie = "POLYGON((480000 3000000, 480200 2999800, 480200 3000000, 480000 2999800, 480000 3000000))"
    for geometry in (
        QgsGeometry.fromWkt(bow_tie),
        QgsGeometry.fromRect(QgsRectangle(480300, 2999500, 480500, 2999700)),
    ):
        feature = QgsFeature(layer.fields())
        feature.setGeometry(geometry)
        feature["fid"] = 1
        layer.addFeature(feature)
    assert run(scenes / "hills.tif", AREA=layer)["ANALYSED_M2"] == pytest.approx(60_000, rel=0.002)
    layer.selectByExpression("x_min($geometry) < 480100")
    selection = QgsProcessingFeatureSourceDefinition(layer.id(), selectedFeaturesOnly=True)
    assert run(scenes / "hills.tif", AREA=selection)["ANALYSED_M2"] == pytest.approx(20_000, rel=0.002)
    layer.rollBack()


def test_an_extent_in_another_crs(scenes):
    result = run(scenes / "hills.tif", EXTENT="104.799,104.801,27.119,27.121 [EPSG:4326]")
    assert result["ANALYSED_M2"] == pytest.approx(198.3 * 221.6, rel=0.01)


def test_what_the_user_set_on_the_layer_is_honoured(scenes, expected, project):
    relabelled = project.addMapLayer(QgsRasterLayer(str(scenes / "wrong_crs.tif")))
    relabelled.setCrs(QgsCoordinateReferenceSystem("EPSG:32648"))
    assert run(relabelled)["LANDSLIDE_M2"] == expected["LANDSLIDE_M2"]
    reordered = project.addMapLayer(QgsRasterLayer(str(scenes / "bgrn.tif")))
    with pytest.raises(QgsProcessingException, match="which is red"):
        run(reordered)
    reordered.renderer().setRedBand(3)
    reordered.renderer().setBlueBand(1)
    assert run(reordered)["LANDSLIDE_M2"] == expected["LANDSLIDE_M2"]


def test_a_nodata_value_that_the_user_set_is_honoured(scenes, expected, project):
    layer = project.addMapLayer(QgsRasterLayer(str(scenes / "half_grey.tif")))
    # Plain grey would be left out as cloud.
    assert run(layer, MASK_CLOUD=False)["ANALYSED_M2"] == expected["ANALYSED_M2"]
    for band in (1, 2, 3):
        layer.dataProvider().setUserNoDataValue(band, [QgsRasterRange(77, 77)])
    assert run(layer, MASK_CLOUD=False)["ANALYSED_M2"] == pytest.approx(expected["ANALYSED_M2"] / 2, rel=0.01)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("absent.tif", "does not exist; check"),
        ("text.tif", "not a raster, whatever"),
        ("picture.png", "not georeferenced; geo"),
    ],
)
def test_a_bad_raster_gets_a_sentence_and_no_output(scenes, tmp_path, name, words):
    (scenes / "text.tif").write_text("hello")
    with pytest.raises(QgsProcessingException, match=words) as raised:
        run(scenes / name, OUTPUT=str(tmp_path / "out.gpkg"))
    assert "Traceback" not in str(raised.value)
    assert not list(tmp_path.iterdir())


def test_the_help_states_the_terms_of_the_weights():
    assert "non-commercial" in QgsApplication.processingRegistry().algorithmById(ALGORITHM).shortHelpString()


def test_qgis_process(qgis_process, scenes, expected, tmp_path):
    results = qgis_process(ALGORITHM, cwd=tmp_path, INPUT=scenes / "hills.tif", OUTPUT="out.gpkg")
    assert QgsVectorLayer(results["OUTPUT"]).featureCount() == expected["COUNT"]
    assert results["ANALYSED_AREA"] == f"{tmp_path}/out.gpkg|layername=analysed_area"


def test_a_layer_with_unsaved_reviews_is_not_replaced(scenes, project, tmp_path):
    output = str(tmp_path / "result.gpkg")
    layer = project.addMapLayer(QgsVectorLayer(run(scenes / "hills.tif", OUTPUT=output)["OUTPUT"], "Checked", "ogr"))
    layer.startEditing()
    layer.changeAttributeValue(next(layer.getFeatures()).id(), layer.fields().indexOf("reviewed"), True)
    with pytest.raises(QgsProcessingException, match="Checked has unsaved edits"):
        run(scenes / "hills.tif", OUTPUT=output)
    layer.rollBack()
