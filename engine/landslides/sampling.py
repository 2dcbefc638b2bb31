"""A seeded sample of tiles that stands for whole scenes."""

from __future__ import annotations

import itertools
import random
from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext

import numpy as np
import shapely

from ...core.model_card import AFTER, Tiling
from ...core.progress import Progress
from ...models.landslide.scalar.guard import SURE, Predict
from ...models.landslide.tiles import Label, Tile
from ..raster.stack import RasterStack
from ..tiling.blocks import blocks_in
from ..vector.layers import rasterize_box

# These keep the reading to seconds whatever a scene's size: source pixels for a tile, and tiles tried for one kept.
_READ_BUDGET, _TRIES = 4_000_000, 20
# Calibration's sample, and its search, each cost under a tenth of a large scene's mapping.
_SIDE, _LEAST_TILES, _SEARCHED_SHARE, _MOST_SEARCHED, _ENOUGH_PIXELS = 256, 16, 0.07, 1000, 10_000

Target = tuple[RasterStack, shapely.Geometry | None]  # imagery, and the part of it to sample


def _shuffled_tiles(targets: Sequence[Target], side: int, seed: int, progress: Progress) -> Iterator[Tile | None]:
    """Yield every cell in a random order, or None for one with no data. Labels mark only nodata."""
    cells = [
        (stack, area, block.core) for stack, area in targets for block in blocks_in(stack.grid, Tiling(side), area)
    ]
    random.Random(seed).shuffle(cells)  # nosec B311
    for stack, area, box in cells:
        # Closed after each read, since there may be more rasters than a process may have files open.
        with closing(stack) if len(targets) > 1 else nullcontext():
            pixels = stack.read(box, progress)
        valid = pixels.valid if area is None else pixels.valid & rasterize_box(shapely.STRtree([area]), box)
        labels = np.where(valid, Label.BACKGROUND, Label.NODATA).astype(np.uint8)
        yield Tile(pixels.after * valid[..., None], labels, stack.grid.gsd) if valid.any() else None


def _affordable(targets: Sequence[Target], count: int, side: int) -> int:
    source_pixels = max((side * stack.grid.gsd / stack.scenes[AFTER].gsd) ** 2 for stack, _ in targets)
    return max(8, min(count, int(count * _READ_BUDGET / source_pixels)))


def sample_tiles(targets: Sequence[Target], count: int, side: int, seed: int, progress: Progress) -> list[Tile]:
    """Return up to `count` tiles with data, in a random order."""
    tried = itertools.islice(_shuffled_tiles(targets, side, seed, progress), _TRIES * count)
    return list(itertools.islice(filter(None, tried), _affordable(targets, count, side)))


def ground_around(landslides: np.ndarray, stack: RasterStack, area: shapely.Geometry | None) -> shapely.Geometry:
    """Return the sample's cells that hold any of these polygons, which are in the grid's pixels."""
    cells = np.array([block.core.polygon for block in blocks_in(stack.grid, Tiling(_SIDE), area)])
    around = shapely.union_all(cells[np.unique(shapely.STRtree(cells).query(landslides, "intersects")[1])])
    return around if area is None else around.intersection(area)


def sample_with_landslides(
    targets: Sequence[Target], predict: Predict, seed: int, progress: Progress
) -> tuple[list[Tile], list[np.ndarray]]:
    """Return a small sample and its logits. Where landslides are rare, search on, and add the tiles that hold any."""
    cells = sum((stack.overlap if area is None else area).area for stack, area in targets) / _SIDE**2
    least, most = _affordable(targets, _LEAST_TILES, _SIDE), min(_MOST_SEARCHED, cells * _SEARCHED_SHARE)
    tiles, maps, sure, seen = [], [], 0, 0.0
    for tile in filter(None, _shuffled_tiles(targets, _SIDE, seed, progress)):
        logits, valid = predict(tile.rgb), tile.labels != Label.NODATA
        found = int((logits[valid] > SURE).sum())
        if found or seen < least:
            tiles.append(tile)
            maps.append(logits)
        # A tile on a ragged edge counts for less, down to a floor that bounds the work.
        sure, seen = sure + found, seen + max(valid.sum() / _SIDE**2, 0.25)
        if seen >= least and (sure >= _ENOUGH_PIXELS or seen >= most):
            break
    return tiles, maps
