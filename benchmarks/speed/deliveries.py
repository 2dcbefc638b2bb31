"""What it costs to take imagery as 500 tiles, and footprints as a million from a whole region."""

from __future__ import annotations

import argparse
import os
import subprocess  # nosec B404
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyproj
import shapely

from ...engine.raster.ground import apply_affine, reproject
from ...recipes.data import Data
from ...tests.support.deliveries import FOOTPRINT_FILES, save_tiles
from ...tests.support.synthetic import UTM, placed, write_raster
from ...tests.support.town import town_pair

FORMATS = ["open_buildings.csv.gz", "microsoft.csv.gz", "microsoft.geojson.zip", "overture.parquet", "region.gpkg"]
# A child's peak counts that of the process which started it, so a small one stands between.
_MEASURED = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True); "
    "used = resource.getrusage(resource.RUSAGE_CHILDREN); print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)"
)


def cost(*arguments: object) -> np.ndarray:
    """Return the seconds, the processor's seconds and the peak megabytes of one command."""
    command = [sys.executable, "-m", "aftermap.engine.cli", *map(str, arguments), "--overwrite"]
    start = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-c", _MEASURED, *command], env=os.environ)  # nosec B603
    return np.array([time.perf_counter() - start, *map(float, printed.split())])


def print_tiles(data: Data, scratch: Path, side: int) -> None:
    rgb = data.hokkaido_mosaic(25 * side // 512 + 1)[: 20 * side, : 25 * side]
    profile = {"tiled": True, "compress": "deflate", "zlevel": 1}
    whole = write_raster(scratch / "whole.tif", rgb, placed(3), UTM, **profile)
    folder = save_tiles(rgb, placed(3), scratch / "tiles", side, UTM, **profile)
    cost("landslides", folder / "R1C1.tif", "-o", scratch / "out.gpkg")  # Compiles the model, if that is needed.
    one, many = (cost("landslides", each, "-o", scratch / "out.gpkg") for each in (whole, folder))
    print(f"| {rgb.shape[1]:,} x {rgb.shape[0]:,} px | Seconds | CPU seconds | MB |\n|---|---|---|---|")
    for name, figures in (("One file", one), (f"500 tiles of {side} px", many), ("Ratio", many / one)):
        print(f"| {name} | {' | '.join(f'{each:.2f}' for each in figures)} |", flush=True)


def print_footprints(scratch: Path, names: list[str]) -> None:
    town = town_pair(768)
    image = write_raster(scratch / "town.tif", town.after, placed(0.5))
    houses = reproject(apply_affine(shapely.polygons(town.corners), placed(0.5)), pyproj.CRS(UTM), pyproj.CRS(4326))
    x, y = np.random.default_rng(0).uniform((104, 26), (106, 27), (10**6, 2)).round(7).T
    region = np.insert(shapely.box(x, y, x + 1e-4, y + 1e-4), len(x) // 2, houses)
    FOOTPRINT_FILES["region.gpkg"](houses, scratch / "few.gpkg")
    damage = ("damage", image, "-o", scratch / "out.gpkg", "--footprints")
    few = np.minimum(*(cost(*damage, scratch / "few.gpkg") for _ in range(2)))
    print(
        f"\n| A million footprints, {len(houses)} on the image | Added seconds | CPU seconds | MB |\n|---|---|---|---|"
    )
    for name in names:
        FOOTPRINT_FILES[name](region, scratch / name)
        print(f"| {name} | {' | '.join(f'{each:.1f}' for each in cost(*damage, scratch / name) - few)} |", flush=True)
        (scratch / name).unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tables", nargs="+", default=["tiles", "footprints"], choices=["tiles", "footprints"])
    parser.add_argument("--side", type=int, default=256, help="of a tile, in pixels")
    parser.add_argument("--formats", nargs="+", default=FORMATS, choices=list(FOOTPRINT_FILES))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if "tiles" in arguments.tables:
            print_tiles(Data(arguments.data, "val"), Path(scratch), arguments.side)
        if "footprints" in arguments.tables:
            print_footprints(Path(scratch), arguments.formats)


if __name__ == "__main__":
    main()
