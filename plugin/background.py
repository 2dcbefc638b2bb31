"""Short pieces of reading, kept off the interface's thread."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from qgis.core import QgsApplication, QgsTask
from qgis.PyQt import sip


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
