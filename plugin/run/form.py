"""The drop panel's choices for the imagery at hand, with its estimate."""

from __future__ import annotations

from pathlib import Path

from qgis.core import Qgis, QgsProject, QgsRasterLayer, QgsReferencedRectangle
from qgis.gui import QgsFileWidget, QgsMapCanvas
from qgis.PyQt.QtCore import QTimer
from qgis.PyQt.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDoubleSpinBox,
    QGridLayout,
    QHBoxLayout,
    QLabel,
    QPushButton,
    QWidget,
)

from ...core.jobs import JOBS
from ...core.products import Goal, goals
from ...processing_provider.translation import tr
from ...processing_provider.web.layers import USUAL_METRES
from ..widgets.layer_picker import LayerPicker
from ..widgets.notices import plain_label
from .imagery import in_order, is_named_before, is_web, show_same_ground
from .plan import Choices, Plan, plan_runs
from .result_files import choose_results_folder, results_folder


def _takes(goal: Goal, option: str) -> bool:
    return any(each.name == option for each in JOBS[goal.job].options.declared())


class RunForm(QWidget):
    def __init__(self, project: QgsProject, canvas: QgsMapCanvas) -> None:
        super().__init__()
        self._project, self._canvas = project, canvas
        self._ids: list[str] = []
        self._goals, self.goal = list(goals()), QComboBox()
        self.goal.addItems([tr(goal.label) for goal in self._goals])
        self.before, self.after = (LayerPicker(Qgis.LayerFilter.RasterLayer, tr("Choose…")) for _ in range(2))
        self.footprints = LayerPicker(Qgis.LayerFilter.PolygonLayer, tr("None: find the buildings"))
        self.in_view = QCheckBox(tr("Only the current map extent"))
        self.metres = QDoubleSpinBox(suffix=tr(" m"), minimum=0.05, maximum=15, singleStep=0.1, value=USUAL_METRES)
        self.adapt = QCheckBox(tr("Adapt to this imagery"))
        self.folder = QgsFileWidget()
        self.folder.setStorageMode(QgsFileWidget.StorageMode.GetDirectory)
        self.summary = plain_label()
        self.run, self.clear = QPushButton(tr("Run")), QPushButton(tr("Clear"))
        self.run.setStyleSheet("font-weight: bold")
        self._lay_out()
        self._connect()
        self.refresh()

    def _lay_out(self) -> None:
        grid, buttons = QGridLayout(self), QHBoxLayout()
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setColumnStretch(1, 1)
        self._labels = {
            self.goal: QLabel(tr("Map")),
            self.before: QLabel(tr("Before")),
            self.after: QLabel(tr("After")),
            self.footprints: QLabel(tr("Footprints")),
            self.metres: QLabel(tr("Resolution")),
            self.folder: QLabel(tr("Save in")),
        }
        for row, (widget, label) in enumerate(self._labels.items()):
            grid.addWidget(label, row, 0)
            grid.addWidget(widget, row, 1)
        for widget in (self.in_view, self.adapt, self.summary):
            grid.addWidget(widget, grid.rowCount(), 0, 1, 2)
        buttons.addWidget(self.run, 2)
        buttons.addWidget(self.clear, 1)
        grid.addLayout(buttons, grid.rowCount(), 0, 1, 2)

    def _connect(self) -> None:
        self.goal.currentIndexChanged.connect(self._adapt_by_default)
        self._adapt_by_default()
        for signal in (
            self.goal.currentIndexChanged,
            self.before.layerChanged,
            self.after.layerChanged,
            self.in_view.toggled,
            self.metres.valueChanged,
            self.adapt.toggled,
        ):
            signal.connect(self.refresh)
        # These come in bursts. Qt also disconnects the timer from them when the panel goes.
        soon = QTimer(self, singleShot=True, interval=100)
        soon.timeout.connect(self.refresh)
        self._canvas.extentsChanged.connect(soon.start)
        self._project.layersRemoved.connect(soon.start)
        self.folder.fileChanged.connect(self._folder_chosen)
        self.clear.clicked.connect(lambda: self.show_images([]))

    @property
    def images(self) -> list[QgsRasterLayer]:
        return [layer for layer in map(self._project.mapLayer, self._ids) if layer is not None]

    def show_images(self, images: list[QgsRasterLayer], goal: Goal | None = None) -> None:
        if not images:
            self.footprints.setLayer(None)
        self._ids = list(dict.fromkeys(layer.id() for layer in images))
        images = self.images
        pair = len(images) == 2 and show_same_ground(*images)
        dates = in_order(*images) if len(images) == 2 else None
        if len(images) == 1:
            dates = (images[0], None) if is_named_before(images[0]) else (None, images[0])
        for picker, layer in zip((self.before, self.after), dates or (None, None)):
            picker.setLayer(layer)
        self.goal.setCurrentIndex(self._goals.index(goal or next(each for each in self._goals if each.paired == pair)))
        self.in_view.setChecked(False)
        self.folder.blockSignals(True)
        self.folder.setFilePath(str(results_folder(self._project)))
        self.folder.blockSignals(False)
        self.refresh()

    def _adapt_by_default(self) -> None:
        declared = JOBS[self._goals[self.goal.currentIndex()].job].options.declared()
        self.adapt.setChecked(any(each.name == "adapt" and each.default for each in declared))

    def _folder_chosen(self, folder: str) -> None:
        choose_results_folder(folder)
        self.refresh()

    def _choices(self) -> Choices:
        goal, images, before = self._goals[self.goal.currentIndex()], self.images, None
        if goal.before:
            images, before = list(filter(None, [self.after.currentLayer()])), self.before.currentLayer()
        view = QgsReferencedRectangle(self._canvas.extent(), self._canvas.mapSettings().destinationCrs())
        return Choices(
            goal,
            images,
            before,
            self.footprints.currentLayer() if _takes(goal, "footprints") else None,
            view if self.in_view.isChecked() else None,
            self.metres.value(),
            self.adapt.isChecked(),
            Path(self.folder.filePath()),
        )

    def plan(self) -> Plan:
        return plan_runs(self._choices())

    def refresh(self) -> None:
        choices = self._choices()
        # A web layer covers the world. A pair is mapped only where both dates lie.
        bounded = choices.goal.paired and choices.before is not None and not is_web(choices.before)
        unbounded = any(map(is_web, choices.images)) and not bounded
        self.in_view.setEnabled(not unbounded)
        if unbounded:
            self.in_view.setChecked(True)
        for widget, shown in (
            (self.before, bool(choices.goal.before)),
            (self.after, bool(choices.goal.before)),
            (self.footprints, _takes(choices.goal, "footprints")),
            (self.metres, any(map(is_web, choices.rasters))),
        ):
            widget.setVisible(shown)
            self._labels[widget].setVisible(shown)
        self.adapt.setVisible(_takes(choices.goal, "adapt"))
        plan = self.plan()
        self.summary.setText(plan.summary)
        self.run.setEnabled(bool(plan.runs))
        self.setHidden(not self.images)
