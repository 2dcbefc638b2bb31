"""The drop panel's choices for the imagery at hand, with its estimate."""

from __future__ import annotations

from pathlib import Path

from qgis.core import Qgis, QgsProject, QgsRasterLayer, QgsReferencedRectangle, QgsVectorLayer
from qgis.gui import QgsFileWidget, QgsMapCanvas
from qgis.PyQt.QtCore import QTimer
from qgis.PyQt.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDoubleSpinBox,
    QGridLayout,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QPushButton,
    QWidget,
)

from ...core.jobs import JOBS
from ...core.products import Goal, goals
from ...processing_provider.translation import tr
from ...processing_provider.web.layers import USUAL_METRES
from ..widgets.notices import plain_label
from .imagery import are_tiles, is_web, show_ground_twice
from .pickers import InputPicker
from .plan import Choices, Plan, group_label, plan_runs
from .result_files import choose_results_folder, results_folder
from .sorting import Group, by_date, is_named_before, show_same_ground


def _takes(goal: Goal, option: str) -> bool:
    return any(each.name == option for each in JOBS[goal.job].options.declared())


class RunForm(QWidget):
    def __init__(self, project: QgsProject, canvas: QgsMapCanvas) -> None:
        super().__init__()
        self._project, self._canvas = project, canvas
        self._ids: list[str] = []
        self._are_tiles = False
        self._goals, self.goal = list(goals()), QComboBox()
        self.goal.addItems([tr(goal.label) for goal in self._goals])
        self.before, self.after = (InputPicker(Qgis.LayerFilter.RasterLayer, tr("Choose…")) for _ in range(2))
        self.footprints = InputPicker(Qgis.LayerFilter.PolygonLayer, tr("None: find the buildings"))
        self.bands, self.before_bands = (QLineEdit(placeholderText=tr("Red, green, blue: 3,2,1")) for _ in range(2))
        self._asks_bands = False
        self.apart = QCheckBox(tr("Map each file apart"))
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
            self.before_bands: QLabel(tr("Bands before")),
            self.bands: QLabel(tr("Bands")),
            self.metres: QLabel(tr("Resolution")),
            self.folder: QLabel(tr("Save in")),
        }
        for row, (widget, label) in enumerate(self._labels.items()):
            grid.addWidget(label, row, 0)
            grid.addWidget(widget, row, 1)
        for widget in (self.apart, self.in_view, self.adapt, self.summary):
            grid.addWidget(widget, grid.rowCount(), 0, 1, 2)
        buttons.addWidget(self.run, 2)
        buttons.addWidget(self.clear, 1)
        grid.addLayout(buttons, grid.rowCount(), 0, 1, 2)

    def _connect(self) -> None:
        self.goal.currentIndexChanged.connect(self._adapt_by_default)
        self._adapt_by_default()
        for signal in (
            self.goal.currentIndexChanged,
            self.before.currentIndexChanged,
            self.after.currentIndexChanged,
            self.apart.toggled,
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

    def show_images(self, images: Group, goal: Goal | None = None) -> None:
        """Take imagery, and show what its names, dates and places say that it is."""
        if not images:
            self.footprints.offer({})
            self.footprints.setLayer(None)
            self.ask_for_bands({}, False)
        self._ids = list(dict.fromkeys(layer.id() for layer in images))
        images = self.images
        self._are_tiles = len(images) > 1 and are_tiles(images)
        dates = by_date(images)
        pair = show_same_ground(*dates) if dates else len(images) == 2 and show_same_ground(images[:1], images[1:])
        is_one_image = len(images) == 1 or (self._are_tiles and not (dates or pair or show_ground_twice(images)))
        if is_one_image:
            dates = (images, []) if all(map(is_named_before, images)) else ([], images)
        self.show_dates(*dates or ([], []))
        self.apart.setChecked(not is_one_image)
        self.goal.setCurrentIndex(self._goals.index(goal or next(each for each in self._goals if each.paired == pair)))
        self.in_view.setChecked(False)
        self.folder.blockSignals(True)
        self.folder.setFilePath(str(results_folder(self._project)))
        self.folder.blockSignals(False)
        self.refresh()

    def show_dates(self, before: Group, after: Group) -> None:
        """Choose each date's layer, or its group of tiles. Both lists offer both groups, to allow a swap."""
        groups = [group for group in (before, after) if len(group) > 1]
        labels = list(map(group_label, groups))
        if len(set(labels)) < len(labels):
            labels = [f"{label}, {side}" for label, side in zip(labels, (tr("earlier"), tr("later")))]
        for picker, group in ((self.before, before), (self.after, after)):
            picker.offer({label: [layer.id() for layer in each] for label, each in zip(labels, groups)})
            picker.choose([layer.id() for layer in group]) if len(group) > 1 else picker.setLayer(
                next(iter(group), None)
            )

    def ask_for_bands(self, given: dict[str, str], asks: bool = True) -> None:
        """Show the boxes for band numbers, with those of a run that the engine refused for its bands."""
        self._asks_bands = asks
        self.bands.setText(given.get("BANDS", ""))
        self.before_bands.setText(given.get("BEFORE_BANDS", ""))

    def use_footprints(self, footprints: QgsVectorLayer | Path | None) -> None:
        if isinstance(footprints, Path):
            self.footprints.offer({footprints.name: footprints})
            self.footprints.choose(footprints)
        else:
            self.footprints.setLayer(footprints)

    def _chosen(self, picker: InputPicker) -> Group:
        layers = map(self._project.mapLayer, picker.other() or ())
        return [layer for layer in (picker.currentLayer(), *layers) if layer is not None]

    def _adapt_by_default(self) -> None:
        declared = JOBS[self._goals[self.goal.currentIndex()].job].options.declared()
        self.adapt.setChecked(any(each.name == "adapt" and each.default for each in declared))

    def _folder_chosen(self, folder: str) -> None:
        choose_results_folder(folder)
        self.refresh()

    def _choices(self) -> Choices:
        goal, before = self._goals[self.goal.currentIndex()], []
        images = [[layer] for layer in self.images] if self.apart.isChecked() else list(filter(None, [self.images]))
        if goal.before:
            images, before = list(filter(None, [self._chosen(self.after)])), self._chosen(self.before)
        bands = {"BANDS": self.bands.text(), "BEFORE_BANDS": self.before_bands.text()}
        view = QgsReferencedRectangle(self._canvas.extent(), self._canvas.mapSettings().destinationCrs())
        return Choices(
            goal,
            images,
            before,
            (self.footprints.other() or self.footprints.currentLayer()) if _takes(goal, "footprints") else None,
            view if self.in_view.isChecked() else None,
            self.metres.value(),
            self.adapt.isChecked(),
            Path(self.folder.filePath()),
            {name: text for name, text in bands.items() if text.strip()},
        )

    def plan(self) -> Plan:
        return plan_runs(self._choices())

    def refresh(self) -> None:
        choices = self._choices()
        # A web layer covers the world. A pair is mapped only where both dates lie.
        bounded = choices.goal.paired and bool(choices.before) and not any(map(is_web, choices.before))
        unbounded = any(is_web(layer) for group in choices.images for layer in group) and not bounded
        self.in_view.setEnabled(not unbounded)
        if unbounded:
            self.in_view.setChecked(True)
        for widget, shown in (
            (self.before, bool(choices.goal.before)),
            (self.after, bool(choices.goal.before)),
            (self.footprints, _takes(choices.goal, "footprints")),
            (self.before_bands, self._asks_bands and bool(choices.before)),
            (self.bands, self._asks_bands),
            (self.metres, any(map(is_web, choices.rasters))),
        ):
            widget.setVisible(shown)
            self._labels[widget].setVisible(shown)
        self.apart.setVisible(self._are_tiles and not choices.goal.before)
        self.adapt.setVisible(_takes(choices.goal, "adapt"))
        plan = self.plan()
        self.summary.setText(plan.summary)
        self.run.setEnabled(bool(plan.runs))
        self.setHidden(not self.images)
