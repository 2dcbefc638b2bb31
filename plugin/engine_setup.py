"""The desktop's side of the engine's set-up: the offer, the background task and the diagnostics."""

from __future__ import annotations

import html
from collections.abc import Callable
from typing import Any

from qgis.core import (
    Qgis,
    QgsApplication,
    QgsProcessingAlgRunnerTask,
    QgsProcessingContext,
    QgsProcessingFeedback,
)
from qgis.gui import QgsMessageBar
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QObject, Qt
from qgis.PyQt.QtWidgets import (
    QAction,
    QApplication,
    QCheckBox,
    QDialog,
    QDialogButtonBox,
    QFileDialog,
    QLabel,
    QProgressBar,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from ..core.errors import AftermapError
from ..processing_provider import settings
from ..processing_provider.algorithms.base_algorithm import icon_named
from ..processing_provider.install.engine_pins import builds_here, disk_size, download_size, pins_for, size_text
from ..processing_provider.translation import tr
from ..processing_provider.worker.diagnostics import diagnostics
from ..processing_provider.worker.interpreter import SIGNALS, engine_home, existing_interpreter

_NAME = "AftermapEngineSetup"


def ensure_engine(iface: Any, then: Callable[[], None]) -> None:
    """Call `then` at once if there is an engine, and otherwise once the user has set one up."""
    if existing_interpreter():
        then()
    else:
        _setup(iface).offer(then)


def engine_actions(iface: Any) -> list[QAction]:
    """Return the menu's actions. While they exist, a run with no engine opens the offer; deleting them cancels it."""
    set_up = QAction(icon_named("set_up_engine"), tr("Set up the engine…"), iface.mainWindow())
    set_up.setObjectName("aftermapSetUpEngine")
    setup = _setup(iface)
    set_up.triggered.connect(lambda: setup.offer())
    SIGNALS.engine_wanted.connect(set_up.trigger, Qt.ConnectionType.QueuedConnection)
    set_up.destroyed.connect(setup.close)
    copy = QAction(tr("Copy diagnostics"), iface.mainWindow())
    copy.setObjectName("aftermapCopyDiagnostics")
    copy.triggered.connect(lambda: setup.copy_diagnostics())
    return [set_up, copy]


def _setup(iface: Any) -> _SetupController:
    return iface.mainWindow().findChild(
        _SetupController, _NAME, Qt.FindChildOption.FindDirectChildrenOnly
    ) or _SetupController(iface.mainWindow(), iface.messageBar())


class SetupDialog(QDialog):
    """Asks how to set up. `parameters` are then the set-up algorithm's, or None if the user chose a Python."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setObjectName("aftermapSetupDialog")
        self.setWindowTitle(tr("Set up Aftermap's engine"))
        self.setMinimumWidth(520)
        self.parameters: dict[str, str] | None = None
        self.text = QLabel(wordWrap=True, textFormat=Qt.TextFormat.PlainText)
        self.use_card = QCheckBox(tr("Use the NVIDIA card: faster, but a far larger download"), checked=True)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        buttons.rejected.connect(self.reject)
        self.download, self.from_folder, self.existing = (
            buttons.addButton(label, QDialogButtonBox.ButtonRole.ActionRole)
            for label in (tr("Download and set up"), tr("From a folder…"), tr("Use my own Python…"))
        )
        self.download.clicked.connect(lambda: self._finish(BUILD="auto" if self.use_card.isChecked() else "cpu"))
        self.from_folder.clicked.connect(self._choose_folder)
        self.existing.clicked.connect(self._choose_python)
        layout = QVBoxLayout(self)
        for widget in (self.text, self.use_card, buttons):
            layout.addWidget(widget)
        self.download.setDefault(True)
        try:
            self._builds = builds_here()
            self._describe()
        except AftermapError as error:
            self._builds = []
            self.text.setText(str(error))
            self.download.setEnabled(False)
            self.from_folder.setEnabled(False)
        self.use_card.setVisible(len(self._builds) > 1)
        self.use_card.toggled.connect(self._describe)

    def _describe(self) -> None:
        pins = pins_for(self._builds[0 if self.use_card.isChecked() else -1])
        opening = (
            tr("Aftermap already has an engine. A new one takes its place once it works.")
            if existing_interpreter()
            else tr("Aftermap needs its engine, once. After that it works with no network.")
        )
        details = tr(
            "Download: about {size}\nFree space needed: {disk}, in {folder}\n\n"
            "It needs no administrator, and you can go on working meanwhile. "
            "With no network, install from a folder that another computer exported."
        ).format(size=size_text(download_size(pins)), disk=size_text(disk_size(pins)), folder=engine_home())
        self.text.setText(f"{opening}\n\n{details}")

    def _finish(self, **parameters: str) -> None:
        self.parameters = parameters
        self.accept()

    def _choose_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, tr("Folder that the engine was exported to")):
            self._finish(FOLDER=folder)

    def _choose_python(self) -> None:
        # A virtual environment's python is a link, and its target has none of the packages.
        python, _ = QFileDialog.getOpenFileName(
            self,
            tr("Python 3.11 or later, with Aftermap's requirements"),
            options=QFileDialog.Option.DontResolveSymlinks,
        )
        if python:
            settings.PYTHON.write(python)
            self.accept()


class _Feedback(QgsProcessingFeedback):
    failure = ""

    def reportError(self, error: str, fatalError: bool = False) -> None:
        self.failure = self.failure or error


class _SetupController(QObject):
    """Runs one offer or set-up at a time, and then calls everyone who waited for it."""

    def __init__(self, window: QWidget, bar: QgsMessageBar) -> None:
        super().__init__(window)
        self.setObjectName(_NAME)
        self._bar = bar
        self._waiting: list[Callable[[], None]] = []
        self._dialog: SetupDialog | None = None
        self._task: QgsProcessingAlgRunnerTask | None = None
        self._context, self._feedback = QgsProcessingContext(), _Feedback()

    def offer(self, then: Callable[[], None] | None = None) -> None:
        self._waiting += [then] if then else []
        if not self._task and not self._dialog:
            self._dialog = SetupDialog(self.parent())
            self._dialog.finished.connect(self._answered)
            self._dialog.open()

    def _answered(self, accepted: int) -> None:
        dialog, self._dialog = self._dialog, None
        if dialog:
            dialog.deleteLater()
        if not dialog or not accepted:
            self._waiting.clear()
        elif dialog.parameters is None:
            self._call_waiting()
        else:
            self._start(dialog.parameters)

    def _start(self, parameters: dict[str, str]) -> None:
        self._feedback = _Feedback()
        algorithm = QgsApplication.processingRegistry().algorithmById("aftermap:set_up_engine")
        self._task = QgsProcessingAlgRunnerTask(algorithm, parameters, self._context, self._feedback)
        self._task.executed.connect(self._ended)
        progress, cancel = QProgressBar(maximumWidth=240), QPushButton(tr("Cancel"))
        self._task.progressChanged.connect(lambda percent: sip.isdeleted(progress) or progress.setValue(int(percent)))
        cancel.clicked.connect(self._task.cancel)
        self._message = self._show(tr("Setting up the engine…"), Qgis.MessageLevel.Info, progress, cancel)
        QgsApplication.taskManager().addTask(self._task)

    def _ended(self, succeeded: bool, results: dict[str, Any]) -> None:
        self._task = None
        if not sip.isdeleted(self._message):
            self._bar.popWidget(self._message)
        if succeeded and results:
            # The user has just asked for this engine, so an earlier choice must not hide it.
            settings.PYTHON.write("")
            self._call_waiting()
        elif self._feedback.isCanceled():
            self._waiting.clear()
        else:
            self._report_failure()

    def _report_failure(self) -> None:
        again, copy = QPushButton(tr("Try again")), QPushButton(tr("Copy diagnostics"))
        message = self._show(self._feedback.failure, Qgis.MessageLevel.Critical, again, copy)
        # Whoever waited is called only if the user goes on from here, not after a set-up days later.
        waiting, self._waiting = self._waiting, []

        def try_again() -> None:
            self._bar.popWidget(message)
            self._waiting += waiting
            self.offer()

        again.clicked.connect(try_again)
        copy.clicked.connect(lambda: self.copy_diagnostics())

    def _call_waiting(self) -> None:
        waiting, self._waiting = self._waiting, []
        if not existing_interpreter():
            text = tr("The variable {name} names a Python that does not exist; correct it, and start QGIS again.")
            self._show(text.format(name=settings.PYTHON.name), Qgis.MessageLevel.Critical)
            return
        self._bar.pushSuccess("Aftermap", tr("The engine is ready."))
        for then in waiting:
            then()

    def _show(self, text: str, level: Qgis.MessageLevel, *widgets: QWidget) -> QWidget:
        self._message = self._bar.createMessage("Aftermap", html.escape(text, quote=False))
        for widget in widgets:
            self._message.layout().addWidget(widget)
        self._bar.pushWidget(self._message, level, 0)
        return self._message

    def copy_diagnostics(self) -> None:
        QApplication.clipboard().setText(diagnostics(self._feedback.failure))
        self._bar.pushSuccess("Aftermap", tr("The diagnostics are on the clipboard."))

    def close(self) -> None:
        self._waiting.clear()
        if self._dialog:
            self._dialog.reject()
        if self._task:
            self._task.cancel()
            self._task.waitForFinished(10_000)
        self.setObjectName("")
        self.deleteLater()
