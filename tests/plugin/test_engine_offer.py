"""The desktop's side of the set-up: the offer, its progress and the settings."""

import processing
import pytest
from aftermap.plugin.engine_setup import SetupDialog, engine_actions, ensure_engine
from aftermap.processing_provider import settings
from aftermap.processing_provider.worker.interpreter import existing_interpreter
from aftermap.tests.support.engine_mirror import NUMPY, UV, left_in
from aftermap.tests.support.in_qgis.waiting import wait_until
from processing.core.ProcessingConfig import ProcessingConfig
from qgis.core import QgsApplication, QgsProcessingException
from qgis.gui import QgsMessageBar
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QCoreApplication, QEvent, QMetaObject, QTimer
from qgis.PyQt.QtWidgets import QApplication, QLineEdit, QMainWindow, QPushButton


class Desktop:
    def __init__(self):
        self.window, self.bar = QMainWindow(), QgsMessageBar()
        self.mainWindow, self.messageBar = lambda: self.window, lambda: self.bar
        self.actions = engine_actions(self)

    def dialogs(self):
        QCoreApplication.processEvents()
        return [dialog for dialog in self.window.findChildren(SetupDialog) if dialog.isVisible()]

    def press(self, label):
        next(button for button in self.bar.currentItem().findChildren(QPushButton) if button.text() == label).click()


def tasks_ended():
    return not QgsApplication.taskManager().countActiveTasks()


@pytest.fixture
def desktop(mirror):
    desktop = Desktop()
    yield desktop
    for action in desktop.actions:
        sip.delete(action)
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


def test_one_click_sets_up_in_the_background_and_carries_on(desktop, mirror):
    calls = []
    ensure_engine(desktop, lambda: calls.append("declined"))
    desktop.dialogs()[0].reject()
    for name in ("first", "second"):
        ensure_engine(desktop, lambda name=name: calls.append(name))
    (dialog,) = desktop.dialogs()
    assert "Download: about" in dialog.text.text() and not mirror.requests
    mirror.reset({NUMPY: 503})
    dialog.download.click()
    wait_until(lambda: "503" in desktop.bar.currentItem().text())
    desktop.press("Copy diagnostics")
    assert "status 503" in QApplication.clipboard().text()
    desktop.bar.popWidget()
    mirror.reset()
    desktop.press("Try again")
    desktop.dialogs()[0].download.click()
    assert calls == []
    wait_until(lambda: calls)
    ensure_engine(desktop, lambda: calls.append("at once"))
    assert calls == ["first", "second", "at once"]
    desktop.actions[1].trigger()
    assert "numpy-1, platformdirs-1, torch-1+cpu" in QApplication.clipboard().text()


@pytest.mark.parametrize("way", ["button", "unload"])
def test_the_desktop_cancels(desktop, mirror, home, way):
    mirror.reset({NUMPY: "stall"})
    ensure_engine(desktop, lambda: pytest.fail("there is no engine"))
    desktop.dialogs()[0].download.click()
    wait_until(lambda: any(NUMPY in request for request in mirror.requests))
    if way == "button":
        desktop.press("Cancel")
    else:
        sip.delete(desktop.actions.pop(0))
    wait_until(lambda: tasks_ended() and not desktop.bar.items())
    assert left_in(home) == []


def test_a_toolbox_run_with_no_engine_opens_the_offer(desktop, scenes):
    with pytest.raises(QgsProcessingException, match="aftermap:set_up_engine"):
        processing.run("aftermap:map_landslides", {"INPUT": str(scenes / "hills.tif"), "OUTPUT": "TEMPORARY_OUTPUT"})
    assert len(desktop.dialogs()) == 1


def test_the_settings_are_among_the_provider_options(home, monkeypatch):
    assert {each.name for each in ProcessingConfig.getSettings()["Aftermap"]} == {s.name for s in settings.labels()}
    try:
        ProcessingConfig.setSettingValue("AFTERMAP_PYTHON", str(UV))
        assert existing_interpreter() == UV
    finally:
        ProcessingConfig.setSettingValue("AFTERMAP_PYTHON", "")


def press_ok_in_the_options():
    """QGIS then saves each provider's settings as Processing remembers them."""
    for setting in ProcessingConfig.getSettings()["Aftermap"]:
        setting.save()


def test_the_choice_of_engine_outlasts_a_visit_to_the_options(desktop, home):
    def choose():
        chooser = QApplication.activeModalWidget()
        chooser.findChild(QLineEdit, "fileNameEdit").setText(str(UV))
        QMetaObject.invokeMethod(chooser, "accept")

    desktop.actions[0].trigger()
    (dialog,) = desktop.dialogs()
    QTimer.singleShot(0, choose)
    dialog.existing.click()
    press_ok_in_the_options()
    assert existing_interpreter() == UV

    desktop.actions[0].trigger()
    desktop.dialogs()[0].download.click()
    wait_until(lambda: existing_interpreter() != UV)
    press_ok_in_the_options()
    assert home in existing_interpreter().parents
