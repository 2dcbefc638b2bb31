"""The review on QGIS's own map: the mark on the current feature, following it, and opening one by a click."""

from __future__ import annotations

from qgis.core import (
    Qgis,
    QgsFeatureRequest,
    QgsFillSymbol,
    QgsGeometry,
    QgsMapLayerStyle,
    QgsPointXY,
    QgsProject,
    QgsRectangle,
    QgsVectorLayer,
)
from qgis.gui import QgsMapCanvas, QgsMapMouseEvent, QgsMapTool, QgsRubberBand
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QPoint, Qt, pyqtSignal
from qgis.PyQt.QtGui import QColor
from qgis.PyQt.QtWidgets import QApplication

from ...core.errors import InputError
from ...processing_provider.translation import tr
from .sweep import Sweep, units_a_metre

_LEAST_PIXELS = 12  # a smaller feature is hard to find on the map
_CONTEXT, _LEAST_METRES = 4, 150  # how much the map shows when it has to zoom


def outline_band(canvas: QgsMapCanvas, colour: str = "#00ffff") -> QgsRubberBand:
    """Return an empty outline that shows on light and on dark ground."""
    band = QgsRubberBand(canvas, Qgis.GeometryType.Polygon)
    band.setFillColor(QColor(Qt.GlobalColor.transparent))
    band.setStrokeColor(QColor(colour))
    band.setSecondaryStrokeColor(QColor(0, 0, 0, 70))
    band.setWidth(2)
    return band


def show_shape(band: QgsRubberBand, shape: QgsGeometry | None, layer: QgsVectorLayer | None) -> None:
    if shape is None or shape.isEmpty():
        band.reset(Qgis.GeometryType.Polygon)
    else:
        band.setToGeometry(shape, layer)


class ClickTool(QgsMapTool):
    """Reports clicks. A drag pans, so that the person need not change tools."""

    clicked = pyqtSignal(object, bool)  # the place on the map, and whether it was the left button
    released = pyqtSignal()  # after a click or a drag

    def __init__(self, canvas: QgsMapCanvas, cursor: Qt.CursorShape) -> None:
        super().__init__(canvas)
        self.setCursor(cursor)
        self._pressed: QPoint | None = None
        self._dragging = False

    def canvasPressEvent(self, event: QgsMapMouseEvent) -> None:
        self._pressed = event.pixelPoint()

    def canvasMoveEvent(self, event: QgsMapMouseEvent) -> None:
        if self._pressed is not None and event.buttons() & Qt.MouseButton.LeftButton:
            moved = (event.pixelPoint() - self._pressed).manhattanLength()
            self._dragging |= moved >= QApplication.startDragDistance()
            if self._dragging:
                self.canvas().panAction(event)

    def canvasReleaseEvent(self, event: QgsMapMouseEvent) -> None:
        if self._dragging:
            self.canvas().panActionEnd(event.pixelPoint())
        elif self._pressed is not None:
            self.clicked.emit(event.mapPoint(), event.button() == Qt.MouseButton.LeftButton)
        self._pressed, self._dragging = None, False
        self.released.emit()


