"""Work that is kept off the interface's thread."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from qgis.core import (
    QgsApplication,
    QgsProcessingAlgRunnerTask,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProject,
    QgsTask,
)
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QTimer


class BackgroundTask(QgsTask):
    """Runs `work` in the background, then gives its result to `then`, unless it was stopped."""

    def __init__(self, work: Callable[[QgsTask], Any], then: Callable[[Any], None], title: str = "") -> None:
        """Start the task. With no title, it is not listed among QGIS's tasks."""
        flags = QgsTask.Flag.CanCancel | QgsTask.Flag.CancelWithoutPrompt | QgsTask.Flag.Silent
        super().__init__(title, flags if title else flags | QgsTask.Flag.Hidden)
        self._work, self._then, self._wanted = work, then, True
        QgsApplication.taskManager().addTask(self)

    def cancel(self) -> None:
        self._wanted = False  # QGIS ignores a cancel that comes between the work's end and `finished`.
        super().cancel()

    def run(self) -> bool:
        self._result = self._work(self)
        return True

    def finished(self, succeeded: bool) -> None:
        if succeeded and self._wanted:
            self._then(self._result)


def stop_task(task: QgsTask | None) -> None:
    """Cancel a task, and wait until it no longer uses what it was given."""
    if task is not None and not sip.isdeleted(task):
        task.cancel()
        task.waitForFinished()


class NotingFeedback(QgsProcessingFeedback):
    def __init__(self) -> None:
        super().__init__()
        self.errors: list[str] = []
        self.warnings: list[str] = []

    def reportError(self, error: str, fatalError: bool = False) -> None:
        self.errors.append(error)
        super().reportError(error, fatalError)

    def pushWarning(self, warning: str) -> None:
        self.warnings.append(warning)
        super().pushWarning(warning)


class AlgorithmRun:
    """Runs an algorithm as a task, then calls `then` with its results and its error. A cancel gives neither."""

    def __init__(
        self, name: str, parameters: dict[str, Any], project: QgsProject, then: Callable[[dict[str, Any], str], None]
    ) -> None:
        self._context, self.feedback = QgsProcessingContext(), NotingFeedback()
        self._context.setProject(project)
        self._algorithm = QgsApplication.processingRegistry().createAlgorithmById(name)
        self._task = QgsProcessingAlgRunnerTask(self._algorithm, parameters, self._context, self.feedback)
        self._results: dict[str, Any] = {}
        # The task gets to finish its own signal first.
        self._ended = QTimer(singleShot=True, interval=0)
        self._ended.timeout.connect(lambda: self._end(then))
        self._wanted = True
        if self._task.isCanceled():  # It refused its inputs.
            self._ended.start()
        else:
            self._task.executed.connect(self._executed)
            QgsApplication.taskManager().addTask(self._task)

    def _executed(self, succeeded: bool, results: dict[str, Any]) -> None:
        self._results = results
        self._ended.start()

    def _end(self, then: Callable[[dict[str, Any], str], None]) -> None:
        """Close the files that the run opened, which the timer's connection would keep open, and call `then`."""
        self._ended.timeout.disconnect()
        del self._algorithm
        sip.delete(self._context)
        if self._wanted:
            then(self._results, "" if self._results else "".join(self.feedback.errors[:1]))

    def cancel(self) -> None:
        if not sip.isdeleted(self._task):
            self._task.cancel()

    def stop(self) -> None:
        self._wanted = False
        stop_task(self._task)
