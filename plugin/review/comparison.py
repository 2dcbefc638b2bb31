"""Before and after, side by side, around one feature."""

from __future__ import annotations

from qgis.core import (
    Qgis,
    QgsGeometry,
    QgsMapLayer,
    QgsProject,
    QgsRasterLayer,
    QgsRectangle,
    QgsVectorLayer,
)
from qgis.gui import QgsMapCanvas, QgsMapToolPan
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QColor
from qgis.PyQt.QtWidgets import QHBoxLayout, QLabel, QPushButton, QVBoxLayout, QWidget

from ...processing_provider.translation import tr
from ..widgets.layer_picker import LayerPicker
from .on_map import outline_band, show_shape, view_around

_CONTEXT, _LEAST_METRES = 1.8, 50


class Pane(QgsMapCanvas):
    def __init__(self, parent: QWidget, nothing: str) -> None:
        super().__init__(parent)
        self.setCanvasColor(QColor("#888888"))
        self.enableAntiAliasing(True)
        self.setMinimumSize(160, 160)
        self._pan = QgsMapToolPan(self)
        self.setMapTool(self._pan)
        self.outline = outline_band(self)
        self.picker = LayerPicker(Qgis.LayerFilter.RasterLayer, nothing)
        self.picker.layerChanged.connect(self._show_imagery)
        self.earlier: list[str] = []  # the ids of images that show where the chosen one has nothing

    def _show_imagery(self, layer: QgsMapLayer | None) -> None:
        project = layer and layer.project()
        beneath = (
            [each for each in map(project.mapLayer, self.earlier) if each and each is not layer] if project else []
        )
        self.setLayers([layer, *beneath] if layer else [])


class Comparison(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.before, self.after = self.panes = Pane(self, tr("None")), Pane(self, tr("Choose…"))
        self._following, self._box = False, QgsRectangle()
        headings, pictures, layout = QHBoxLayout(), QHBoxLayout(), QVBoxLayout(self)
        for title, pane, other in ((tr("Before"), *self.panes), (tr("After"), *self.panes[::-1])):
            headings.addWidget(QLabel(title))
            headings.addWidget(pane.picker, 1)
            pictures.addWidget(pane, 1)
            pane.extentsChanged.connect(lambda pane=pane, other=other: self._follow(pane, other))
        self.update_result = QPushButton(tr("Update with this image"), focusPolicy=Qt.FocusPolicy.NoFocus)
        self.update_result.setToolTip(tr("Choose a newer image under After. It is mapped, and your verdicts are kept."))
        headings.addWidget(self.update_result)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addLayout(headings)
        layout.addLayout(pictures, 1)
        self.before.hide()
        self.before.picker.layerChanged.connect(self._show_before)

    @property
    def imagery(self) -> dict[str, QgsRasterLayer | None]:
        return {"before": self.before.picker.currentLayer(), "after": self.after.picker.currentLayer()}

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

    def show_shape(
        self, shape: QgsGeometry | None, layer: QgsVectorLayer | None, project: QgsProject, fill: bool
    ) -> None:
        """Outline a shape and show its surroundings. The same shape again leaves the person's zoom alone."""
        for pane in self.panes:
            show_shape(pane.outline, shape, layer)
        if layer is None or shape is None or shape.isEmpty() or shape.boundingBox() == self._box:
            return
        self._box = shape.boundingBox()
        view = view_around(shape, layer, 1.05 if fill else _CONTEXT, _LEAST_METRES)
        self._following = True
        for pane in self.panes:
            pane.mapSettings().setTransformContext(project.transformContext())
            pane.setDestinationCrs(layer.crs())
            pane.setExtent(view)
            show_shape(pane.outline, shape, layer)
            pane.refresh()
        self._following = False

    def stop(self) -> None:
        for pane in self.panes:
            pane.unsetMapTool(pane.mapTool())
            pane.stopRendering()