class ReviewMap:
    def __init__(self, canvas: QgsMapCanvas) -> None:
        self._canvas = canvas
        self.pick = ClickTool(canvas, Qt.CursorShape.PointingHandCursor)
        self.swept = outline_band(canvas, "#80ffffff")
        self.swept.setFillColor(QColor(0, 0, 0, 90))
        self.mark = outline_band(canvas)
        self._swept_cells: frozenset[object] = frozenset()
        self._hidden = ""  # the id of the layer whose grades are hidden

    def feature_at(self, place: QgsPointXY, layer: QgsVectorLayer) -> int | None:
        """Return the feature under a click, or else the nearest within a few pixels. The smallest wins a tie."""
        settings = self._canvas.mapSettings()
        reach = 2 * QgsMapTool.searchRadiusMU(self._canvas)
        near = settings.mapToLayerCoordinates(layer, QgsRectangle.fromCenterAndSize(place, reach, reach))
        point = QgsGeometry.fromPointXY(settings.mapToLayerCoordinates(layer, place))
        found = [
            (each.geometry().distance(point), each.geometry().area(), each.id()) for each in layer.getFeatures(near)
        ]
        return min((each for each in found if each[0] <= near.width() / 2), default=(None,))[-1]

    def ground_in_view(self, layer: QgsVectorLayer) -> QgsGeometry:
        settings = self._canvas.mapSettings()
        return QgsGeometry.fromRect(settings.mapToLayerCoordinates(layer, settings.visibleExtent()))

    def follow(self, shape: QgsGeometry, layer: QgsVectorLayer, fill: bool) -> None:
        """Bring a shape into view. Unless it is to fill the map, keep the person's scale where that suits it."""
        canvas, settings = self._canvas, self._canvas.mapSettings()
        box, view = settings.layerExtentToOutputExtent(layer, shape.boundingBox()), canvas.extent()
        fits = box.width() < 0.8 * view.width() and box.height() < 0.8 * view.height()
        if fill:
            canvas.setExtent(box.scaled(1.1))
        elif not fits or max(box.width(), box.height()) < _LEAST_PIXELS * canvas.mapUnitsPerPixel():
            around = view_around(shape, layer, _CONTEXT if fits else 1.5, _LEAST_METRES)
            canvas.setExtent(settings.layerExtentToOutputExtent(layer, around))
        elif view.scaled(0.9).contains(box):
            return
        else:
            canvas.setCenter(box.center())
        canvas.refresh()

    def show_sweep(self, sweep: Sweep | None, layer: QgsVectorLayer | None) -> None:
        done = sweep.done if sweep else set()
        if done != self._swept_cells:
            self._swept_cells = frozenset(done)
            show_shape(self.swept, sweep and QgsGeometry.unaryUnion(list(map(sweep.box, done))), layer)

    def hide_grades(self, layer: QgsVectorLayer | None) -> None:
        """Draw a layer's features all alike, on this map only. With none, show every layer as it is."""
        if (layer.id() if layer else "") == self._hidden:
            return
        overrides = {name: xml for name, xml in self._canvas.layerStyleOverrides().items() if name != self._hidden}
        self._hidden = layer.id() if layer else ""
        self._canvas.setLayerStyleOverrides(overrides | ({self._hidden: _plain_style()} if layer else {}))
        self._canvas.refreshAllLayers()

    def stop(self) -> None:
        self.hide_grades(None)
        self._canvas.unsetMapTool(self.pick)
        for part in (self.pick, self.mark, self.swept):
            sip.delete(part)


def selected_ground(result: QgsVectorLayer, project: QgsProject) -> QgsGeometry:
    """Return a point in each selected feature of a result, or else the selected polygons of other layers."""
    if result.selectedFeatureCount():
        points = (each.geometry().pointOnSurface() for each in result.getSelectedFeatures())
        return QgsGeometry.collectGeometry([point for point in points if not point.isEmpty()])
    request = QgsFeatureRequest().setDestinationCrs(result.crs(), project.transformContext())
    shapes = [
        feature.geometry().makeValid()
        for layer in project.mapLayers().values()
        if isinstance(layer, QgsVectorLayer) and layer.geometryType() == Qgis.GeometryType.Polygon
        for feature in layer.getSelectedFeatures(request)
    ]
    if not shapes:
        raise InputError(tr("Nothing is selected; select features of the result, or a district in another layer."))
    return QgsGeometry.unaryUnion(shapes)


def view_around(shape: QgsGeometry, layer: QgsVectorLayer, times: float, least_metres: float) -> QgsRectangle:
    box, least = shape.boundingBox(), least_metres * units_a_metre(layer)
    return QgsRectangle.fromCenterAndSize(
        box.center(), max(times * box.width(), least), max(times * box.height(), least)
    )


def _plain_style() -> str:
    plain = QgsVectorLayer("Polygon", "", "memory", QgsVectorLayer.LayerOptions(loadDefaultStyle=False))
    plain.renderer().setSymbol(QgsFillSymbol.createSimple({"style": "no", "outline_color": "white"}))
    style = QgsMapLayerStyle()
    style.readFromLayer(plain)
    return style.xmlData()
