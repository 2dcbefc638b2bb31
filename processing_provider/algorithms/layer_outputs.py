"""A job's new layers, delivered wherever Processing was asked to put them."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsDataSourceUri,
    QgsFeatureSink,
    QgsFields,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingUtils,
    QgsProperty,
    QgsVectorLayer,
)

from ...core.destinations import DRIVERS, LayerPlace
from ...core.errors import OutputError
from ...core.options import Option
from ..translation import tr


class LayerOutput:
    """The worker writes the file formats that it knows, and a sink takes the rest from a scratch file.

    A sink given a GeoPackage's path would delete its other layers, and is not a transaction.
    """

    def __init__(self, option: Option, parameters: dict[str, Any], context: QgsProcessingContext) -> None:
        self.option = option
        given = parameters.get(option.name.upper())
        self._definition = given if isinstance(given, QgsProcessingOutputLayerDefinition) else None
        target = self._definition.sink if self._definition else given
        self._text = (
            target.valueAsString(context.expressionContext())[0]
            if isinstance(target, QgsProperty)
            else str(target or "")
        )
        appends = self._definition and self._definition.useRemapping()
        self.file = None if appends else _file_place(self._text, option.layer)

    @property
    def skipped(self) -> bool:
        return not self._text

    def place(self, scratch: Path) -> LayerPlace:
        return self.file or LayerPlace(scratch / f"new_{self.option.name}.gpkg", self.option.layer)

    def deliver(
        self,
        algorithm: QgsProcessingAlgorithm,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
        scratch: Path,
    ) -> str | None:
        name = self.option.name.upper()
        if self.file:
            if self._definition and self._definition.destinationProject:
                title = self._definition.destinationName or tr(self.option.label)
                details = QgsProcessingContext.LayerDetails(
                    title, self._definition.destinationProject, name, QgsProcessingUtils.LayerHint.Vector
                )
                context.addLayerToLoadOnCompletion(str(self.file), details)
            return str(self.file)
        if self.skipped:
            return None
        loading = QgsVectorLayer.LayerOptions(loadDefaultStyle=False)
        made = QgsVectorLayer(str(self.place(scratch)), "", "ogr", loading)
        fields = QgsFields(made.fields())
        fields.remove(0)  # The GeoPackage's own row number.
        sink, destination = algorithm.parameterAsSink(parameters, name, context, fields, made.wkbType(), made.crs())
        for feature in made.getFeatures():
            attributes = feature.attributes()[1:]
            feature.setFields(fields)
            feature.setAttributes(attributes)
            if not sink.addFeature(feature, QgsFeatureSink.Flag.FastInsert):
                raise OutputError(algorithm.writeFeatureError(sink, parameters, name))
        if not sink.flushBuffer():
            raise OutputError(algorithm.writeFeatureError(sink, parameters, name))
        return destination


def _file_place(text: str, usual_name: str) -> LayerPlace | None:
    if text.startswith("ogr:dbname"):
        uri = QgsDataSourceUri(text[len("ogr:") :])
        place = LayerPlace(Path(uri.database()), uri.table() or usual_name)
    elif re.match(r"\w{2,}:", text):
        return None
    else:
        place = LayerPlace.parse(text, usual_name)
    if not place.path.suffix and text not in ("", "TEMPORARY_OUTPUT"):
        place = place._replace(path=place.path.with_suffix(".gpkg"))
    return place._replace(path=place.path.absolute()) if place.path.suffix.lower() in DRIVERS else None
