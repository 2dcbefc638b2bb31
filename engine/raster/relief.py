"""The relief of one landslide on a window of a DEM: its slope and aspect, its crown and toe, and how far it ran."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import shapely
from rasterio.features import rasterize

_LEAST_KNOWN = 0.9  # of the outline. With less of it on the DEM, its highest or lowest point may be among the rest.


def measure_relief(outline: shapely.Geometry, heights: np.ndarray, steps: np.ndarray) -> dict[str, Any]:
    """Return the measures that the DEM allows, with a column and a row for `crown` and `toe`.

    `outline` is in the cells of `heights`. `steps` are the metres east and north of one step across and one down.
    """
    down, across = np.gradient(heights)
    gradients = np.dstack([across, down]) @ np.linalg.inv(steps).T
    slopes = np.degrees(np.arctan(np.hypot(gradients[..., 0], gradients[..., 1])))
    under = rasterize([outline], heights.shape, all_touched=True, dtype=np.uint8) > 0
    under &= np.isfinite(slopes + heights)
    if not under.any():
        return {}
    east, north = -gradients[under].mean(axis=0)
    return {
        "slope_deg": slopes[under].mean(),
        "slope_max": slopes[under].max(),
        "elev_min": heights[under].min(),
        "elev_max": heights[under].max(),
        "aspect_deg": round(math.degrees(math.atan2(east, north)), 1) % 360
        if math.hypot(east, north) > 1e-3
        else math.nan,
        **_runout(outline, heights, steps),
    }


def _runout(outline: shapely.Geometry, heights: np.ndarray, steps: np.ndarray) -> dict[str, Any]:
    rings = shapely.get_exterior_ring(shapely.get_parts(outline))
    points = shapely.get_coordinates(shapely.segmentize(rings, min(0.25, outline.length / 200)))
    levels = _interpolated(heights, points)
    if (known := np.isfinite(levels)).mean() < _LEAST_KNOWN:
        return {}
    points, levels = points[known], levels[known]
    crown, toe = _highest(points, levels), _highest(points, -levels)
    fall, travel = levels.max() - levels.min(), float(np.hypot(*((crown - toe) @ steps)))
    ends = {"crown": crown, "toe": toe}
    reach = math.degrees(math.atan2(fall, travel)) if travel else math.nan
    return ends | {
        "crown_m": levels.max(),
        "toe_m": levels.min(),
        "fall_m": fall,
        "travel_m": travel,
        "reach_deg": reach,
    }


def _highest(points: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return the highest point. Where a stretch of the outline is level, that is its middle."""
    level = points[levels >= levels.max() - np.ptp(levels) / 500]
    return level[np.hypot(*(level - (level.min(axis=0) + level.max(axis=0)) / 2).T).argmin()]


def _interpolated(heights: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return bilinear heights from those of the four nearest cells that have one."""
    padded, size = np.pad(heights, 1, constant_values=np.nan), np.array(heights.shape[::-1])
    places = np.clip(points + 0.5, 0, size + 0.999)
    corners, shares = np.divmod(places, 1)
    sums, weights = np.zeros((2, len(points)))
    for step in ((0, 0), (0, 1), (1, 0), (1, 1)):
        columns, rows = (corners.astype(int) + step).T
        weight = np.where(step, shares, 1 - shares).prod(axis=1) * np.isfinite(padded[rows, columns])
        sums, weights = sums + weight * np.nan_to_num(padded[rows, columns]), weights + weight
    return sums / np.where(weights > 0.01, weights, np.nan)
