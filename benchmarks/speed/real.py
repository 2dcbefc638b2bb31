"""Both default jobs on 4096 px of real imagery, against Deepness's network. Run it with `make real-benchmark`."""

from __future__ import annotations

import argparse
import itertools
import subprocess  # nosec B404
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rasterio

from ...models.runtime.export import prepare_bundled_models
from ...recipes.data import Data
from ...tests.support.synthetic import placed
from ...tests.support.worker_session import WorkerSession
from ..accuracy import print_heading, print_row
from .peers import Baseline
from .timing import in_turns, median_seconds, save_scene

SIDE = 4096


def filled(pictures: Sequence[np.ndarray], side: int = SIDE) -> np.ndarray:
    """Return a square that is covered with the pictures, over and over. Each is cut to the size of the smallest."""
    rows, columns = np.min([picture.shape[:2] for picture in pictures], axis=0)
    cells = itertools.cycle(picture[:rows, :columns] for picture in pictures)
    lines = [np.hstack(list(itertools.islice(cells, side // columns + 1))) for _ in range(side // rows + 1)]
    return np.vstack(lines)[:side, :side]


def save_hills(data: Data, name: str, path: Path, side: int = SIDE) -> str:
    tiles = [tile for tile in data.picture_tiles(name) if min(tile.labels.shape) >= 256]
    return str(save_scene(path, filled([tile.rgb for tile in tiles], side), transform=placed(tiles[0].gsd)))


def save_city(root: Path, date: str, path: Path, side: int = SIDE) -> str:
    with rasterio.open(Data(root, "unseen").earthquake_image("kahramanmaras", date)) as raster:
        return str(save_scene(path, filled([np.moveaxis(raster.read(), 0, -1)], side), transform=placed(0.5)))


@contextmanager
def two_busy_programs() -> Iterator[None]:
    programs = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(2)]  # nosec B603
    try:
        yield
    finally:
        for program in programs:
            program.kill()
            program.wait()


def cases(root: Path, scratch: Path) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Yield each row's name, job and options."""
    for name, split in (("bijie", "val"), ("hokkaido", "val"), ("iburi", "unseen")):
        scene = {"input": save_hills(Data(root, split), name, scratch / f"{name}.tif")}
        yield f"Landslides, {name}", "map_landslides", scene
        yield "The same, `--no-adapt`", "map_landslides", scene | {"adapt": False}
    city = {date: save_city(root, date, scratch / f"{date}.tif") for date in ("pre", "post")}
    yield "Damage, Kahramanmaraş", "assess_damage", city
    yield "The same, with footprints", "assess_damage", city | {"footprints": f"{scratch}/out.gpkg|layername=buildings"}
    yield "The same, after image alone", "assess_damage", {"post": city["post"]}


def print_case(name: str, job: str, options: dict[str, Any], baseline: Baseline, scratch: Path) -> None:
    output = scratch / ("graded.gpkg" if "footprints" in options else "out.gpkg")
    with closing(WorkerSession()) as worker:

        def run() -> int:
            output.unlink(missing_ok=True)
            return worker.run(job, output=str(output), device="cpu", **options)["count"]

        cold, count = median_seconds(run, 1), run()
        ours, theirs = in_turns(partial(median_seconds, run, 1), partial(baseline.seconds, 15))
        with two_busy_programs():
            busy = median_seconds(run, 1)
        peak = f"{worker.peak_memory() / 1e9:.2f} GB"
    times = (f"{seconds:.1f} s" for seconds in (cold, busy, ours, theirs))
    print_row(name, f"{count:,}", *times, f"{theirs / ours:.1f}", peak)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    prepare_bundled_models()
    with tempfile.TemporaryDirectory() as folder:
        scratch, baseline = Path(folder), Baseline(Path(folder))
        print_heading("4096 px", "Polygons", "Cold", "Busy", "Warm", "Baseline", "Speed-up", "Peak memory")
        for case in cases(parser.parse_args().data, scratch):
            print_case(*case, baseline, scratch)


if __name__ == "__main__":
    main()
