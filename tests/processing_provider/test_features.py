"""A footprint's own geometry and fields, from a QGIS layer through the engine and back."""

import processing
import pytest
from aftermap.processing_provider.algorithms.inputs import export_features
from aftermap.tests.support.in_qgis.drawn_layers import box, buildings
from qgis.core import (
    NULL,
    QgsFeature,
    QgsGeometry,
    QgsProcessingFeatureSource,
    QgsVectorFileWriter,
    QgsVectorLayer,
    QgsVectorLayerUtils,
)
from qgis.PyQt.QtCore import QDate, QDateTime, QTime

FIELDS = {
    "fid:string": ["way/7", "way/7", NULL],
    "geom:string": ["<b>屋根</b>", "", NULL],
    "osm_id:long": [2**62 + 1, NULL, -3],
    "levels:integer": [NULL, 0, 2],
    "height:double": [3.25, NULL, 0.0],
    "school:boolean": [True, False, NULL],
    "built:date": [QDate(1999, 12, 31), NULL, QDate(2020, 2, 29)],
    "seen:datetime": [NULL, QDateTime(QDate(2024, 5, 6), QTime(7, 8, 9)), NULL],
}


def ring(east, side):
    corners = [(0, 0), (side, 0), (side, side), (0, side), (0, 0)]
    return f"({','.join(f'{480100 + east + x} {2999800 + y}' for x, y in corners)})"


# The last lies mostly past the image's edge.
SHAPES = [f"MultiPolygon (({ring(0, 12)}),({ring(30, 9)}))", *(f"MultiPolygon (({ring(x, 15)}))" for x in (90, 510))]


@pytest.mark.parametrize("fid", ["fid:string", "fid:integer"])
@pytest.mark.parametrize("name", [None, "out.gpkg", "out.sqlite"])
def test_footprints_keep_their_fields_and_parts(scenes, project, tmp_path, name, fid):
    fields = dict(FIELDS)
    if fid not in fields:
        del fields["fid:string"]
        fields[fid] = [7, 7, NULL]
    layer = QgsVectorLayer("&field=".join(["MultiPolygon?crs=EPSG:32648", *fields]), "houses", "memory")
    project.addMapLayer(layer).startEditing()
    for shape, *values in zip(SHAPES, *fields.values()):
        feature = QgsFeature(layer.fields())
        feature.setGeometry(QgsGeometry.fromWkt(shape))
        feature.setAttributes(values)
        assert layer.addFeature(feature)
    image, output = str(scenes / "hills.tif"), str(tmp_path / name) if name else "TEMPORARY_OUTPUT"
    result = processing.run(
        "aftermap:assess_damage",
        {"PRE": image.replace("hills", "earlier"), "POST": image, "FOOTPRINTS": layer, "OUTPUT": output},
    )
    layer.rollBack()
    graded = QgsVectorLayer(result["OUTPUT"]) if name else result["OUTPUT"]
    rows = sorted(graded.getFeatures(), key=lambda feature: feature.geometry().boundingBox().xMinimum())
    assert [row.geometry().asWkt() for row in rows] == [QgsGeometry.fromWkt(shape).asWkt() for shape in SHAPES]
    for field, values in fields.items():
        assert [row[field.partition(":")[0]] for row in rows] == values, field
    assert (rows[2]["dmg_score"], rows[2]["damage_gra"]) == (NULL, "Not Analysed")


@pytest.mark.parametrize("key", ["fid", "aftermap_row"])
def test_features_that_were_drawn_and_not_saved_reach_the_engine(project, context, feedback, tmp_path, key):
    options, path = QgsVectorFileWriter.SaveVectorOptions(), str(tmp_path / "result.gpkg")
    options.layerOptions = [f"FID={key}"]
    town = buildings(project, [(0.9, "Damaged")] * 2)
    QgsVectorFileWriter.writeAsVectorFormatV3(town, path, project.transformContext(), options)
    result = project.addMapLayer(QgsVectorLayer(path))
    result.startEditing()
    for south in (100, 200):
        feature = QgsVectorLayerUtils.createFeature(result, box(0, south, 10), {2: "Destroyed"})
        if south == 200:
            feature[key] = "Autogenerate"  # As older releases of QGIS leave it.
        assert result.addFeature(feature)
    copy = export_features(QgsProcessingFeatureSource(result, context), tmp_path / "copy.gpkg", context, feedback)
    result.rollBack()
    grades = sorted(feature["damage_gra"] for feature in QgsVectorLayer(copy).getFeatures())
    assert grades == ["Damaged", "Damaged", "Destroyed", "Destroyed"]
