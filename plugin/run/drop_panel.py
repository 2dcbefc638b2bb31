"""The panel that takes imagery and runs the algorithms on it."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from qgis.core import Qgis, QgsMapLayer, QgsProject, QgsProviderRegistry, QgsRasterLayer, QgsVectorLayer
from qgis.gui import QgsDockWidget
from qgis.PyQt import sip
from qgis.PyQt.QtCore import Qt, pyqtSlot
from qgis.PyQt.QtGui import QDropEvent
from qgis.PyQt.QtWidgets import QFileDialog, QFrame, QPushButton, QScrollArea, QVBoxLayout, QWidget

from ...core.options import BANDS_OPTION
from ...processing_provider.translation import tr
from ..background import BackgroundTask, stop_task
from ..deliver.menu import DeliverMenu
from ..engine_setup import ensure_engine
from ..forms import Forms
from ..widgets.notices import plain_label, show_error
from .dropped import Dropped, dropped_files, open_layers, read_drop
from .form import RunForm
from .imagery import is_web
from .row import RunRow
from .runs import Run, RunQueue, State
from .sorting import by_date

WithResult = Callable[[QgsVectorLayer], object]


class DropPanel(QgsDockWidget):
    def __init__(self, iface: Any, project: QgsProject, review: WithResult, forms: Forms) -> None:
        super().__init__("Aftermap", iface.mainWindow())
        self.setObjectName("aftermapDropPanel")
        self.setAcceptDrops(True)
        self._iface, self._project, self._review, self._forms = iface, project, review, forms
        self._opening: list[BackgroundTask] = []
        self._planned: list[Run] = []
        self.rows: dict[Run, RunRow] = {}
        self.queue = RunQueue(project, self)
        self.queue.changed.connect(self._show_run)
        project.layersRemoved.connect(self._drop_rows)

        self.target = QFrame(objectName="target")
        self.target.setStyleSheet("#target { border: 2px dashed palette(mid); border-radius: 6px }")
        hint = plain_label(tr("Drop imagery here: files, tiles or folders. For damage, add those from before."))
        hint.setAlignment(Qt.AlignmentFlag.AlignCenter)
        browse = QPushButton(tr("Choose files…"))
        browse.clicked.connect(self._browse)
        inside = QVBoxLayout(self.target)
        inside.addWidget(hint)
        inside.addWidget(browse, alignment=Qt.AlignmentFlag.AlignCenter)

        body = QWidget()
        self.form = RunForm(project, iface.mapCanvas())
        self.form.run.clicked.connect(self._run)
        # A path box would take a dropped file for its own.
        for widget in self.form.findChildren(QWidget):
            widget.setAcceptDrops(False)
        self._runs = QVBoxLayout()
        layout = QVBoxLayout(body)
        layout.addWidget(self.target)
        layout.addWidget(self.form)
        layout.addLayout(self._runs)
        layout.addStretch()
        scroll = QScrollArea(widgetResizable=True, frameShape=QFrame.Shape.NoFrame, minimumWidth=310)
        scroll.setWidget(body)
        self.setWidget(scroll)

    def dragEnterEvent(self, event: QDropEvent) -> None:
        if read_drop(event.mimeData()):
            # The Layers panel removes a layer that was taken as a move.
            event.setDropAction(Qt.DropAction.CopyAction)
            event.accept()

    dragMoveEvent = dragEnterEvent

    def dropEvent(self, event: QDropEvent) -> None:
        self.dragEnterEvent(event)
        self._open(read_drop(event.mimeData()))

    def _browse(self) -> None:
        formats = QgsProviderRegistry.instance().fileRasterFilters()
        self._open(dropped_files(QFileDialog.getOpenFileNames(self, tr("Imagery"), "", formats)[0]))

    def _open(self, items: list[Dropped]) -> None:
        by_source = {layer.source(): layer for layer in self._project.mapLayers().values()}
        known = [self._project.mapLayer(item.layer_id) or by_source.get(item.source) for item in items]
        self._take([layer for layer in known if layer is not None])
        if new := [item for item, layer in zip(items, known) if layer is None]:
            self._opening.append(BackgroundTask(lambda task: open_layers(new, task), self._take, tr("Opening imagery")))

    def _take(self, opened: list[QgsMapLayer | Path]) -> None:
        layers = [each for each in opened if isinstance(each, QgsMapLayer)]
        images = [layer for layer in layers if isinstance(layer, QgsRasterLayer) and layer.isValid()]
        polygons = [
            layer
            for layer in layers
            if isinstance(layer, QgsVectorLayer) and layer.geometryType() == Qgis.GeometryType.Polygon
        ]
        if refused := [layer.name() for layer in layers if layer not in images + polygons]:
            text = tr(
                "{names} cannot be opened as imagery or footprints; "
                "check the file, or add the layer that you want to QGIS first."
            )
            show_error(self._iface, text.format(names=", ".join(refused)))
        # Each goes on top, and the one from after the event should be the one in sight.
        before, after = by_date(images) or ([], images)
        for layer in (*before, *after, *polygons):
            self._project.addMapLayer(layer)
        if images:
            self._bring_into_view(images[0])
            self.form.show_images(self.form.images + images)
        if footprints := [*polygons, *(each for each in opened if isinstance(each, Path))]:
            self.form.use_footprints(footprints[0])

    def _bring_into_view(self, image: QgsRasterLayer) -> None:
        canvas = self._iface.mapCanvas()
        place = canvas.mapSettings().layerExtentToOutputExtent(image, image.extent())
        if not is_web(image) and not place.intersects(canvas.extent()):
            canvas.zoomToFeatureExtent(place)

    def _run(self) -> None:
        self._planned = self.form.plan().runs
        ensure_engine(self._iface, self._queue_plan)

    def _queue_plan(self) -> None:
        """Start the planned runs: perhaps minutes after the click, if the engine had to be set up."""
        runs, self._planned = self._planned, []
        if sip.isdeleted(self) or not runs:
            return
        for index, run in enumerate(runs):
            self._add_row(run, index)
            self.queue.add(run)
        self.form.show_images([])

    def _add_row(self, run: Run, index: int) -> None:
        row = self.rows[run] = RunRow(run)
        row.cancel.clicked.connect(lambda: self.queue.cancel(run))
        row.again.clicked.connect(lambda: self._offer_again(run))
        row.review.clicked.connect(lambda: self._review(self._project.mapLayer(run.result_id)))
        row.report.clicked.connect(lambda: self._forms.report(self._project.mapLayer(run.result_id)))
        row.deliver.setMenu(DeliverMenu(self._forms, lambda: self._project.mapLayer(run.result_id), row))
        self._runs.insertWidget(index, row)

    def _show_run(self, run: Run) -> None:
        self.rows[run].refresh()
        if run.state is State.FAILED:
            show_error(self._iface, f"{run.name}: {run.error}")

    def _offer_again(self, run: Run) -> None:
        before, after = self._project.mapLayer(run.before), self._project.mapLayer(run.after)
        dates = [[layer] if layer else [] for layer in (before, after)]
        self.form.show_images(dates[0] + dates[1], run.goal)
        self.form.show_dates(*dates)
        file = run.options.get("FOOTPRINTS")
        self.form.use_footprints(Path(file) if file else self._project.mapLayer(run.layers.get("FOOTPRINTS", "")))
        self.form.ask_for_bands(run.options, BANDS_OPTION in run.error or "BANDS" in "".join(run.options))
        self.form.refresh()
        self.rows.pop(run).deleteLater()

    @pyqtSlot("QStringList")
    def _drop_rows(self, layer_ids: list[str]) -> None:
        for run in [run for run in self.rows if run.result_id in layer_ids]:
            self.rows.pop(run).deleteLater()

    def stop(self) -> None:
        self.queue.stop()
        for task in self._opening:
            stop_task(task)
