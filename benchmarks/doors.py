"""Each mapping job through each interface. It runs in QGIS's Python: use `make doors-benchmark`."""

from __future__ import annotations

import os
import subprocess  # nosec B404
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any, Callable

from qgis.core import QgsApplication, QgsProcessingContext, QgsProcessingFeedback

from .. import classFactory
from ..engine.jobs import JOBS
from ..processing_provider.worker_client import WORKERS

_SCENES = """
import sys, numpy
from pathlib import Path
from aftermap.tools.scenery import landslide_scene
from aftermap.tools.synthetic import placed, write_raster
from aftermap.tools.town import town_pair
for side in (512, 4096):
    town = town_pair(512, seed=31)
    pre, post = (numpy.tile(rgb, (side // 512, side // 512, 1)) for rgb in town[:2])
    for name, rgb, gsd in (("input", landslide_scene(side, 31)[0], 0.8), ("pre", pre, 0.5), ("post", post, 0.5)):
        write_raster(Path(sys.argv[1], f"{name}-{side}.tif"), rgb, placed(gsd), tiled=True, compress="deflate")
"""
_CASES = (
    ("map_landslides", ("input",), (512, 4096)),
    ("assess_damage", ("pre", "post"), (512, 4096)),
    ("detect_damage_ubdd", ("pre", "post"), (512,)),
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


def print_table(folder: Path) -> None:
    engine, plain = os.environ["AFTERMAP_PYTHON"], {"HOME": str(Path.home())}
    in_qgis = {**os.environ, "QGIS_CUSTOM_CONFIG_PATH": str(folder / "profile")}
    _run(engine, "-I", "-c", _SCENES, folder)
    _run("qgis_process", "plugins", "enable", "aftermap", **in_qgis)
    print("| Job | Side | Toolbox, first run | Toolbox or batch row, warm | qgis_process | Command |")
    print("|---|---|---|---|---|---|")
    for job, inputs, sides in _CASES:
        for side in sides:
            images = {name.upper(): str(folder / f"{name}-{side}.tif") for name in inputs}
            outputs = [str(folder / f"{job}-{side}-{run}.gpkg") for run in range(5)]
            if side == sides[0]:  # Converts or fetches the models, which happens once.
                _in_toolbox(job, {**images, "OUTPUT": outputs[4]})
            WORKERS.stop()
            settings = [f"{name}={value}" for name, value in {**images, "OUTPUT": outputs[2]}.items()]
            command = ("-I", "-m", "aftermap.engine.cli", JOBS[job].command, *images.values(), "-o", outputs[3])
            doors = [
                *(partial(_in_toolbox, job, {**images, "OUTPUT": output}) for output in outputs[:2]),
                partial(_run, "qgis_process", "run", f"aftermap:{job}", "--", *settings, **in_qgis),
                partial(_run, engine, *command, **plain),
            ]
            print(f"| {job} | {side} px | {' | '.join(map(_seconds, doors))} |", flush=True)


def main() -> None:
    application = QgsApplication([], False)
    application.initQgis()
    plugin = classFactory(None)
    plugin.initProcessing()
    try:
        with tempfile.TemporaryDirectory() as folder:
            print_table(Path(folder))
    finally:
        plugin.unload()
        application.exitQgis()


if __name__ == "__main__":
    main()
