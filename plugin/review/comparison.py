"""Before and after, side by side, around one feature."""

from __future__ import annotations

from qgis.core import Qgis, QgsGeometry, QgsMapLayer, QgsProject, QgsRectangle, QgsUnitTypes, QgsVectorLayer
from qgis.gui import QgsMapCanvas, QgsMapToolPan, QgsRubberBand
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QColor
from qgis.PyQt.QtWidgets import QHBoxLayout, QLabel, QVBoxLayout, QWidget

from ...processing_provider.translation import tr
from ..widgets.layer_picker import LayerPicker

_LEAST_METRES = 50


class Pane(QgsMapCanvas):
    def __init__(self, parent: QWidget, nothing: str) -> None:
        super().__init__(parent)
        self.setCanvasColor(QColor("#888888"))
        self.enableAntiAliasing(True)
        self.setMinimumSize(160, 160)
        self._pan = QgsMapToolPan(self)
        self.setMapTool(self._pan)
        self.outline = QgsRubberBand(self, Qgis.GeometryType.Polygon)
        self.outline.setFillColor(QColor(Qt.GlobalColor.transparent))
        self.outline.setStrokeColor(QColor("#00ffff"))
        self.outline.setWidth(2)
        self.picker = LayerPicker(Qgis.LayerFilter.RasterLayer, nothing)
        self.picker.layerChanged.connect(lambda layer: self.setLayers([layer] if layer else []))


class Comparison(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.before, self.after = self.panes = Pane(self, tr("None")), Pane(self, tr("Choose…"))
        self._following = False
        headings, pictures, layout = QHBoxLayout(), QHBoxLayout(), QVBoxLayout(self)
        for title, pane, other in ((tr("Before"), *self.panes), (tr("After"), *self.panes[::-1])):
            headings.addWidget(QLabel(title))
            headings.addWidget(pane.picker, 1)
            pictures.addWidget(pane, 1)
            pane.extentsChanged.connect(lambda pane=pane, other=other: self._follow(pane, other))
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addLayout(headings)
        layout.addLayout(pictures, 1)
        self.before.hide()
        self.before.picker.layerChanged.connect(self._show_before)

    def _show_before(self, layer: QgsMapLayer | None) -> None:
        self._following = True
        self.before.setVisible(layer is not None)
        self._following = False
        self._follow(self.after, self.before)

    def _follow(self, leader: Pane, follower: Pane) -> None:
        if not self._following:
            self._following = True
            follower.setExtent(leader.extent())
            follower.refresh()
            self._following = False

    def show_feature(self, shape: QgsGeometry | None, layer: QgsVectorLayer | None, project: QgsProject) -> None:
        for pane in self.panes:
            pane.outline.reset(Qgis.GeometryType.Polygon)
        if layer is None or shape is None or shape.isEmpty():
            return
        unit = QgsUnitTypes.fromUnitToUnitFactor(Qgis.DistanceUnit.Meters, layer.crs().mapUnits())
        box = shape.boundingBox()
        least = _LEAST_METRES * unit
        view = QgsRectangle.fromCenterAndSize(
            box.center(), max(1.8 * box.width(), least), max(1.8 * box.height(), least)
        )
        self._following = True
        for pane in self.panes:
            pane.mapSettings().setTransformContext(project.transformContext())
            pane.setDestinationCrs(layer.crs())
            pane.setExtent(view)
            pane.outline.setToGeometry(shape, layer)
            pane.refresh()
        self._following = False

    def stop(self) -> None:
        for pane in self.panes:
            pane.unsetMapTool(pane.mapTool())
            pane.stopRendering()
