"""Measures drawn and reshaped landslides on the DEM when their layer is saved. Only the engine can read any DEM."""

from __future__ import annotations

import html
from collections.abc import Iterable
from functools import partial
from typing import Any

from qgis.core import Qgis, QgsFeature, QgsFeatureRequest, QgsMapLayer, QgsProcessingUtils, QgsProject, QgsVectorLayer
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QObject, pyqtSlot

from ...core.reviews import ID
from ...core.summary.inventory import RELIEF_LABELS
from ...processing_provider.algorithms.feature_files import open_layer
from ...processing_provider.results.layers import find_raster, product_of, provenance_of, value_of
from ...processing_provider.translation import tr
from ..background import AlgorithmRun
from ..widgets.notices import show_error

_UNMEASURED = "slope_max IS NULL"


def _outline(feature: QgsFeature) -> tuple[str, bytes]:
    return value_of(feature, ID), bytes(feature.geometry().asWkb())


class ReliefWatch(QObject):
    """Watches every inventory in a project, until it is stopped."""

    def __init__(self, iface: Any, project: QgsProject) -> None:
        super().__init__()
        self._iface, self._project = iface, project
        self.runs: dict[str, AlgorithmRun] = {}  # by their layers' ids
        self._off_dem: set[tuple[str, bytes]] = set()
        self._told: set[str] = set()
        project.layersAdded.connect(self._watch)
        self._watch(project.mapLayers().values())

    def _watch(self, layers: Iterable[QgsMapLayer]) -> None:
        for layer in layers:
            if (product := product_of(layer)) and product.measuring_job:
                layer.afterCommitChanges.connect(self._saved)

    @pyqtSlot()
    def _saved(self) -> None:
        self._measure(self.sender())

    def _measure(self, layer: QgsVectorLayer) -> None:
        name, product = provenance_of(layer).options.get("dem"), product_of(layer)
        if not (name and product and {ID, "slope_max"} <= set(layer.fields().names())) or layer.id() in self.runs:
            return
        lacking = layer.dataProvider().getFeatures(QgsFeatureRequest().setFilterExpression(_UNMEASURED))
        rows = [each for each in lacking if each.hasGeometry() and _outline(each) not in self._off_dem]
        if not rows:
            return
        if (dem := find_raster(self._project, [name])) is None:
            if layer.id() not in self._told:
                text = tr(
                    "Some landslides have no slope or height; add {dem} to the project, and save the layer again."
                )
                self._iface.messageBar().pushMessage(
                    "Aftermap", html.escape(text.format(dem=name)), Qgis.MessageLevel.Info
                )
                self._told.add(layer.id())
            return
        copy = layer.dataProvider().materialize(QgsFeatureRequest().setFilterFids([each.id() for each in rows]))
        parameters = {"INPUT": copy, "DEM": dem, "OUTPUT": QgsProcessingUtils.generateTempFilename("relief.gpkg")}
        then = partial(self._fill, layer.id(), set(map(_outline, rows)), copy)
        self.runs[layer.id()] = AlgorithmRun(f"aftermap:{product.measuring_job}", parameters, self._project, then)

    def _fill(
        self, layer_id: str, asked: set[tuple[str, bytes]], _copy: QgsVectorLayer, results: dict[str, Any], error: str
    ) -> None:
        """Save the measures of the outlines that are still as they were. They are no edit of the person's to undo."""
        self.runs.pop(layer_id).stop()
        if error:
            show_error(self._iface, error)
        if not results or (layer := self._project.mapLayer(layer_id)) is None:
            return
        measured = {each[ID]: each for each in open_layer(results["OUTPUT"]).getFeatures()}
        self._off_dem |= {
            each for each in asked if each[0] not in measured or value_of(measured[each[0]], "slope_max") is None
        }
        provider = layer.dataProvider()
        columns = {name: index for name in RELIEF_LABELS if (index := provider.fields().indexOf(name)) >= 0}
        reshaped = layer.editBuffer().changedGeometries() if layer.editBuffer() else {}
        lacking = list(provider.getFeatures(QgsFeatureRequest().setFilterExpression(_UNMEASURED)))
        changes = {
            each.id(): {index: value_of(measured[each[ID]], name) for name, index in columns.items()}
            for each in lacking
            if _outline(each) in asked - self._off_dem and each.id() not in reshaped
        }
        if changes and provider.changeAttributeValues(changes):
            layer.dataChanged.emit()
        if any(_outline(each) not in asked for each in lacking):  # Saved during the run.
            self._measure(layer)

    def stop(self) -> None:
        for run in self.runs.values():
            run.stop()
        sip.delete(self)
