"""The panel's runs, one after another as QGIS tasks, so that they share one warm engine."""

from __future__ import annotations

import enum
import itertools
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsApplication,
    QgsProcessingAlgRunnerTask,
    QgsProcessingContext,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingUtils,
    QgsProject,
)
from qgis.PyQt.QtCore import QObject, QTimer, pyqtSignal

from ...core.destinations import LayerPlace, writing
from ...core.errors import AftermapError, InputError
from ...core.jobs import JOBS
from ...core.products import Goal, Product, goals
from ...processing_provider.results.layers import product_of, provenance_of, remember_imagery
from ...processing_provider.translation import tr
from ..background import NotingFeedback, stop_task
from .mosaics import common_name, joined_layers
from .result_files import unused_path
from .time_estimate import learn_pace


class State(enum.Enum):
    WAITING = enum.auto()
    RUNNING = enum.auto()
    DONE = enum.auto()
    FAILED = enum.auto()
    CANCELLED = enum.auto()


@dataclass(eq=False)
class Run:
    goal: Goal
    name: str
    layers: dict[str, str]  # the ids of its inputs, by parameter
    options: dict[str, Any]
    folder: Path
    megapixels: float = 0.0  # left at zero if its time says nothing about the computer's speed
    tiles: dict[str, list[str]] = field(default_factory=dict)  # the ids of those that are joined into one input
    state: State = State.WAITING
    marks: list[tuple[float, float]] = field(default_factory=list)  # when it reached each percentage
    error: str = ""
    warnings: list[str] = field(default_factory=list)
    figures: dict[str, Any] = field(default_factory=dict)
    result_id: str = ""

    @property
    def percent(self) -> float:
        return self.marks[-1][1] if self.marks else 0.0

    @property
    def product(self) -> Product:
        return goals()[self.goal]

    @property
    def before(self) -> str:
        return self.layers.get(self.goal.before.upper(), "")

    @property
    def after(self) -> str:
        return self.layers.get(self.goal.after.upper(), "")


class RunQueue(QObject):
    changed = pyqtSignal(object)

    def __init__(self, project: QgsProject, parent: QObject) -> None:
        super().__init__(parent)
        self._project = project
        self._waiting: list[Run] = []
        self._running: Run | None = None
        self._task: QgsProcessingAlgRunnerTask | None = None
        # Between runs the interface gets a turn, and a task gets to finish its own signal.
        self._soon = QTimer(self, singleShot=True, interval=20)
        self._soon.timeout.connect(self._start_next)

    def add(self, run: Run) -> None:
        self._waiting.append(run)
        self.changed.emit(run)
        self._soon.start()

    def cancel(self, run: Run) -> None:
        if run in self._waiting:
            self._waiting.remove(run)
            run.state = State.CANCELLED
            self.changed.emit(run)
        elif run is self._running and self._task:
            self._task.cancel()

    def stop(self) -> None:
        self._waiting.clear()
        self._running = None
        stop_task(self._task)

    def _start_next(self) -> None:
        if self._running or not self._waiting:
            return
        run = self._running = self._waiting.pop(0)
        self._context, self._feedback = QgsProcessingContext(), NotingFeedback()
        self._context.setProject(self._project)
        self._algorithm = QgsApplication.processingRegistry().createAlgorithmById(f"aftermap:{run.goal.job}")
        try:
            parameters = self._parameters(run)
        except AftermapError as error:
            self._end(run, State.FAILED, [str(error)])
            return
        task = QgsProcessingAlgRunnerTask(self._algorithm, parameters, self._context, self._feedback)
        if task.isCanceled():  # It refused its inputs.
            self._end(run, State.FAILED, self._feedback.errors)
            return
        self._task, self._began, run.state = task, time.monotonic(), State.RUNNING
        task.progressChanged.connect(self._progressed)
        task.executed.connect(self._executed)
        QgsApplication.taskManager().addTask(task)
        self.changed.emit(run)

    def _parameters(self, run: Run) -> dict[str, Any]:
        if not all(map(self._project.mapLayer, itertools.chain(run.layers.values(), *run.tiles.values()))):
            raise InputError(tr("One of its layers has left the project; drop it again."))
        for name, ids in run.tiles.items():
            tiles = [self._project.mapLayer(each) for each in ids]
            mosaic = self._project.addMapLayer(
                joined_layers(tiles, common_name([tile.name() for tile in tiles])), False
            )
            self._project.layerTreeRoot().addLayer(mosaic).setItemVisibilityChecked(False)  # For the review panel.
            run.layers[name] = mosaic.id()
        with writing(run.folder):
            run.folder.mkdir(parents=True, exist_ok=True)
        self._path = unused_path(run.folder, f"{run.name}_{JOBS[run.goal.job].command}", ".gpkg")
        outputs = {}
        for name, layer in (("OUTPUT", run.product.name), ("ANALYSED_AREA", "analysed_area")):
            outputs[name] = QgsProcessingOutputLayerDefinition(str(LayerPlace(self._path, layer)), self._project)
        return {**run.layers, **run.options, **outputs}

    def _progressed(self, percent: float) -> None:
        if self._running:
            self._running.marks.append((time.monotonic(), percent))
            self.changed.emit(self._running)

    def _executed(self, succeeded: bool, results: dict[str, Any]) -> None:
        run, self._task = self._running, None
        if run is None:
            return
        if self._feedback.isCanceled() and not results:
            self._end(run, State.CANCELLED)
        elif not results:
            self._end(run, State.FAILED, self._feedback.errors)
        else:
            learn_pace(run.goal, run.megapixels, time.monotonic() - self._began)
            run.figures, run.warnings = results, self._feedback.warnings + self._feedback.errors
            self._load(run)
            self._end(run, State.DONE)

    def _load(self, run: Run) -> None:
        """Add the run's layers to the project, in a new group at the top. Processing's own loader is private."""
        context, group = self._context, self._project.layerTreeRoot().insertGroup(0, self._path.stem)
        for source, details in sorted(
            context.layersToLoadOnCompletion().items(), key=lambda item: item[1].layerSortKey
        ):
            found = QgsProcessingUtils.mapLayerFromString(source, context, True, details.layerTypeHint)
            layer = context.temporaryLayerStore().takeMapLayer(found)
            layer.setName(f"{details.name}: {run.name}")  # Forms list layers without their groups.
            details.postProcessor().postProcessLayer(layer, context, self._feedback)
            group.insertLayer(0, self._project.addMapLayer(layer, False))
            if product_of(layer):
                run.warnings += provenance_of(layer).warnings
                run.result_id = layer.id()
                remember_imagery(layer, self._project.mapLayer(run.before), self._project.mapLayer(run.after))
        # Their own colour, which QGIS picks at random, would show through the grades and pass for one.
        if footprints := self._project.layerTreeRoot().findLayer(run.layers.get("FOOTPRINTS", "")):
            footprints.setItemVisibilityChecked(False)

    def _end(self, run: Run, state: State, errors: Sequence[str] = ()) -> None:
        run.state, run.error, self._running = state, errors[0] if errors else "", None
        self.changed.emit(run)
        self._soon.start()
