"""Telling coarse imagery that was enlarged from imagery that is as fine as its pixels."""

from __future__ import annotations

import itertools

import cv2
import numpy as np
import shapely

from ...core.errors import InputError
from ...core.progress import Progress
from ..raster.grid import Box
from ..raster.ground import apply_affine, reproject
from ..raster.scene import Scene
from .pair import TOO_COARSE, Pair

# Detail is compared between cells of 1.5 m and cells four times as wide, in patches of 96 m.
_CELL_METRES, _WIDER, _PATCH_CELLS = 1.5, 4, 64
# One real patch in 300 looks blurred by itself, so a smaller area is judged with this many cells around its middle.
_LEAST_REACH = 2 * _PATCH_CELLS
# The sharpest patch of a real scene of 0.3 to 1 m has a ratio of 0.39 or more. That of 5 m pixels has at most 0.21.
_LEAST_RATIO = 0.25
# In grey levels. With less coarse detail, as on water, rounding decides the ratio.
_LEAST_CONTRAST = 3


def check_sharpness(pair: Pair, area: shapely.Geometry, progress: Progress) -> None:
    """Refuse a date that has no detail of a house's size in or near `area`, which is in the pair's pixels."""
    on_ground = apply_affine(np.array([area]), pair.grid.transform)
    for scene in pair.scenes.values():
        if scene.gsd <= _CELL_METRES and _is_enlarged(scene, reproject(on_ground, pair.grid_crs, scene.crs), progress):
            raise InputError(
                f"{scene.name} has {scene.gsd:.3g} m pixels, but is too blurred to show buildings, as if enlarged from "
                f"pixels of 4 m or more; use imagery that was taken at {TOO_COARSE:g} m or finer."
            )


def _is_enlarged(scene: Scene, area: np.ndarray, progress: Progress) -> bool:
    """Tell whether every sampled patch is blurred. One sharp patch settles it, so real imagery costs little."""
    grid = scene.grid(scene.gsd / _CELL_METRES)
    (cells,) = apply_affine(area, ~grid.transform)
    judged = Box(*shapely.total_bounds([cells, cells.centroid.buffer(_LEAST_REACH)]))
    left, top, right, bottom = judged.clipped(grid.box)
    starts = [
        np.unique(np.linspace(low, max(low, high - _PATCH_CELLS), 5).astype(int)).tolist()
        for low, high in ((left, right), (top, bottom))
    ]
    is_blurred = False
    for x, y in itertools.product(*starts):
        box = Box(x, y, x + _PATCH_CELLS, y + _PATCH_CELLS).clipped(grid.box)
        if min(box.shape) < _PATCH_CELLS / 2 or not (pixels := scene.read(grid, box, progress)).valid.all():
            continue
        fine = pixels.rgb.mean(axis=2, dtype=np.float32)
        coarse = _detail(cv2.resize(fine, None, fx=1 / _WIDER, fy=1 / _WIDER, interpolation=cv2.INTER_AREA))
        if coarse >= _LEAST_CONTRAST:
            if _detail(fine) >= _LEAST_RATIO * coarse:
                return False
            is_blurred = True
    return is_blurred


def _detail(level: np.ndarray) -> float:
    """Return the median mixed difference. The straight edges of enlarged square pixels add nothing to it."""
    return float(np.median(np.abs(np.diff(np.diff(level, axis=0), axis=1))))
