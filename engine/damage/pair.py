"""Two dates of one place, read onto one metric grid and aligned."""

from __future__ import annotations

import threading
from typing import Any, NamedTuple

import cv2
import numpy as np
import pyproj
import shapely

from ...core.errors import InputError
from ...core.model_card import Tiling
from ...core.progress import Progress
from ...models.damage.shift import estimate_shift
from ..raster.grid import Box
from ..raster.ground import apply_affine, reproject
from ..raster.masks.clouds import find_new_white
from ..raster.scene import Pixels, Scene, check_placed_alike
from ..tiling.blocks import blocks_in
from ..tiling.journal import digest
from ..vector.layers import mended_polygons, rasterize_box

# In metres. A house is three or four pixels wide at the coarsest.
COARSE, TOO_COARSE, LONGEST_SHIFT = 1.0, 2.5, 50.0
# The networks are trained on a range of scales, and resampling only blurs.
_NEAR_ENOUGH = 0.12
_SAMPLED_BLOCKS = 12


class PairPixels(NamedTuple):
    """Where only the later date has no data, it repeats the earlier one, so that a gap never looks like a change."""

    before: np.ndarray
    after: np.ndarray
    valid: np.ndarray  # on both dates
    shift: np.ndarray | None  # columns and rows; None where no match was found


class Pair:
    """The grid is the earlier image's, since buildings are found there. Safe to read from several threads."""

    def __init__(
        self, before: Scene, after: Scene, gsd: float, clouds: np.ndarray | None = None, align: bool = True
    ) -> None:
        """`clouds` are polygons in the earlier image's CRS."""
        check_placed_alike(before, after)
        for scene in (before, after):
            if scene.coarsest_gsd > TOO_COARSE:
                raise InputError(
                    f"{scene.name} has {scene.coarsest_gsd:.3g} m pixels, too coarse to show buildings; "
                    f"use imagery of {TOO_COARSE:g} m or finer."
                )
        self.before, self.after, self._align = before, after, align
        self._choices = (gsd, clouds, align)
        self.grid = before.grid(1 if abs(before.gsd / gsd - 1) < _NEAR_ENOUGH else before.gsd / gsd)
        self._after_grid = after.grid(after.gsd / self.grid.gsd)
        covered = apply_affine(np.array([self._after_grid.box.polygon]), self._after_grid.transform)
        covered = apply_affine(mended_polygons(covered, after.crs, before.crs), ~self.grid.transform)
        self.overlap = shapely.intersection(shapely.union_all(covered), self.grid.box.polygon)
        if self.overlap.area * self.grid.gsd**2 < 100:
            raise InputError(
                f"{before.name} and {after.name} do not overlap; choose two images of the same place, "
                "and check their CRSs."
            )
        self._clouds = None if clouds is None else shapely.STRtree(apply_affine(clouds, ~self.grid.transform))
        self._usual: list[np.ndarray | None] = []
        self._finding_usual = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Pair, (self.before, self.after, *self._choices)

    @property
    def identity(self) -> tuple[object, ...]:
        gsd, clouds, align = self._choices
        return (
            self.before.identity,
            self.after.identity,
            gsd,
            digest(() if clouds is None else shapely.to_wkb(clouds)),
            align,
        )

    def close(self) -> None:
        self.before.close()
        self.after.close()

    def to_grid(self, geometries: np.ndarray, crs: pyproj.CRS | None) -> np.ndarray:
        return apply_affine(reproject(geometries, crs, self.before.crs), ~self.grid.transform)

    def to_map(self, geometries: np.ndarray) -> np.ndarray:
        """From the grid to the later image's CRS."""
        return reproject(apply_affine(geometries, self.grid.transform), self.before.crs, self.after.crs)

    def read(self, box: Box, progress: Progress) -> PairPixels:
        """Each box finds its own shift: over hills, or in a mosaic, no one shift fits a whole scene."""
        before, after, shift = self._read_unaligned(box, progress)
        if self._align and shift is None and before.valid.any():
            shift = self._usual_shift(progress)
        if shift is not None and np.abs(shift).max() > 0.5:
            after = self._read_after(box, shift, progress)
        valid = before.valid & after.valid
        if self.after.masks_cloud and (puffs := find_new_white(before.rgb, after.rgb, self.grid.gsd)) is not None:
            valid &= ~puffs
        if self._clouds is not None:
            valid &= ~rasterize_box(self._clouds, box)
        if not valid.all():
            after = Pixels(cv2.copyTo(after.rgb, valid.view(np.uint8), before.rgb.copy()), valid)
        return PairPixels(before.rgb, after.rgb, valid, shift)

    def _read_unaligned(self, box: Box, progress: Progress) -> tuple[Pixels, Pixels, np.ndarray | None]:
        before = self.before.read(self.grid, box, progress)
        after = self._read_after(box, np.zeros(2), progress) if before.valid.any() else before
        reach = round(LONGEST_SHIFT / self.grid.gsd)
        return before, after, estimate_shift(*before, *after, reach) if self._align else None

    def _usual_shift(self, progress: Progress) -> np.ndarray | None:
        """For a box that is all water or all ruins: the median over a fixed sample of the scene."""
        with self._finding_usual:
            if not self._usual:
                blocks = blocks_in(self.grid, Tiling(512, 96, fixed=False), self.overlap)
                sample = [blocks[row] for row in np.random.default_rng(0).permutation(len(blocks))[:_SAMPLED_BLOCKS]]
                shifts = [self._read_unaligned(block.window, progress)[2] for block in sample]
                found = [shift for shift in shifts if shift is not None]
                self._usual.append(np.median(found, axis=0) if len(found) > 1 else None)
            return self._usual[0]

    def _read_after(self, box: Box, shift: np.ndarray, progress: Progress) -> Pixels:
        """Over one box, any change of CRS is affine to far less than a pixel."""
        rows, columns = box.shape
        corners = np.array([(0, 0), (columns, 0), (0, rows), (columns, rows)], float)
        there = self.to_map(shapely.points(corners + shift + (box.left, box.top)))
        there = shapely.get_coordinates(apply_affine(there, ~self._after_grid.transform))
        offsets = there - corners
        if np.ptp(offsets, axis=0).max() < 0.5:
            left, top = offsets.mean(axis=0).round().astype(int).tolist()
            return self.after.read(self._after_grid, Box(left, top, left + columns, top + rows), progress)
        source = Box(
            *np.floor(there.min(axis=0) - 2).astype(int).tolist(), *np.ceil(there.max(axis=0) + 2).astype(int).tolist()
        )
        rgb, valid = self.after.read(self._after_grid, source, progress)
        # OpenCV counts from pixel centres.
        matrix = np.linalg.lstsq(np.column_stack([corners - 0.5, np.ones(4)]), there - source[:2] - 0.5)[0].T
        rgb, coverage = (
            cv2.warpAffine(each, matrix, (columns, rows), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
            for each in (rgb, valid.view(np.uint8) * 255)
        )
        return Pixels(rgb, coverage == 255)
