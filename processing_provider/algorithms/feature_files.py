"""Write a QGIS layer's features to a file of any format, with their CRS, and with text that stays text."""

from __future__ import annotations

import re
from functools import partial
from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsFeatureRequest,
    QgsFeatureSink,
    QgsFields,
    QgsProcessingContext,
    QgsVectorFileWriter,
    QgsVectorLayer,
)

from ...core.destinations import ROW_NUMBER, unmistakable_wkt
from ...core.errors import OutputError
from ...core.outputs.placing import Output
from ...core.outputs.rule import Destination
from ...core.reviews import REVIEWED, may_be_reviewed
from ..translation import tr

_ONLY_IN_DEGREES = (".kml", ".gpx", ".geojsonl", ".geojsons")
_ONLY_WITH_A_CODE = (".gml", ".geojson", ".json")
# What a spreadsheet would calculate. A plain number, such as OpenStreetMap's layer=-1, is harmless.
_FORMULA = re.compile(r"(?![-+]?\d*\.?\d*\Z)\s*[-+=@]")


def open_layer(place: object) -> QgsVectorLayer:
    return QgsVectorLayer(str(place), "", "ogr", QgsVectorLayer.LayerOptions(loadDefaultStyle=False))


def crs_to_write(crs: QgsCoordinateReferenceSystem) -> QgsCoordinateReferenceSystem:
    """Return the CRS in a form that GDAL does not take for its twin in metres."""
    if not crs.isValid() or crs.isGeographic() or crs.mapUnits() == Qgis.DistanceUnit.Meters:
        return crs
    wkt = crs.toWkt(QgsCoordinateReferenceSystem.WktVariant.WKT1_GDAL)
    return crs if unmistakable_wkt(wkt) == wkt else QgsCoordinateReferenceSystem.fromWkt(unmistakable_wkt(wkt))


def fields_to_copy(layer: QgsVectorLayer, for_csv: bool = False) -> QgsFields:
    """Return a layer's fields, less a GeoPackage's own row number."""
    fields = QgsFields()
    for index, field in enumerate(layer.fields()):
        if index not in layer.primaryKeyAttributes():
            field.setName(_not_a_formula(field.name()) if for_csv else field.name())
            fields.append(field)
    return fields


def _not_a_formula(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def copy_features(
    layer: QgsVectorLayer, sink: QgsFeatureSink, for_csv: bool, request: QgsFeatureRequest | None = None
) -> bool:
    """Add the features to a sink that has `fields_to_copy`. Return whether it took them all."""
    fields, keys = fields_to_copy(layer, for_csv), layer.primaryKeyAttributes()
    for feature in layer.getFeatures(request or QgsFeatureRequest()):
        values = [value for index, value in enumerate(feature.attributes()) if index not in keys]
        feature.setFields(fields)
        feature.setAttributes(list(map(_not_a_formula, values)) if for_csv else values)
        if not sink.addFeature(feature, QgsFeatureSink.Flag.FastInsert):
            return False
    return sink.flushBuffer()


def layer_file(destination: Destination, layer: QgsVectorLayer, context: QgsProcessingContext) -> Output:
    """Return the output that writes `layer` in the destination's format."""
    marks = (each[REVIEWED] for each in layer.getFeatures()) if REVIEWED in layer.fields().names() else ()
    return Output(destination, partial(_write, destination, layer, context), any(map(may_be_reviewed, marks)))


def _write(destination: Destination, layer: QgsVectorLayer, context: QgsProcessingContext, path: Path) -> None:
    suffix, crs, request = path.suffix, layer.crs(), QgsFeatureRequest()
    degrees = QgsCoordinateReferenceSystem("EPSG:4326")
    is_on_earth = crs.isValid() and QgsCoordinateTransform(crs, degrees, context.transformContext()).isValid()
    if suffix in _ONLY_IN_DEGREES and not is_on_earth:
        text = tr("{name} must be in degrees, and the result has no CRS on the Earth; write it as a GeoPackage.")
        raise OutputError(text.format(name=destination.path.name))
    if suffix in _ONLY_WITH_A_CODE and is_on_earth and not crs.authid().startswith("EPSG:"):
        crs = degrees
        request.setDestinationCrs(crs, context.transformContext())
    settings = QgsVectorFileWriter.SaveVectorOptions()
    settings.driverName = QgsVectorFileWriter.driverForExtension(suffix)
    settings.fileEncoding = "UTF-8"
    settings.datasourceOptions = QgsVectorFileWriter.defaultDatasetOptions(settings.driverName)
    settings.layerOptions = QgsVectorFileWriter.defaultLayerOptions(settings.driverName)
    if suffix == ".csv":  # With its shapes, field types and CRS, so that it opens as the layer that it was.
        settings.layerOptions = ["GEOMETRY=AS_WKT", "CREATE_CSVT=YES"]
    elif suffix == ".gpkg":
        settings.layerName = destination.name
        settings.layerOptions = [f"FID={ROW_NUMBER}"] if layer.fields().lookupField("fid") >= 0 else []
        if path.exists():
            settings.actionOnExistingFile = QgsVectorFileWriter.ActionOnExistingFile.CreateOrOverwriteLayer
    fields = fields_to_copy(layer, suffix == ".csv")
    writer = QgsVectorFileWriter.create(
        str(path), fields, layer.wkbType(), crs_to_write(crs), context.transformContext(), settings
    )
    try:
        if writer.hasError() or not copy_features(layer, writer, suffix == ".csv", request):
            raise OSError(writer.errorMessage())
    finally:
        del writer  # Closes the file.
