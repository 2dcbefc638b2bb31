"""Click to outline. QGIS draws the view to a picture, and the engine finds the outline that the clicks mean."""

from __future__ import annotations

import json
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsGeometry,
    QgsMapRendererSequentialJob,
    QgsMapSettings,
    QgsPointXY,
    QgsProcessingFeedback,
    QgsProcessingUtils,
    QgsRasterLayer,
    QgsRectangle,
)
from qgis.gui import QgsMapCanvas, QgsRubberBand
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QSize, Qt, QTimer, pyqtSignal
from qgis.PyQt.QtGui import QColor, QTransform

from ...core.errors import AftermapError, Cancelled
from ...core.jobs.outline import OUTLINE
from ...processing_provider.translation import tr
from ...processing_provider.worker.client import WORKERS
from ..background import BackgroundTask, stop_task
from .on_map import ClickTool, outline_band, show_shape

_FEWEST_PIXELS, _MOST_PIXELS = 16, 1024


class View(NamedTuple):
    path: Path
    box: QgsRectangle
    size: QSize

    @property
    def to_map(self) -> QTransform:
        across, down = self.box.width() / self.size.width(), self.box.height() / self.size.height()
        return QTransform(across, 0, 0, -down, self.box.xMinimum(), self.box.yMaximum())

    def pixel(self, place: QgsPointXY) -> tuple[float, float]:
        x = (place.x() - self.box.xMinimum()) / self.box.width() * self.size.width()
        y = (self.box.yMaximum() - place.y()) / self.box.height() * self.size.height()
        return min(x, self.size.width() - 0.5), min(y, self.size.height() - 0.5)


