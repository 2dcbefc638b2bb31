"""Each algorithm through each interface. It runs in QGIS's Python: use `make interfaces-benchmark`."""

from __future__ import annotations

import itertools
import os
import subprocess  # nosec B404
import sys
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Callable

from qgis.core import QgsApplication, QgsProcessingContext, QgsProcessingFeedback

from ... import classFactory
from ...core.jobs import JOBS
from ...core.options import Job
from ...processing_provider.worker.client import WORKERS

_MAPPING = {"PRE": "{folder}/pre-{side}.tif", "POST": "{folder}/post-{side}.tif"}
_HILLS, _SCARS = "{folder}/hills-{side}.tif", "{folder}/scars-{side}.gpkg"
_REAL, _RESULT = "{folder}/hokkaido-{side}.tif", "{folder}/map_landslides-{side}-0.gpkg|layername=landslides"
# An algorithm, the sides of its scenes, its parameters, and its output's name and ending.
_CASES: tuple[tuple[str, tuple[int, ...], dict[str, str], str, str], ...] = (
    ("map_landslides", (512, 4096), {"INPUT": _REAL}, "OUTPUT", ".gpkg"),
    ("assess_damage", (512, 4096), _MAPPING, "OUTPUT", ".gpkg"),
    ("detect_damage_ubdd", (512, 1024), _MAPPING, "OUTPUT", ".gpkg"),
    ("merge_results", (4096,), {"INPUTS": _RESULT}, "OUTPUT", ".gpkg"),
    ("summarise_result", (4096,), {"INPUT": _RESULT}, "OUTPUT", ".gpkg"),
    ("export_result", (4096,), {"INPUT": _RESULT}, "OUTPUT", ".html"),
    ("evaluate", (4096,), {"RESULT": _SCARS, "REFERENCE": _SCARS}, "REPORT", ".html"),
    ("situation_report", (4096,), {"INPUT": _RESULT}, "OUTPUT", ".pdf"),
    ("adapt_landslide_model", (4096,), {"INPUT": _REAL}, "OUTPUT", ""),
    (
        "train_landslide_model",
        (1024,),
        {"IMAGES": _HILLS, "LANDSLIDES": _SCARS, "AREA": "{folder}/area-{side}.gpkg", "STEPS": "10"},
        "OUTPUT",
        "",
    ),
    ("train_damage_model", (512,), _MAPPING | {"STEPS": "4"}, "OUTPUT", ""),
)


def _seconds(action: Callable[[], object]) -> str:
    start = time.perf_counter()
    action()
    return f"{time.perf_counter() - start:.2f} s"


def _run(*command: object, **environment: str) -> None:
    subprocess.run(list(map(str, command)), check=True, capture_output=True, env=environment)  # nosec B603


def _in_toolbox(job: str, parameters: dict[str, Any]) -> None:
    algorithm = QgsApplication.processingRegistry().createAlgorithmById(f"aftermap:{job}")
    algorithm.run(parameters, QgsProcessingContext(), QgsProcessingFeedback(), catchExceptions=False)


def _arguments(job: Job, parameters: dict[str, str]) -> list[str]:
    given = [(option, parameters.get(option.name.upper())) for option in job.options.declared()]
    words = [[value] if option.positional else [option.flag, value] for option, value in given if value]
    return [job.command, *itertools.chain(*words)]


def print_table(data: str, folder: Path, wanted: Sequence[str]) -> None:
    engine = os.environ["AFTERMAP_PYTHON"]
    plain = {name: value for name, value in os.environ.items() if name == "HOME" or name.startswith("HF_")}
    in_qgis = {**os.environ, "QGIS_CUSTOM_CONFIG_PATH": str(folder / "profile")}
    _run(engine, "-I", "-m", "aftermap.benchmarks.speed.interface_scenes", data, folder, **plain)
    _run("qgis_process", "plugins", "enable", "aftermap", **in_qgis)
    print("| Algorithm | Side | Toolbox, first run | Toolbox or batch row, warm | qgis_process | Command |")
    print("|---|---|---|---|---|---|")
    for job, sides, inputs, output, ending in _CASES:
        for side in sides if job in wanted else ():
            given = {name: value.format(folder=folder, side=side) for name, value in inputs.items()}
            runs = [given | {output: f"{folder}/{job}-{side}-{run}{ending}"} for run in range(5)]
            if side == 512 and ending:  # Converts or fetches the models, which happens once.
                _in_toolbox(job, runs[4])
            WORKERS.stop()
            settings = [f"{name}={value}" for name, value in runs[2].items()]
            interfaces: list[Callable[[], None]] = [partial(_in_toolbox, job, run) for run in runs[:2]]
            interfaces.append(partial(_run, "qgis_process", "run", f"aftermap:{job}", "--", *settings, **in_qgis))
            if job in JOBS:
                command = ("-I", "-m", "aftermap.engine.cli", *_arguments(JOBS[job], runs[3]))
                interfaces.append(partial(_run, engine, *command, **plain))
            print(f"| {job} | {side} px | {' | '.join(map(_seconds, interfaces))} |", flush=True)


def main() -> None:
    application = QgsApplication([], True)
    application.initQgis()
    plugin = classFactory(None)
    plugin.initProcessing()
    try:
        with tempfile.TemporaryDirectory() as folder:
            print_table(sys.argv[1], Path(folder), sys.argv[2:] or [case[0] for case in _CASES])
    finally:
        plugin.unload()
        application.exitQgis()


if __name__ == "__main__":
    main()
