"""Both default jobs on 4096 px of real imagery, against Deepness's network. Run it with `make real-benchmark`."""

from __future__ import annotations

import argparse
import itertools
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rasterio

from ...models.landslide.tiles import Tile
from ...recipes.data import Data
from ...tests.support.synthetic import placed
from ...tests.support.worker_session import WorkerSession
from ..accuracy import print_heading, print_row
from .peers import Baseline
from .timing import in_turns, median_seconds, save_scene

SIDE = 4096


def filled(pictures: Sequence[np.ndarray]) -> np.ndarray:
    """Return a square that is covered with the pictures, over and over. Each is cut to the size of the smallest."""
    rows, columns = np.min([picture.shape[:2] for picture in pictures], axis=0)
    cells = itertools.cycle(picture[:rows, :columns] for picture in pictures)
    lines = [np.hstack(list(itertools.islice(cells, SIDE // columns + 1))) for _ in range(SIDE // rows + 1)]
    return np.vstack(lines)[:SIDE, :SIDE]


def cases(root: Path, scratch: Path) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Yield each row's name, job and options."""

    def saved(name: str, tiles: Sequence[Tile]) -> dict[str, str]:
        rgb = filled([tile.rgb for tile in tiles if min(tile.labels.shape) >= 256])
        return {"input": str(save_scene(scratch / f"{name}.tif", rgb, transform=placed(tiles[0].gsd)))}

    for name, split in (("bijie", "val"), ("hokkaido", "val"), ("iburi", "unseen")):
        scene = saved(name, Data(root, split).picture_tiles(name))
        yield f"Landslides, {name}", "map_landslides", scene
        yield "The same, `--no-adapt`", "map_landslides", scene | {"adapt": False}
    city = {}
    for date in ("pre", "post"):
        with rasterio.open(Data(root, "unseen").earthquake_image("kahramanmaras", date)) as raster:
            rgb = filled([np.moveaxis(raster.read(), 0, -1)])
        city[date] = str(save_scene(scratch / f"{date}.tif", rgb, transform=placed(0.5)))
    yield "Damage, Kahramanmaraş", "assess_damage", city
    yield "The same, with footprints", "assess_damage", city | {"footprints": f"{scratch}/out.gpkg|layername=buildings"}
    yield "The same, after image alone", "assess_damage", {"post": city["post"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    with tempfile.TemporaryDirectory() as folder:
        scratch, baseline = Path(folder), Baseline(Path(folder))
        print_heading("4096 px", "Polygons", "Time", "Baseline", "Speed-up", "Peak memory")
        for name, job, options in cases(parser.parse_args().data, scratch):
            output = scratch / ("graded.gpkg" if "footprints" in options else "out.gpkg")
            with closing(WorkerSession()) as worker:
                run = partial(worker.run, job, output=str(output), overwrite=True, device="cpu", **options)
                count = run()["count"]
                ours, theirs = in_turns(partial(median_seconds, run, 1), partial(baseline.seconds, 15))
                peak = f"{worker.peak_memory() / 1e9:.2f} GB"
            print_row(name, f"{count:,}", f"{ours:.1f} s", f"{theirs:.1f} s", f"{theirs / ours:.1f}", peak)


if __name__ == "__main__":
    main()