class OutlineTool(ClickTool):
    """A left click adds to the outline, and a right click takes from it. One request is under way at a time."""

    changed = pyqtSignal()
    failed = pyqtSignal(str)

    def __init__(self, canvas: QgsMapCanvas) -> None:
        super().__init__(canvas, Qt.CursorShape.CrossCursor)
        self.clicks: list[tuple[QgsPointXY, bool]] = []
        self.download_percent: float | None = None
        self._shape = QgsGeometry()
        self._pane: QgsMapCanvas | None = None
        self._squared = False
        self._view: View | None = None
        self._seen = QgsRectangle()  # the map's extent when the view was drawn
        self._answered: dict[str, Any] | None = None  # the options of the last request that came back
        self._drawing: QgsMapRendererSequentialJob | None = None
        self._task: BackgroundTask | None = None
        self._feedback = QgsProcessingFeedback()
        self._feedback.progressChanged.connect(self._downloading)
        self._band = outline_band(canvas, "#ff00ff")
        self._dots = {inside: _dots(canvas, colour) for inside, colour in ((True, "#00e000"), (False, "#ff0000"))}
        self._settled = QTimer(self, singleShot=True, interval=300)
        self._settled.timeout.connect(self._work)
        canvas.extentsChanged.connect(self._settled.start)
        canvas.destinationCrsChanged.connect(self._forget_view)
        self.clicked.connect(self._add_click)
        self.activated.connect(self._settled.start)
        self.deactivated.connect(self.discard)

    @property
    def is_encoded(self) -> bool:
        return bool(self._view and self._answered and self._answered["view"] == str(self._view.path))

    @property
    def is_answered(self) -> bool:
        """Tell whether the outline on the map is that of all the clicks so far."""
        return self._view is not None and self._answered == self._options(self._view)

    @property
    def has_outline(self) -> bool:
        return self.is_answered and not self._shape.isEmpty()

    def use(self, pane: QgsMapCanvas, squared: bool) -> None:
        """Outline on the imagery that a pane shows. Call it again when that changes."""
        self._pane, self._squared = pane, squared
        self._forget_view()

    def shape_in(self, crs: QgsCoordinateReferenceSystem) -> QgsGeometry:
        shape, settings = QgsGeometry(self._shape), self.canvas().mapSettings()
        shape.transform(QgsCoordinateTransform(settings.destinationCrs(), crs, settings.transformContext()))
        return shape

    def discard(self) -> None:
        self._set_clicks([])

    def take_back_click(self) -> None:
        self._set_clicks(self.clicks[:-1])

    def _add_click(self, place: QgsPointXY, is_left: bool) -> None:
        if is_left or self.clicks:
            self._set_clicks([*self.clicks, (place, is_left)])

    def _set_clicks(self, clicks: list[tuple[QgsPointXY, bool]]) -> None:
        self.clicks = clicks
        for inside, dots in self._dots.items():
            dots.reset(Qgis.GeometryType.Point)
            for place in (place for place, kind in clicks if kind == inside):
                dots.addPoint(place)
        if not clicks:
            self._show(QgsGeometry())
        self._work()

    def _show(self, shape: QgsGeometry) -> None:
        self._shape = shape
        show_shape(self._band, shape, None)

    def _forget_view(self) -> None:
        if self._drawing:
            self._drawing.finished.disconnect()
            self._drawing.cancel()
            self._drawing.deleteLater()
        self._drawing = self._view = None
        self.discard()

    def _options(self, view: View) -> dict[str, Any]:
        clicks = [(*view.pixel(place), inside) for place, inside in self.clicks if view.box.contains(place)]
        return {"view": str(view.path), "clicks": json.dumps(clicks), "squared": self._squared}

    def _work(self) -> None:
        """Do the next thing that the outline waits for. Zooming keeps the view of an outline that is under way."""
        imagery = self._pane.layers() if self._pane else []
        if self.canvas().mapTool() is self and imagery and not (self._task or self._drawing):
            seen, view = self.canvas().mapSettings().visibleExtent(), self._view
            is_in_use = view and not self._shape.isEmpty() and view.box.contains(self.clicks[-1][0])
            if view is None or not (is_in_use or self._seen == seen):
                self._draw(seen, imagery)
            elif not self.is_answered:
                self._ask(view)
        self.changed.emit()

    def _draw(self, seen: QgsRectangle, layers: list[QgsRasterLayer]) -> None:
        imagery = layers[0]
        shown, step = self.canvas().mapSettings(), max(seen.width(), seen.height()) / _MOST_PIXELS
        if imagery.providerType() == "gdal":  # Enlarged by QGIS, its pixels would show SAM edges that are not there.
            step = max(step, shown.layerExtentToOutputExtent(imagery, imagery.extent()).height() / imagery.height())
        step = min(step, min(seen.width(), seen.height()) / _FEWEST_PIXELS)
        settings = QgsMapSettings()
        settings.setLayers(layers)
        settings.setDestinationCrs(shown.destinationCrs())
        settings.setTransformContext(shown.transformContext())
        settings.setBackgroundColor(QColor("black"))
        settings.setOutputSize(QSize(round(seen.width() / step), round(seen.height() / step)))
        settings.setExtent(seen)
        path = Path(QgsProcessingUtils.tempFolder(), f"view-{uuid.uuid4().hex}.bmp")
        self._seen, view = seen, View(path, settings.visibleExtent(), settings.outputSize())
        self._drawing = QgsMapRendererSequentialJob(settings)
        self._drawing.setParent(self)  # It has to outlive its own signal.
        self._drawing.finished.connect(lambda: self._drawn(view))
        self._drawing.finished.connect(self._drawing.deleteLater)
        self._drawing.start()

    def _drawn(self, view: View) -> None:
        job, self._drawing = self._drawing, None
        for old in view.path.parent.glob("view-*.bmp"):
            with suppress(OSError):  # The engine may be reading it.
                old.unlink()
        if job and job.renderedImage().save(str(view.path)):
            self._view = view
            self._work()
        else:
            self.failed.emit(tr("{path} cannot be written; free some space.").format(path=view.path))

    def _ask(self, view: View) -> None:
        options, feedback = self._options(view), self._feedback

        def work(_: object) -> dict[str, Any] | Exception:
            try:
                with tempfile.TemporaryDirectory(prefix="aftermap-") as scratch:
                    return WORKERS.run({"job": OUTLINE.name, "options": options, "scratch": scratch}, feedback)
            except (AftermapError, Cancelled) as error:
                return error

        self._task = BackgroundTask(work, lambda answer: self._receive(view, options, answer))

    def _receive(self, view: View, options: dict[str, Any], answer: dict[str, Any] | Exception) -> None:
        self._task = self.download_percent = None
        if isinstance(answer, Exception):
            self.failed.emit(str(answer))
            return
        self._answered = options
        if self.clicks and view is self._view:
            shape = QgsGeometry.fromWkt(answer["outline"])
            shape.transform(view.to_map)
            self._show(shape)
        self._work()

    def _downloading(self, percent: float) -> None:
        self.download_percent = percent
        self.changed.emit()

    def stop(self) -> None:
        self.canvas().unsetMapTool(self)
        self._forget_view()
        self._feedback.cancel()
        stop_task(self._task)
        for part in (self._band, *self._dots.values(), self):
            sip.delete(part)


def _dots(canvas: QgsMapCanvas, colour: str) -> QgsRubberBand:
    dots = QgsRubberBand(canvas, Qgis.GeometryType.Point)
    dots.setFillColor(QColor(colour))
    dots.setStrokeColor(QColor("white"))
    dots.setIconSize(9)
    return dots
