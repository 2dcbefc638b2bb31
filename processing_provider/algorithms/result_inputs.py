"""Hand a result to the worker with all that belongs to it: its record, its analysed area and its store."""

from __future__ import annotations

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsFeatureRequest,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeatureSource,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingFeedback,
    QgsProviderRegistry,
    QgsVectorLayer,
)

from ...core.destinations import DRIVERS, ROW_NUMBER, LayerPlace
from ...core.errors import InputError
from ...core.options import Kind, Option
from ...core.provenance import PART
from ...core.result_store import Mark, UndoStep, Written, area_file_beside, open_store, quoted
from ...core.reviews import ID
from ..results.layers import find_analysed_area, product_of, provenance_of
from ..translation import tr
from .feature_files import open_layer
from .inputs import export_features, read_polygons


class ResultInput:
    """A saved file that the engine can read goes as it is, and anything else as a copy. Make it on the main thread."""

    def __init__(
        self, layer: QgsVectorLayer, source: QgsProcessingFeatureSource, is_part: bool, context: QgsProcessingContext
    ) -> None:
        if not (product := product_of(layer)):
            text = tr("{layer} is not a result of Aftermap; choose a layer that it mapped.")
            raise InputError(text.format(layer=layer.name()))
        self.product, self._source, self._is_part = product, source, is_part or bool(layer.subsetString())
        self.place = LayerPlace.parse(layer.source()) if layer.providerType() == "ogr" else None
        is_readable = self.place and self.place.path.is_file() and self.place.path.suffix.lower() in DRIVERS
        self.is_saved = bool(is_readable) and not layer.isModified()
        if self.place and self.place.is_geopackage and not self.place.name:
            self.place = self.place._replace(name=_layer_names(layer)[0])
        self._name, self.record = layer.name(), provenance_of(layer)
        if self._is_part:
            part = {PART: "Only the filtered or selected features of the result were used."}
            self.record = replace(self.record, facts=self.record.facts | part)
        self._deleted = layer.editBuffer().deletedFeatureIds() if layer.editBuffer() else []
        self._keys = [layer.fields().at(index).name() for index in layer.primaryKeyAttributes()]
        needs_area = context.project() and not self._goes_as_it_is
        self._area_layer = find_analysed_area(layer, context.project()) if needs_area else None
        self._area = self._area_layer and _feature_source(self._area_layer, context)

    @property
    def _goes_as_it_is(self) -> bool:
        return self.is_saved and not self._is_part

    def take_itself(self) -> None:
        """Prepare for a job that changes the file itself, whatever part of it is shown or selected."""
        if not (self.place and self.place.is_geopackage):
            raise InputError(
                tr("{layer} is not in a GeoPackage, so it cannot be changed itself; give an output.").format(
                    layer=self._name
                )
            )
        if not self.is_saved:
            raise InputError(tr("{layer} has unsaved edits; save them first.").format(layer=self._name))
        self._is_part = False

    def reload(self, context: QgsProcessingContext) -> None:
        """Show what such a job has changed. Call it on the main thread."""
        for layer in context.project().mapLayers().values() if context.project() else ():
            if (
                isinstance(layer, QgsVectorLayer)
                and self.place
                and self.place.overlaps(LayerPlace.parse(layer.source()))
            ):
                layer.reload()
                layer.triggerRepaint()

    def as_file(self, scratch: Path, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> str:
        """Return what the engine is to read."""
        if self._goes_as_it_is:
            return str(self.place)
        name = self.place.path.stem if self.place else self.product.name
        copy = LayerPlace(Path(tempfile.mkdtemp(dir=scratch), f"{name}.gpkg"), "")
        export_features(self._source, copy.path, context, feedback)
        if self._area:
            export_features(self._area, area_file_beside(copy.path), context, feedback)
        stored = self._stored()
        with open_store(copy, to_write=True) as store:
            ((store.layer,),) = store.database.execute("SELECT table_name FROM gpkg_contents")
            store.database.execute("UPDATE gpkg_contents SET description = ?", [self.record.to_text()])
            for key in set(self._keys) - {ROW_NUMBER}:  # The copy has a key of its own.
                store.database.execute(f"ALTER TABLE {quoted(store.layer)} DROP COLUMN {quoted(key)}")
            for kind, rows in stored.items():
                store.add(kind, rows)
            if self._is_part and self._source.fields().lookupField(ID) >= 0:
                store.remove(Written, "id", self._saved_ids() - store.layer_ids())
        return str(copy)

    def _stored(self) -> dict[type, list[tuple[Any, ...]]]:
        if not (self.place and self.place.is_geopackage):
            return {}
        with open_store(self.place) as store:
            return {kind: store.rows(kind) for kind in (Written, Mark, UndoStep)}

    def _saved_ids(self) -> set[str]:
        """Return the IDs that a filter or a selection may hide. Left out of a copy, they would count as rejected."""
        if not (self.place and self.place.is_geopackage):
            return set()
        with open_store(self.place) as store:
            return store.layer_ids(less_rows=self._deleted)


def _layer_names(layer: QgsVectorLayer) -> list[str]:
    return [each.name() for each in QgsProviderRegistry.instance().querySublayers(layer.source().partition("|")[0])]


def _whole(layer: QgsVectorLayer, context: QgsProcessingContext) -> ResultInput:
    """Return a layer as an input. Of a GeoPackage that names none QGIS opens the first, which may not be the result."""
    place = LayerPlace.parse(layer.source())
    if place.is_geopackage and not place.name and not product_of(layer):
        others = (open_layer(place._replace(name=name)) for name in _layer_names(layer))
        layer = next(filter(product_of, others), layer)
    return ResultInput(layer, _feature_source(layer, context), False, context)


def _feature_source(layer: QgsVectorLayer, context: QgsProcessingContext) -> QgsProcessingFeatureSource:
    source = QgsProcessingFeatureSource(layer, context)
    source.setInvalidGeometryCheck(QgsFeatureRequest.InvalidGeometryCheck.GeometryNoCheck)
    return source


def read_results(
    algorithm: QgsProcessingAlgorithm, options: list[Option], parameters: dict[str, Any], context: QgsProcessingContext
) -> dict[str, list[ResultInput]]:
    """Return the results that were given, by their options' names."""
    results = {}
    for option in options:
        name = option.name.upper()
        if option.kind is Kind.RESULTS and (layers := algorithm.parameterAsLayerList(parameters, name, context)):
            results[option.name] = [_whole(each, context) for each in layers]
        elif option.kind is Kind.RESULT and (given := parameters.get(name)):
            source, is_part = read_polygons(algorithm, parameters, name, context), False
            if isinstance(given, QgsProcessingFeatureSourceDefinition):
                is_part = given.selectedFeaturesOnly or given.featureLimit >= 0 or bool(given.filterExpression)
                given = given.source
            layer = algorithm.parameterAsVectorLayer({name: given}, name, context)
            results[option.name] = [ResultInput(layer, source, True, context) if is_part else _whole(layer, context)]
    return results
