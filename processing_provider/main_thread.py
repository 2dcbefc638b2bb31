"""A way back to the main thread, for the little that Qt allows nowhere else."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

from qgis.core import QgsFeedback
from qgis.PyQt.QtCore import QObject, pyqtSignal, pyqtSlot

from ..core.errors import Cancelled


class MainThread(QObject):
    """Create it on the main thread, and call it from any."""

    _asked = pyqtSignal(object, object)

    def __init__(self) -> None:
        super().__init__()
        self._asked.connect(self._answer)

    def call(self, function: Callable[[], Any], feedback: QgsFeedback) -> Any:
        """Return `function()`, run on the main thread. A cancel ends the wait: a closing QGIS answers nothing."""
        answer: Future[Any] = Future()
        self._asked.emit(function, answer)
        while not wait([answer], timeout=0.05).done:
            if feedback.isCanceled() and answer.cancel():
                raise Cancelled
        return answer.result()

    @pyqtSlot(object, object)
    def _answer(self, function: Callable[[], Any], answer: Future[Any]) -> None:
        if answer.set_running_or_notify_cancel():
            try:
                answer.set_result(function())
            except Exception as error:  # Raised again in the caller's thread.
                answer.set_exception(error)
