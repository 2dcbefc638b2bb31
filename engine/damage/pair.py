"""The raster stack of a damage job: the after image, aligned with the before image if there is one."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from itertools import islice

import cv2
import numpy as np
import pyproj
import shapely
from affine import Affine

from ...core.errors import InputError
from ...core.model_card import AFTER, BEFORE, Tiling
from ...core.progress import Progress
from ...models.damage.shift import FARTHEST_SHIFT, is_copy, match_dates, shows_structures
from ..raster.grid import Box
from ..raster.ground import apply_affine
from ..raster.masks.new_white import find_new_white
from ..raster.scene import Scene
from ..raster.stack import RasterStack, Reading, StackPixels
from ..raster.two_dates import check_order, same_image_error
from ..tiling.blocks import blocks_in
from ..tiling.journal import digest
from ..vector.layers import rasterize_box

# In metres. A house is three or four pixels wide at the coarsest.
COARSE, TOO_COARSE = 1.0, 2.5
# In metres. With a longer shift, one date is misplaced. On a narrower square, true dates often fail to match.
_MISPLACED, _LEAST_MATCHED = 25.0, 200.0
# The networks are trained on a range of scales, and resampling only blurs.
_NEAR_ENOUGH = 0.12
_SAMPLED_BLOCKS = 12
UNMATCHED = "The two dates do not match in places: one image is misplaced there, or nothing was left standing"
COPIED = "The two dates have the same pixels in places"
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
        self._is_checked = False
        self._offset = np.zeros(2)  # of a misplaced date, in pixels
        self._to_world = Affine.identity()  # from the grid's pixels, which are wrong if the first date is misplaced

    @property
    def identity(self) -> tuple[object, ...]:
        alignment = (self.aligns, self._is_checked, self._offset.tolist(), self._to_world)
        return *super().identity, digest(shapely.to_wkb(self._clouds.geometries)), alignment

    def to_grid(self, geometries: np.ndarray, crs: pyproj.CRS | None) -> np.ndarray:
        placed = super().to_grid(geometries, crs)
        return placed if self._to_world.is_identity else apply_affine(placed, ~self._to_world)

    def to_map(self, geometries: np.ndarray) -> np.ndarray:
        return super().to_map(geometries if self._to_world.is_identity else apply_affine(geometries, self._to_world))

    def check_dates(self, area: shapely.Geometry, progress: Progress) -> None:
        """Refuse what is not one place on two dates, and find a misplaced date's offset. Reads then check each box."""
        before, after = self.scenes[BEFORE], self.scenes[AFTER]
        check_order(before, after)
        self._is_checked, verdicts, shifts = True, set(), []
        for dates, shift in self._sampled(area, progress):
            verdicts.add(verdict := self._why_no_pair(dates, shift))
            shifts += [shift] if shift is not None and not verdict else []
            if shifts and np.hypot(*shifts[-1]) * self.grid.gsd < _MISPLACED:
                return
        if shifts:
            self._offset = np.median(shifts, axis=0)
            self.overlap = self._shared_ground(*self._offset)
            metres = np.hypot(*self._offset) * self.grid.gsd
            progress.warn(f"{self.name} lie {metres:.0f} m apart. They were aligned, but one of them is misplaced.")
        elif COPIED in verdicts:
            raise same_image_error(before, after)
        elif UNMATCHED in verdicts:
            raise InputError(
                f"{self.name} do not match: they show different places, or lie over {FARTHEST_SHIFT:.0f} m apart. "
                "Check their georeferencing, or give the image from after alone."
            )

    def follow(self, footprints: np.ndarray, progress: Progress) -> bool:
        """Place the grid as the after image is placed, if that is what the footprints fit. Tell whether it moved."""
        if not self._offset.any() or not len(footprints):
            return False
        tree = shapely.STRtree(footprints)
        blocks = blocks_in(self.grid, Tiling(1024), self.overlap)
        box = max(blocks, key=lambda block: len(tree.query(block.core.polygon))).window
        drawn = np.dstack([rasterize_box(tree, box) * np.uint8(200)] * 3)
        before = self._read_scene(BEFORE, box, progress)
        shift = match_dates(before[:2], (drawn, before.valid), self.grid.gsd)
        if shift is not None and np.hypot(*(shift - self._offset)) < np.hypot(*shift):
            self._to_world = Affine.translation(*self._offset)
        return not self._to_world.is_identity

    def read(self, box: Box, progress: Progress) -> StackPixels:
        """Read a box, with its own shift: over hills, or in a mosaic, no one shift fits a whole scene."""
        dates, shift = self._read_unaligned(box, progress, self.aligns)
        reason = self._why_no_pair(dates, shift) if self.aligns and self._is_checked else None
        if self.aligns and shift is None and dates[BEFORE].valid.any():
            shift = self._usual_shift(progress)
        if shift is not None and np.abs(shift - self._offset).max() > 0.5:
            dates[AFTER] = self._read_scene(AFTER, box, progress, shift)
        if BEFORE in dates and self.scenes[AFTER].masks_cloud and dates[BEFORE].valid.any():
            dates[AFTER] = _without_puffs(dates[BEFORE], dates[AFTER], self.grid.gsd)
        rasters, valid, _, unseen = self._stacked(dates, box)
        valid &= ~rasterize_box(self._clouds, box)
        if reason:
            unseen, valid = {**unseen, reason: valid}, np.zeros_like(valid)
        if BEFORE in rasters and not valid.all():  # A gap repeats the earlier date, so it never looks like a change.
            rasters[AFTER] = cv2.copyTo(rasters[AFTER], valid.view(np.uint8), rasters[BEFORE].copy())
        return StackPixels(rasters, valid, shift, unseen)

    def _why_no_pair(self, dates: dict[str, Reading], shift: np.ndarray | None) -> str | None:
        before, after, gsd = dates[BEFORE][:2], dates[AFTER][:2], self.grid.gsd
        if shift is None:
            shared = dates[BEFORE].valid & dates[AFTER].valid
            is_wide = np.count_nonzero(shared) * gsd**2 >= _LEAST_MATCHED**2
            return UNMATCHED if is_wide and shows_structures((dates[AFTER].rgb, shared), gsd) else None
        is_stretched = any(scene.stretch for scene in self.scenes.values())
        return COPIED if np.abs(shift).max() < 1 and is_copy(before, after, gsd, is_stretched) else None

    def _read_unaligned(
        self, box: Box, progress: Progress, matches: bool = True
    ) -> tuple[dict[str, Reading], np.ndarray | None]:
        dates = dict.fromkeys(self.scenes, first := self._read_scene(self.first, box, progress))
        if BEFORE in dates and first.valid.any():
            dates[AFTER] = self._read_scene(AFTER, box, progress, self._offset)
        shift = match_dates(first[:2], dates[AFTER][:2], self.grid.gsd) if matches else None
        return dates, None if shift is None else shift + self._offset

    def _sampled(
        self, area: shapely.Geometry, progress: Progress
    ) -> Iterator[tuple[dict[str, Reading], np.ndarray | None]]:
        """Yield the dates and the shift of a fixed sample of an area's blocks that have ground on both dates."""
        blocks = blocks_in(self.grid, Tiling(1024), area)
        order = np.random.default_rng(0).permutation(len(blocks))[: 5 * _SAMPLED_BLOCKS]
        read = (self._read_unaligned(blocks[row].window, progress) for row in order)
        return islice((each for each in read if (each[0][BEFORE].valid & each[0][AFTER].valid).any()), _SAMPLED_BLOCKS)

    def _usual_shift(self, progress: Progress) -> np.ndarray | None:
        """Return the median shift of a sample of the scene, for a box that is all water or all ruins."""
        with _sampling:
            if not self._usual:
                found = [shift for _, shift in self._sampled(self.overlap, progress) if shift is not None]
                self._usual.append(np.median(found, axis=0) if len(found) > 1 else None)
            return self._usual[0]


def _without_puffs(before: Reading, after: Reading, gsd: float) -> Reading:
    if (puffs := find_new_white(before.rgb, after.rgb, gsd)) is None:
        return after
    puffs &= before.valid & after.valid
    return Reading(after.rgb, after.valid & ~puffs, puffs if after.cloud is None else after.cloud | puffs)
