"""Slope and elevation under polygons, from a DEM in any CRS."""

from __future__ import annotations

import math
import re
from contextlib import ExitStack, closing
from typing import Any

import cv2
import numpy as np
import pyproj
import shapely
from affine import Affine
from rasterio import warp
from rasterio.enums import Resampling

from ...core.errors import InputError
from ...core.options import Raster
from ...core.progress import Progress
from ...core.summary.inventory import RELIEF_LABELS
from ..vector.layers import mended_polygons
from .band import Band
from .grid import Box, Grid
from .ground import Ground, apply_affine, in_degrees, reproject
from .relief import measure_relief

# Over shorter steps, a drone's surface model measures boulders and bushes, not the hillside.
_LEAST_STEP_METRES = 5
_UNITS = {r"(us[ -]?)?(survey )?(ft|foot|feet)(us)?": 0.3048, r"dm|decimet.*": 0.1, r"cm|centimet.*": 0.01}
# In metres, and metres for each metre: half of the ground is nowhere steeper than 56 degrees.
_HIGHEST_GROUND, _HIGHEST_SHORE, _STEEPEST_USUAL_RISE = 9000, 40, 1.5


class Terrain(Band):
    def __init__(
        self, raster: Raster, footprint: shapely.Geometry, crs: pyproj.CRS | None, is_checked: bool = False
    ) -> None:
        super().__init__(raster, "DEM")
        self._polygon_crs = crs
        covered = apply_affine(mended_polygons(np.array([footprint]), crs, self.crs), ~self.dataset.transform)
        common = shapely.union_all(covered).intersection(self.box.polygon)
        if self.crs is None or crs is None or common.area == 0:
            self.close()
            raise InputError(f"{self.name} does not overlap the imagery; choose a georeferenced DEM of the same place.")
        centre = common.centroid.coords[0]
        ground = Ground(self.crs, *(self.dataset.transform @ centre))
        self._steps = ground.pixel_sides(self.dataset.transform, *centre)
        unit = (self.dataset.units[0] or "").lower()
        self._metres_per_unit = next((metres for clue, metres in _UNITS.items() if re.fullmatch(clue, unit)), 1.0)
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            if not is_checked:
                raster = self._checked(raster, Box(*map(round, common.bounds)).grown(8).clipped(self.box))
            on_failure.pop_all()
        self._choices = (raster, footprint, crs, True)

    def _checked(self, raster: Raster, box: Box) -> Raster:
        """Refuse heights that cannot be metres, and return the raster with its zeros as nodata if they are a fill."""
        sides = np.hypot(*self._steps.T)[::-1]
        step = max(1, 2 * _LEAST_STEP_METRES / sides.min(), math.sqrt(box.area) / 256)
        shape = (max(2, round(box.shape[0] / step)), max(2, round(box.shape[1] / step)))
        heights = self.read(box, shape, Resampling.nearest) * self._metres_per_unit
        is_zero = cv2.morphologyEx((heights == 0).view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3))) > 0
        shore = heights[(cv2.dilate(is_zero.view(np.uint8), np.ones((3, 3))) > 0) & (heights > 0)]
        # The sea is zero too, but the land beside it is low.
        if raster.nodata is None and is_zero.any() and (not len(shore) or np.quantile(shore, 0.25) > _HIGHEST_SHORE):
            self._nodata, raster = 0, raster._replace(nodata=0)
        heights[(heights == 0) | (heights < -500) | np.isin(heights, (9999, 32767, 65535)) | (heights > 1e6)] = np.nan
        rises = np.hypot(*np.gradient(heights, *(sides * np.divide(box.shape, shape))))
        known, rises = heights[np.isfinite(heights)], rises[np.isfinite(rises)]
        if len(rises) and (np.quantile(known, 0.9) > _HIGHEST_GROUND or np.median(rises) > _STEEPEST_USUAL_RISE):
            raise InputError(
                f"{self.name} cannot be in metres: it reaches {known.max():,.0f}, and its usual slope would be "
                f"{math.degrees(math.atan(np.median(rises))):.0f} degrees. If it is in decimetres, centimetres or "
                "feet, convert it to metres with the raster calculator."
            )
        return raster

    def __reduce__(self) -> tuple[Any, ...]:
        return Terrain, self._choices

    def heights_on(self, grid: Grid, box: Box) -> np.ndarray:
        """Return metres on a box of the imagery's grid, NaN where there is no data. Any thread may call it."""
        heights, transform = np.full(box.shape, np.nan, np.float32), grid.transform @ Affine.translation(*box[:2])
        with closing(Terrain(*self._choices)) as own:  # A handle serves one thread.
            outline = apply_affine(np.array([box.polygon]), grid.transform)
            there = apply_affine(mended_polygons(outline, own._polygon_crs, own.crs), ~own.dataset.transform)
            source = Box(*map(round, shapely.total_bounds(there))).grown(2).clipped(own.box)
            if source.area:
                placed = own.dataset.transform @ Affine.translation(*source[:2])
                ends = {"src_transform": placed, "src_crs": own.crs, "dst_transform": transform}
                ends |= {"dst_crs": own._polygon_crs, "src_nodata": np.nan, "dst_nodata": np.nan}
                warp.reproject(own._heights(source), heights, resampling=warp.Resampling.bilinear, **ends)
        return heights

    def _heights(self, box: Box, shape: tuple[int, int] | None = None) -> np.ndarray:
        heights = self.read(box, shape) * self._metres_per_unit
        heights[(heights < -500) | (heights > _HIGHEST_GROUND)] = np.nan  # Undeclared nodata, such as -9999 or -32768.
        return heights

    def measure(self, polygons: np.ndarray, progress: Progress) -> dict[str, np.ndarray]:
        """Return each polygon's fields of relief, NaN where the DEM has no data."""
        rows = []
        for polygon in apply_affine(reproject(polygons, self._polygon_crs, self.crs), ~self.dataset.transform):
            progress.check()
            rows.append(self._measure_one(polygon))
        fields = {name: np.array([row.get(name, math.nan) for row in rows]).round(1) for name in RELIEF_LABELS}
        for end in ("crown", "toe"):
            points = apply_affine(np.array([row.get(end) for row in rows], object), self.dataset.transform)
            fields[f"{end}_lon"], fields[f"{end}_lat"] = in_degrees(points, self.crs).T
        return fields

    def _measure_one(self, polygon: shapely.Polygon) -> dict[str, Any]:
        step = max(1, int(_LEAST_STEP_METRES / np.hypot(*self._steps.T).min()))
        left, top, right, bottom = map(math.floor, polygon.bounds)
        box = Box(left, top, right + 1, bottom + 1).grown(2 * step).clipped(self.box)
        shape = (box.shape[0] // step, box.shape[1] // step)
        if min(shape) < 2:
            return {}
        down, across = np.divide(box.shape, shape)
        to_pixels = Affine(across, 0, box.left, 0, down, box.top)
        outline = apply_affine(np.array([polygon]), ~to_pixels)[0]
        relief = measure_relief(outline, self._heights(box, shape), self._steps * [[across], [down]])
        return relief | {
            end: shapely.Point(to_pixels @ tuple(relief[end])) for end in ("crown", "toe") if end in relief
        }
