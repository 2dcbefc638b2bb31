"""Click to outline, with a simulated mapper who clicks in the middle of the largest error.

A landslide's view is its whole tile, or 1,024 pixels square of a larger scene: it is not fitted to the landslide.
"""

from __future__ import annotations

import argparse
import json
import random
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import pyproj
import rasterio
import rasterio.features
import shapely

from ..core.jobs.outline import OutlineOptions
from ..core.progress import Progress
from ..engine.dispatch import apply_settings, engine_function
from ..engine.raster.ground import reproject
from ..models.landslide.tiles import Label, Tile
from ..recipes.data import Data

SETS = {"unseen": ("iburi", "planet", "gvlm", "jinsha"), "train": ("bijie", "hokkaido", "planet", "sichuan")}
_CLICKS, _LEAST_PIXELS, _VIEW, _BUILDING_VIEW = 3, 64, 1024, 256
Case = tuple[np.ndarray, np.ndarray]  # the view's pixels, and the feature's mask


def landslides(tiles: list[Tile], count: int) -> Iterator[Case]:
    """Draw landslides at random: patches of the reference with at least 64 pixels."""
    found = []
    for index, tile in enumerate(tiles):
        sizes = np.bincount(_patches(tile).ravel())
        found += [(index, patch) for patch in range(1, len(sizes)) if sizes[patch] >= _LEAST_PIXELS]
    for index, patch in sorted(random.Random(0).sample(found, min(count, len(found)))):
        yield _view_of(tiles[index].rgb, _patches(tiles[index]) == patch)


def _patches(tile: Tile) -> np.ndarray:
    return cv2.connectedComponents((tile.labels == Label.LANDSLIDE).view(np.uint8))[1]


def buildings(data: Data, count: int) -> Iterator[Case]:
    """Draw one building from each of some xBD tiles, on the image from before, where its outline was drawn."""
    rng = random.Random(0)
    for pair in rng.sample([pair for pair in data.xbd_pairs() if len(pair.buildings.geometries)], count):
        with rasterio.open(pair.pre) as image:
            shape = rng.choice(reproject(pair.buildings.geometries, pair.buildings.crs, pyproj.CRS(image.crs)))
            mask = rasterio.features.geometry_mask([shape], image.shape, image.transform, invert=True)
            if mask.sum() >= _LEAST_PIXELS:
                yield _view_of(np.moveaxis(image.read((1, 2, 3)), 0, -1), mask, _BUILDING_VIEW)


def _view_of(rgb: np.ndarray, mask: np.ndarray, least: int = _VIEW) -> Case:
    """Return the view around a feature of a large scene, widened only if the feature does not fit."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    side = max(least, round(1.2 * max(width, height)))
    starts = (top + (height - side) // 2, left + (width - side) // 2)
    view = tuple(slice(at := max(0, min(start, end - side)), at + side) for start, end in zip(starts, mask.shape))
    return rgb[view], mask[view]


def next_click(truth: np.ndarray, drawn: np.ndarray) -> tuple[float, float, bool]:
    depths = [
        cv2.distanceTransform(np.pad(error, 1).view(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
        for error in (drawn & ~truth, truth & ~drawn)
    ]
    inside, row, column = np.unravel_index(np.argmax(depths), (2, *truth.shape))
    return column + 0.5, row + 0.5, bool(inside)


def click_through(case: Case, view: Path, squared: bool) -> tuple[list[float], list[float], float]:
    """Return the IoU after each click, each click's seconds, and the seconds that encoding the view took."""

    def ask() -> tuple[str, float]:
        began = time.perf_counter()
        options = OutlineOptions(view=str(view), clicks=json.dumps(clicks), squared=squared)
        return engine_function("outlining:outline_clicks")(options, Progress())["outline"], time.perf_counter() - began

    rgb, truth = case
    cv2.imwrite(str(view), rgb[..., ::-1])
    clicks: list[tuple[float, float, bool]] = []
    drawn, ious, seconds, encoding = np.zeros_like(truth), [], [], ask()[1]
    for _ in range(_CLICKS):
        clicks.append(next_click(truth, drawn))
        text, taken = ask()
        shapes = [] if (shape := shapely.from_wkt(text)).is_empty else [shape]
        drawn = rasterio.features.rasterize(shapes, truth.shape, dtype="uint8") > 0
        ious.append((drawn & truth).sum() / (drawn | truth).sum())
        seconds.append(taken)
    return ious, seconds, encoding


def print_row(name: str, runs: list[tuple[list[float], list[float], float]]) -> None:
    ious, seconds, encoding = map(np.array, zip(*runs))
    figures = (*np.median(ious, axis=0), *np.percentile(seconds, (50, 95)), np.median(encoding))
    print(f"| {name} | {len(runs)} | " + " | ".join(f"{each:.2f}" for each in figures) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", choices=SETS, default="unseen")
    parser.add_argument("--count", type=int, default=15, help="features from each set")
    arguments = parser.parse_args()
    apply_settings()
    data, count, pooled = Data(arguments.data, arguments.split), arguments.count, []
    print("| Set | Features | Median IoU, 1 click | 2 | 3 | Seconds a click, median | 95th percentile | Encoding |")
    with tempfile.TemporaryDirectory() as scratch:
        for name in SETS[arguments.split]:
            cases = landslides(data.jinsha_tiles() if name == "jinsha" else data.picture_tiles(name), count)
            runs = [click_through(case, Path(scratch, f"{name}{at}.png"), False) for at, case in enumerate(cases)]
            print_row(name, runs)
            pooled += runs
        print_row("All landslides", pooled)
        houses = buildings(Data(arguments.data, "train" if arguments.split == "train" else "val"), count)
        runs = [click_through(case, Path(scratch, f"{at}.png"), True) for at, case in enumerate(houses)]
        print_row("xBD buildings", runs)


if __name__ == "__main__":
    main()
