"""Thick cloud and smoke over a whole scene, found once and for any box of it."""

from __future__ import annotations

import functools
import itertools
import threading
from collections.abc import Callable

import numpy as np

from ....core.progress import Progress
from ..grid import Box, Grid
from .cloud_network import cloud_logits, find_cloud

# Cloud is sought in cells of this many metres, or in the raster's pixels if those are larger.
CELL = 2.0
_TILE, _MARGIN = 512, 96  # in cells
# A tile is searched with its surroundings only if the network suspects cloud in it alone.
_SUSPECT_LOGIT = 0.5

Picture = tuple[np.ndarray, np.ndarray]


class CloudMask:
    """Worked out in tiles that are fixed to the raster, so that a pixel's answer does not depend on who asks."""

    def __init__(self, cells: Grid, read: Callable[[Grid, Box, Progress], Picture]) -> None:
        self._cells, self._read = cells, read
        self._progress = threading.local()
        self._mask = functools.lru_cache(maxsize=256)(self._search_tile)

    def over(self, grid: Grid, box: Box, progress: Progress) -> np.ndarray | None:
        """Return the cloud mask of a box inside any grid of the scene, or None if it is clear."""
        self._progress.current = progress
        columns = ((np.arange(box.left, box.right) + 0.5) * self._cells.width / grid.width).astype(int)
        rows = ((np.arange(box.top, box.bottom) + 0.5) * self._cells.height / grid.height).astype(int)
        wanted = Box(int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1)
        cloud = np.zeros(wanted.shape, bool)
        for tile in self._tiles(wanted):
            if (mask := self._mask(tile)) is not None:
                common = tile.clipped(wanted)
                cloud[common.within(wanted)] = mask[common.within(tile)]
        return cloud[rows - wanted.top][:, columns - wanted.left] if cloud.any() else None

    def _tiles(self, box: Box) -> list[Box]:
        tops = range(box.top - box.top % _TILE, box.bottom, _TILE)
        lefts = range(box.left - box.left % _TILE, box.right, _TILE)
        return [Box(x, y, x + _TILE, y + _TILE).clipped(self._cells.box) for y, x in itertools.product(tops, lefts)]

    def _search_tile(self, tile: Box) -> np.ndarray | None:
        picture = self._read(self._cells, tile, self._progress.current)
        window = tile.grown(_MARGIN).clipped(self._cells.box)
        if window != tile:
            if not picture[1].any() or cloud_logits(*picture).max() < _SUSPECT_LOGIT:
                return None
            picture = self._read(self._cells, window, self._progress.current)
        cloud = find_cloud(*picture)[tile.within(window)]
        return cloud.copy() if cloud.any() else None
