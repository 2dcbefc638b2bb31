"""Labelled tiles for training, from a pair and its buildings."""

from __future__ import annotations

import numpy as np
import shapely
from rasterio.features import rasterize

from ...models.damage.tiles import GROUND, NODATA, UNMAPPED, PairTile
from ...models.progress import Progress
from ..grid import Box
from .pair import Pair


def pair_tile(
    pair: Pair, box: Box, buildings: shapely.STRtree, kinds: np.ndarray, complete: bool, progress: Progress
) -> PairTile:
    """`buildings` are in the grid's pixels. Ground between them is known to be ground only if they are `complete`."""
    pixels = pair.read(box, progress)
    nearby = np.sort(buildings.query(box.polygon))
    rows = np.full(box.shape, -1, np.int32)
    if len(nearby):
        shapes = zip(buildings.geometries[nearby], range(len(nearby)))
        rasterize(shapes, out=rows, transform=(1, 0, box.left, 0, 1, box.top))
    background = np.where(pixels.valid, GROUND if complete else UNMAPPED, NODATA)
    both = np.dstack([pixels.before, pixels.after]) * pixels.valid[..., None]
    return PairTile.of(both, background, rows, kinds[nearby])
