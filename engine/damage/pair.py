"""The raster stack of a damage job: the after image, aligned with the before image if there is one."""

from __future__ import annotations

import threading

import cv2
import numpy as np
import shapely

from ...core.errors import InputError
from ...core.model_card import AFTER, BEFORE, Tiling
from ...core.progress import Progress
from ...models.damage.shift import estimate_shift
from ..raster.grid import Box
from ..raster.ground import apply_affine
from ..raster.masks.clouds import find_new_white
from ..raster.scene import Pixels, Scene
from ..raster.stack import RasterStack, StackPixels
from ..tiling.blocks import blocks_in
from ..tiling.journal import digest
from ..vector.layers import rasterize_box

# In metres. A house is three or four pixels wide at the coarsest.
COARSE, TOO_COARSE, LONGEST_SHIFT = 1.0, 2.5, 50.0
# The networks are trained on a range of scales, and resampling only blurs.
_NEAR_ENOUGH = 0.12
_SAMPLED_BLOCKS = 12
_sampling = threading.Lock()


class Pair(RasterStack):
    """The grid is the earliest image's, since buildings are found there. `clouds` are polygons in its CRS."""

    def __init__(
        self, before: Scene | None, after: Scene, gsd: float, clouds: np.ndarray | None = None, align: bool = True
    ) -> None:
        scenes, earliest = {BEFORE: before, AFTER: after} if before else {AFTER: after}, before or after
        for scene in scenes.values():
            if scene.coarsest_gsd > TOO_COARSE:
                raise InputError(
                    f"{scene.name} has {scene.coarsest_gsd:.3g} m pixels, too coarse to show buildings; "
                    f"use imagery of {TOO_COARSE:g} m or finer."
                )
        super().__init__(scenes, earliest.grid(1 if abs(earliest.gsd / gsd - 1) < _NEAR_ENOUGH else earliest.gsd / gsd))
        self.aligns = align and before is not None
        self._clouds = shapely.STRtree([] if clouds is None else apply_affine(clouds, ~self.grid.transform))
        self._usual: list[np.ndarray | None] = []

    @property
    def identity(self) -> tuple[object, ...]:
        return *super().identity, digest(shapely.to_wkb(self._clouds.geometries)), self.aligns

    def read(self, box: Box, progress: Progress) -> StackPixels:
        """Read a box, with its own shift: over hills, or in a mosaic, no one shift fits a whole scene."""
        dates, shift = self._read_unaligned(box, progress)
        if self.aligns and shift is None and dates[BEFORE].valid.any():
            shift = self._usual_shift(progress)
        if shift is not None and np.abs(shift).max() > 0.5:
            dates[AFTER] = self._read_scene(AFTER, box, progress, shift)
        rasters, valid, _ = self._stacked(dates, box)
        valid &= ~rasterize_box(self._clouds, box)
        if BEFORE in rasters:
            before, after = rasters[BEFORE], rasters[AFTER]
            if self.scenes[AFTER].masks_cloud and (puffs := find_new_white(before, after, self.grid.gsd)) is not None:
                valid &= ~puffs
            if not valid.all():  # A gap repeats the earlier date, so that it never looks like a change.
                rasters[AFTER] = cv2.copyTo(after, valid.view(np.uint8), before.copy())
        return StackPixels(rasters, valid, shift)

    def _read_unaligned(self, box: Box, progress: Progress) -> tuple[dict[str, Pixels], np.ndarray | None]:
        dates = dict.fromkeys(self.scenes, first := self._read_scene(self.first, box, progress))
        if BEFORE in dates and first.valid.any():
            dates[AFTER] = self._read_scene(AFTER, box, progress)
        reach = round(LONGEST_SHIFT / self.grid.gsd)
        return dates, estimate_shift(*first, *dates[AFTER], reach) if self.aligns else None

    def _usual_shift(self, progress: Progress) -> np.ndarray | None:
        """For a box that is all water or all ruins: the median over a fixed sample of the scene."""
        with _sampling:
            if not self._usual:
                blocks = blocks_in(self.grid, Tiling(512), self.overlap)
                sample = [blocks[row] for row in np.random.default_rng(0).permutation(len(blocks))[:_SAMPLED_BLOCKS]]
                shifts = [self._read_unaligned(block.window, progress)[1] for block in sample]
                found = [shift for shift in shifts if shift is not None]
                self._usual.append(np.median(found, axis=0) if len(found) > 1 else None)
            return self._usual[0]
