"""Deliver new layers wherever Processing was asked to put them, under the rule of `core.outputs`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsDataSourceUri,
    QgsFeedback,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingUtils,
    QgsProperty,
    QgsVectorFileWriter,
    QgsVectorLayer,
)

from ...core.destinations import LayerPlace
from ...core.errors import OutputError
from ...core.outputs.rule import Destination, refusal
from ..translation import tr
from .feature_files import copy_features, fields_to_copy


class LayerOutput:
    """What a sink parameter asks for: a file, or else a temporary layer, a database's table or a layer to add to.

    Files never go through Processing's sink: given a GeoPackage's path, it would delete the other layers.
    """

    def __init__(self, name: str, parameters: dict[str, Any], context: QgsProcessingContext) -> None:
        self._name, given = name, parameters.get(name)
        self._definition = given if isinstance(given, QgsProcessingOutputLayerDefinition) else None
        target = self._definition.sink if self._definition else given
        self.text = (
            target.valueAsString(context.expressionContext())[0]
            if isinstance(target, QgsProperty)
            else str(target or "")
        )
        self._appends = bool(self._definition and self._definition.useRemapping())
        self.is_temporary = self.text == "TEMPORARY_OUTPUT" or self.text.startswith("memory:")
        self.file = _file_place(self.text) if self.text and not (self._appends or self.is_temporary) else None

    def refuse_to_replace_table(self) -> None:
        """Refuse a database table that exists. With no record of what Aftermap wrote, it may be someone's work."""
        if self.text and not (self.file or self.is_temporary or self._appends):
            provider, source = _table_source(self.text)
            if QgsVectorLayer(source, "", provider, QgsVectorLayer.LayerOptions(loadDefaultStyle=False)).isValid():
                raise refusal(QgsDataSourceUri(source).table() or Path(source).name)  # Its address can hold a key.

    def announce(self, place: LayerPlace, title: str, context: QgsProcessingContext) -> str:
        """Have QGIS load a finished file if that was asked for, and return the output's value."""
        if self._definition and (project := self._definition.destinationProject):
            details = QgsProcessingContext.LayerDetails(
                self._definition.destinationName or title, project, self._name, QgsProcessingUtils.LayerHint.Vector
            )
            context.addLayerToLoadOnCompletion(str(place), details)
        return str(place)

    def fill_sink(
        self,
        algorithm: QgsProcessingAlgorithm,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
        made: QgsVectorLayer,
    ) -> str:
        sink, value = algorithm.parameterAsSink(
            parameters, self._name, context, fields_to_copy(made), made.wkbType(), made.crs()
        )
        if not copy_features(made, sink, self.text.partition("|")[0].lower().endswith(".csv")):
            raise OutputError(algorithm.writeFeatureError(sink, parameters, self._name))
        return value


def _file_place(text: str) -> LayerPlace | None:
    if text.startswith("ogr:dbname"):
        uri = QgsDataSourceUri(text[len("ogr:") :])
        place = LayerPlace(Path(uri.database()).absolute(), uri.table())
        return place if place.is_geopackage else None
    path, name = LayerPlace.parse(text)
    if re.match(r"\w{2,}:", text) or path.suffix.lower() == ".gdb":  # A geodatabase is a folder of tables.
        return None
    if path.suffix and not QgsVectorFileWriter.driverForExtension(path.suffix.lower()):
        raise OutputError(tr("{name} is not a format that QGIS writes; end the name in .gpkg.").format(name=path.name))
    return LayerPlace(path.with_suffix(path.suffix or ".gpkg").absolute(), name)


def _table_source(text: str) -> tuple[str, str]:
    """Return the provider and the source that open what a sink's text names."""
    match = re.match(r"(\w{2,}):(?://)?(.*)", text)
    provider, source = match.groups() if match else ("ogr", text)
    if provider == "ogr" and (uri := QgsDataSourceUri(source)).database():
        source = f"{uri.database()}|layername={uri.table()}"
    return provider.replace("postgis", "postgres"), source


class UnsavedEdits:
    """Keeps a run off a layer with unsaved edits: saved later, they would land on the new features.

    Make it on the main thread. An edit that begins during the run cancels `feedback`.
    """

    def __init__(self, destinations: Iterable[Destination], context: QgsProcessingContext) -> None:
        places = [each.place for each in destinations]
        self.feedback: QgsFeedback | None = None
        self._names: list[str] = []
        self._edited = False
        for layer in context.project().mapLayers().values() if context.project() else ():
            is_file = isinstance(layer, QgsVectorLayer) and layer.providerType() == "ogr"
            if is_file and any(LayerPlace.parse(layer.source()).overlaps(place) for place in places):
                self._names.append(layer.name())
                self._edited |= layer.isModified()
                layer.layerModified.connect(self._interrupt)
        self.check()

    def _interrupt(self) -> None:
        self._edited = True
        if self.feedback:
            self.feedback.cancel()

    def check(self) -> None:
        if self._edited:
            text = tr("{layer} has unsaved edits, which this run would replace; choose another output.")
            raise OutputError(text.format(layer=" / ".join(self._names)))
