"""Time and memory as a scene grows, on the CPU. Run it with `make scale-benchmark`."""

from __future__ import annotations

import argparse
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pyproj
import shapely

from ...engine.raster.ground import apply_affine
from ...engine.vector.layers import Layer
from ...tests.support.real.xbd_cases import save_footprints
from ...tests.support.scenery import landslide_scene
from ...tests.support.synthetic import UTM, placed
from ...tests.support.town import town_pair
from ...tests.support.worker_session import WorkerSession
from .timing import repeated, save_scene

_TOWN = 1024


def print_row(job: str, size: tuple[int, int], scratch: Path, **options: str) -> None:
    with closing(WorkerSession()) as worker:
        start = time.perf_counter()
        count = worker.run(job, output=str(scratch / f"{job}-{size[0]}.gpkg"), device="cpu", **options)["count"]
        seconds, peak = time.perf_counter() - start, worker.peak_memory() / 1e9
    rate = seconds / (size[0] * size[1] / 1e6)
    print(
        f"| {job} | {size[0]:,} x {size[1]:,} | {count:,} | {seconds:.0f} s | {rate:.2f} s | {peak:.2f} GB |",
        flush=True,
    )


def landslides(scratch: Path) -> None:
    image = save_scene(scratch / "hills.tif", landslide_scene(4096, seed=21)[0])
    for size in ((4096, 4096), (400_000, 1024), (40_000, 40_000)):
        print_row("map_landslides", size, scratch, input=str(repeated(image, *size)))


def damage(scratch: Path) -> None:
    """Measure damage mapping. The large scene has over 200,000 footprints, with some in every block."""
    town = town_pair(_TOWN, seed=21)
    pre, post = (
        save_scene(scratch / f"{date}.tif", np.tile(getattr(town, date), (4, 4, 1)), transform=placed(0.5))
        for date in ("before", "after")
    )
    # Each house as four dwellings, for the density of a city.
    dwellings = np.concatenate([(town.corners + town.corners[:, [corner]]) / 2 for corner in range(4)])
    for size, step in (((4096, 4096), 1), ((400_000, 1024), 8), ((40_000, 40_000), 5)):
        places = np.ndindex(*(length // _TOWN for length in size))
        corners = [dwellings[::step] + np.multiply(place, _TOWN) for place in places]
        houses = Layer(apply_affine(shapely.polygons(np.concatenate(corners)), placed(0.5)), {}, pyproj.CRS(UTM))
        images = {name: str(repeated(image, *size)) for name, image in (("pre", pre), ("post", post))}
        footprints = save_footprints(houses, scratch / f"houses-{size[0]}.gpkg")
        print_row("assess_damage", size, scratch, footprints=footprints, **images)


def main() -> None:
    parts = {part.__name__: part for part in (landslides, damage)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    print("| Job | Pixels mapped | Polygons | Time, cold | A megapixel | Peak memory |\n|---|---|---|---|---|---|")
    for part in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](Path(scratch))


if __name__ == "__main__":
    main()
