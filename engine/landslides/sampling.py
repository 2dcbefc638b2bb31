"""A seeded sample of tiles that stands for whole scenes."""

from __future__ import annotations

import random
from collections.abc import Sequence
from contextlib import closing

import numpy as np
import shapely

from ...core.model_card import AFTER, Tiling
from ...core.progress import Progress
from ...models.landslide.tiles import Label, Tile
from ..raster.stack import RasterStack
from ..tiling.blocks import blocks_in
from ..vector.layers import rasterize_box

# These keep the reading to seconds whatever a scene's size: source pixels for a tile, and tiles tried for one kept.
_READ_BUDGET, _TRIES = 4_000_000, 20

Target = tuple[RasterStack, shapely.Geometry | None]  # imagery, and the part of it to sample


def sample_tiles(targets: Sequence[Target], count: int, side: int, seed: int, progress: Progress) -> list[Tile]:
    """Return up to `count` tiles with data, in a random order. Their labels mark only nodata."""
    cells = [
        (stack, area, block.core) for stack, area in targets for block in blocks_in(stack.grid, Tiling(side), area)
    ]
    random.Random(seed).shuffle(cells)  # nosec B311
    source_pixels = max((side * stack.grid.gsd / stack.scenes[AFTER].gsd) ** 2 for stack, _ in targets)
    wanted = max(8, min(count, int(count * _READ_BUDGET / source_pixels)))
    tiles: list[Tile] = []
    for stack, area, box in cells[: _TRIES * count]:
        # Closed after each read, since there may be more rasters than a process may have files open.
        with closing(stack):
            pixels = stack.read(box, progress)
        valid = pixels.valid if area is None else pixels.valid & rasterize_box(shapely.STRtree([area]), box)
        if valid.any():
            labels = np.where(valid, Label.BACKGROUND, Label.NODATA).astype(np.uint8)
            tiles.append(Tile(pixels.after * valid[..., None], labels, stack.grid.gsd))
        progress.advance(len(tiles) / wanted)
        if len(tiles) == wanted:
            break
    return tiles
