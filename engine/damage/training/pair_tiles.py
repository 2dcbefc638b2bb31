"""Labelled tiles for training, from a pair and its buildings."""

from __future__ import annotations

import numpy as np
import shapely
from rasterio.features import rasterize

from ....core.progress import Progress
from ....models.damage.tiles import Kind, PairTile
from ...raster.grid import Box
from ...vector.layers import rasterize_box
from ..pair import Pair


def pair_tile(
    pair: Pair, box: Box, buildings: shapely.STRtree, kinds: np.ndarray, mapped: shapely.Geometry, progress: Progress
) -> PairTile:
    """Read and label a box. Only in the `mapped` area is the ground between the buildings known to be free of them."""
    pixels = pair.read(box, progress)
    nearby = np.sort(buildings.query(box.polygon))
    rows = np.full(box.shape, -1, np.int32)
    if len(nearby):
        shapes = zip(buildings.geometries[nearby], range(len(nearby)))
        rasterize(shapes, out=rows, transform=(1, 0, box.left, 0, 1, box.top))
    background = np.where(
        pixels.valid, np.where(rasterize_box(shapely.STRtree([mapped]), box), Kind.GROUND, Kind.UNMAPPED), Kind.NODATA
    )
    both = pixels.bands(pair.scenes) * pixels.valid[..., None]
    return PairTile.of(both, background, rows, kinds[nearby])
