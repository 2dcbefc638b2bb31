"""What the plugin adds to QGIS's start, and the longest freeze of the real desktop during a run."""

from __future__ import annotations

import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from affine import Affine

from ...tests.desktop.session import desktop_arguments, run_desktop
from ...tests.support.scenery import landslide_scene
from ...tests.support.synthetic import placed, write_raster
from ...tests.support.town import town_pair

MOST_START_MS, MOST_FREEZE_MS = 100, 200
_STEPS = "benchmarks.speed.desktop_steps"


def write_imagery(folder: Path) -> None:
    folder.mkdir()
    hills, town = landslide_scene(1024, seed=3)[0], town_pair(768, seed=1)
    write_raster(folder / "hills.tif", np.tile(hills, (4, 4, 1)), tiled=True)
    for index in range(5):
        write_raster(folder / f"tile_{index}.tif", hills, placed(0.8) @ Affine.translation(1024 * index, 0))
    for name, rgb in (("before", town.before), ("after", town.after)):
        write_raster(folder / f"{name}.tif", np.tile(rgb, (4, 4, 1)), placed(0.5), tiled=True)


def main() -> int:
    arguments = desktop_arguments(__doc__).parse_args()
    with tempfile.TemporaryDirectory(prefix="home-") as folder:
        home = Path(folder)
        write_imagery(home / "imagery")
        run_desktop(arguments.qgis, home, f"{_STEPS}:prepare", zip=arguments.zip.absolute(), engine=sys.executable)
        starts = [run_desktop(arguments.qgis, home, f"{_STEPS}:start") for _ in range(5)]
        runs = run_desktop(arguments.qgis, home, f"{_STEPS}:freezes")
    start, working = (1000 * statistics.median(each[clock] for each in starts) for clock in ("seconds", "busy"))
    print(f"Added to QGIS's start: {start:.0f} ms, with {working:.0f} ms of processor time (medians of 5)\n")
    print("| Run | Took | Longest freeze | Most processor time in one |\n|---|---|---|---|")
    for name, (took, freeze, busy) in runs.items():
        print(f"| {name} | {took:.1f} s | {1000 * freeze:.0f} ms | {1000 * busy:.0f} ms |")
    met = start < MOST_START_MS and all(1000 * freeze <= MOST_FREEZE_MS for _, freeze, _ in runs.values())
    print(
        f"\nUnder {MOST_START_MS} ms at the start, and no freeze over {MOST_FREEZE_MS} ms: {'met' if met else 'MISSED'}"
    )
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
