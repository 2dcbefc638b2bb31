"""Inside the QGIS desktop: how long its event loop stands still while Aftermap works."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from qgis.core import QgsProject, QgsSettings
from qgis.gui import QgsProcessingAlgorithmDialogBase
from qgis.PyQt.QtCore import Qt, QTimer
from qgis.utils import loadPlugin, plugins, startPlugin

from ...tests.desktop.hands import Steps, drop_files, expect, install, pause, shown, until


def prepare(given: dict[str, str], noted: dict[str, Any]) -> Steps:
    yield from install(given["zip"])
    QgsSettings().setValue("Processing/Configuration/AFTERMAP_PYTHON", given["engine"])
    QgsSettings().setValue("PythonPlugins/aftermap", False)


def _load() -> None:
    expect("aftermap" not in sys.modules, "a QGIS that has not loaded the plugin")
    expect(loadPlugin("aftermap") and startPlugin("aftermap"), "the plugin to start")


def start(given: dict[str, str], noted: dict[str, Any]) -> Steps:
    """Time the plugin's start, after Processing's: QGIS's profiler bills that to the first plugin that imports it."""
    yield from pause(1)
    began, busy = time.perf_counter(), time.thread_time()
    _load()
    noted.update(seconds=time.perf_counter() - began, busy=time.thread_time() - busy)


def _longest_freeze(begin: Callable[[], object], ended: Callable[[], object]) -> Steps:
    """Return the longest gap between two ticks, and the processor time that the interface's thread spent in one."""
    ticks = [(time.perf_counter(), time.thread_time())]
    timer = QTimer(interval=5, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(lambda: ticks.append((time.perf_counter(), time.thread_time())))
    timer.start()
    begin()
    yield from until(ended, "the run's end", 600)
    yield from pause()
    timer.stop()
    longest = [max(later - earlier for earlier, later in zip(clock, clock[1:])) for clock in zip(*ticks)]
    return [ticks[-1][0] - ticks[0][0], *longest]


def freezes(given: dict[str, str], noted: dict[str, Any]) -> Steps:
    _load()
    imagery, panel = Path(given["home"]) / "imagery", plugins["aftermap"].desktop.show_drop_panel()
    for name, files in (
        ("Landslides, 4096 px, cold engine", ["hills.tif"]),
        ("Landslides, a queue of 5 tiles", [f"tile_{index}.tif" for index in range(5)]),
        ("Damage, a pair of 3072 px", ["before.tif", "after.tif"]),
    ):
        QgsProject.instance().removeAllMapLayers()
        drop_files(panel, *(imagery / file for file in files))
        yield from until(panel.form.isVisible, "the dropped imagery's form")
        yield from pause(1)
        noted[name] = yield from _longest_freeze(panel.form.run.click, lambda: all(run.result_id for run in panel.rows))
    ((run, row),) = panel.rows.items()
    row.report.click()
    form = yield from until(lambda: shown(QgsProcessingAlgorithmDialogBase), "the report's form")
    yield from pause(1)
    name = f"Situation report, {run.figures['COUNT']:,} buildings"
    noted[name] = yield from _longest_freeze(form.runButton().click, form.results)
    form.close()
