"""Inside the QGIS desktop: a mouse, a keyboard and some patience, for scripts written as generators."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Generator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyplugin_installer
from qgis.core import Qgis, QgsApplication, QgsProject
from qgis.PyQt.QtCore import QMimeData, QPoint, QPointF, Qt, QTimer, QUrl
from qgis.PyQt.QtGui import QDragEnterEvent, QDropEvent
from qgis.PyQt.QtWidgets import QAction, QApplication, QWidget
from qgis.utils import iface, plugins

Steps = Generator[None, None, Any]


def perform(script: Callable[[dict[str, str], dict[str, Any]], Steps], given: dict[str, str]) -> None:
    """Run a script, with QGIS's event loop at each `yield`. Any exception, or error shown or logged, fails it."""
    noted: dict[str, Any] = {}
    steps = script(given, noted)

    def fail(reason: str) -> None:
        picture(Path(given.get("pictures", given["home"])) / "failure.png")
        Path(given["outcome"]).write_text(json.dumps({"failure": reason}), encoding="utf-8")
        os._exit(1)

    def watch(message: str, tag: str, level: Qgis.MessageLevel) -> None:
        if level == Qgis.MessageLevel.Critical:
            fail(f"{tag}: {message}")

    def advance() -> None:
        try:
            next(steps)
        except StopIteration:
            Path(given["outcome"]).write_text(json.dumps(noted), encoding="utf-8")
            QgsProject.instance().clear()
            QTimer.singleShot(200, iface.actionExit().trigger)
        else:
            QTimer.singleShot(20, advance)

    sys.excepthook = lambda *error: fail("".join(traceback.format_exception(*error)))
    QgsApplication.messageLog().messageReceived.connect(watch)
    iface.mainWindow().setGeometry(QApplication.primaryScreen().geometry())
    QTimer.singleShot(1000, advance)


def expect(condition: object, what: str) -> None:
    if not condition:
        raise AssertionError(f"Expected: {what}")


def until(condition: Callable[[], Any], what: str, seconds: float = 30) -> Steps:
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        expect(time.monotonic() < deadline, f"{what}, within {seconds} s")
        yield
    return value


def pause(seconds: float = 0.5) -> Steps:
    end = time.monotonic() + seconds
    yield from until(lambda: time.monotonic() > end and not iface.mapCanvas().isDrawing(), "a drawn map")


def xdotool(*words: object) -> Steps:
    process = subprocess.Popen(["xdotool", *map(str, words)])
    yield from until(lambda: process.poll() is not None, "xdotool's end")
    yield from pause(0.2)


def _move_to(widget: QWidget, point: QPoint | None = None) -> tuple[object, ...]:
    place = widget.mapToGlobal(point or widget.rect().center())
    return "mousemove", place.x(), place.y(), "sleep", 0.2


def click(widget: QWidget, point: QPoint | None = None, button: int = 1) -> Steps:
    yield from pause(0.2)
    expect(widget.isVisible() and widget.isEnabled(), f"{widget} to be there to click")
    yield from xdotool(*_move_to(widget, point), "click", button)


def drag(source: QWidget, start: QPoint, target: QWidget) -> Steps:
    way = [_move_to(source, start + QPoint(step, 0)) for step in (15, 40)]
    way += [_move_to(target, target.rect().center() + QPoint(step, 0)) for step in (10, 0)]
    yield from xdotool(*_move_to(source, start), "mousedown", 1, *(word for move in way for word in move), "mouseup", 1)


def press(key: str) -> Steps:
    """Press a key in the focused window. Xvfb has no window manager to hand out the keyboard."""
    yield from xdotool("windowfocus", int(iface.mainWindow().winId()), "sleep", 0.3, "key", key)


def drop_files(target: QWidget, *paths: Path) -> None:
    """Drop files on a widget, as a file manager does."""
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
    how = (Qt.DropAction.CopyAction, data, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier)
    QApplication.sendEvent(target, QDragEnterEvent(QPoint(5, 5), *how))
    QApplication.sendEvent(target, QDropEvent(QPointF(5, 5), *how))


def picture(path: Path) -> None:
    QApplication.primaryScreen().grabWindow(0).save(str(path))


def named(kind: type, name: str) -> Any:
    return iface.mainWindow().findChild(kind, name)


def shown(kind: type[QWidget]) -> Any:
    return next((each for each in QApplication.topLevelWidgets() if isinstance(each, kind) and each.isVisible()), None)


def install(zip_file: str) -> Steps:
    expect("aftermap" not in plugins, "a clean profile")
    pyplugin_installer.instance().installFromZipFile(zip_file)
    yield from until(lambda: named(QAction, "aftermapMap"), "the plugin's menu", 20)


def child_processes() -> list[str]:
    commands = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # It has just ended.
            if f"\nPPid:\t{os.getpid()}\n" in (process / "status").read_text(errors="replace"):
                commands.append((process / "cmdline").read_text(errors="replace"))
    return commands
