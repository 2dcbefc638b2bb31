"""Between a building's polygon, in the grid's pixels, and its mask in a window."""

from __future__ import annotations

from collections.abc import Sequence

import contourpy
import cv2
import numpy as np
import shapely

from ...models.damage.stages import Instance
from ..raster.grid import Box
from ..vector.polygons import filled_contours


def as_instances(polygons: np.ndarray, window: Box) -> list[Instance]:
    """Return one mask each, since footprints may overlap. One too small to hold a pixel's centre gets its box."""
    instances = []
    for polygon, bounds in zip(polygons, (shapely.bounds(polygons) - window[:2] * 2).tolist()):
        instance = Instance.of_box(bounds, window.shape)
        left, top, right, bottom = instance.box
        x, y = np.arange(left, right) + (window.left + 0.5), np.arange(top, bottom) + (window.top + 0.5)
        mask = _inside(polygon, x, y)
        instances.append(instance._replace(mask=mask) if mask.any() else instance)
    return instances


def _inside(polygon: shapely.Geometry, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Rasterize a polygon by the even-odd rule: many times faster than asking GEOS or GDAL for each building."""
    points, rings = shapely.get_coordinates(shapely.get_rings(shapely.get_parts(polygon)), return_index=True)
    (x0, y0), (x1, y1) = (ends[rings[:-1] == rings[1:]].T for ends in (points[:-1], points[1:]))
    rows, edges = np.nonzero((y0 <= y[:, None]) != (y1 <= y[:, None]))
    crossings = x0[edges] + (y[rows] - y0[edges]) * (x1 - x0)[edges] / (y1 - y0)[edges]
    flips = np.bincount(rows * (len(x) + 1) + np.searchsorted(x, crossings), minlength=len(y) * (len(x) + 1))
    return (flips.reshape(len(y), -1)[:, :-1].cumsum(axis=1) & 1).astype(bool)


def as_polygons(instances: Sequence[Instance], window: Box) -> np.ndarray:
    """Trace each mask. Of one in several parts, only the largest is kept."""
    if not instances:
        return np.empty(0, object)
    outlines, ring_lengths = zip(*map(_traced, instances))
    rings = np.append(0, np.concatenate(ring_lengths).cumsum(dtype=int))
    shells, points = np.cumsum([0, *map(len, ring_lengths)]), np.concatenate(outlines) + window[:2] - 0.5
    # Half of the points lie on straight runs, and would slow each later step.
    is_corner = np.diff(points, 2, axis=0, prepend=0, append=0).any(axis=1)
    is_corner[rings[:-1]] = is_corner[rings[1:] - 1] = True
    offsets = (np.append(0, is_corner.cumsum())[rings], shells)
    return shapely.from_ragged_array(shapely.GeometryType.POLYGON, points[is_corner], offsets)


def _traced(instance: Instance) -> tuple[np.ndarray, np.ndarray]:
    """Return the points of a mask's largest part, and how many each of its rings has."""
    field = cv2.copyMakeBorder(instance.mask.astype(np.float64), 1, 1, 1, 1, cv2.BORDER_CONSTANT)
    left, top, right, bottom = instance.box
    x, y = np.arange(left, right + 2), np.arange(top, bottom + 2)
    parts = zip(*filled_contours(x, y, field, 0.5, contourpy.FillType.OuterOffset))
    points, offsets = max(parts, key=lambda part: part[1][1])
    return points, offsets[1:] - offsets[:-1]
