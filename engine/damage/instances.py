"""Between a building's polygon, in the grid's pixels, and its mask in a window."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import contourpy
import numpy as np
import shapely

from ...models.damage.stages import Instance
from ..raster.grid import Box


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
    polygons = np.empty(len(instances), object)
    for row, instance in enumerate(instances):
        field = np.pad(instance.mask.astype(np.float64), 1)
        traced: Any = contourpy.contour_generator(z=field, fill_type="OuterOffset").filled(0.5, 2)
        points, offsets = max(zip(*traced), key=lambda part: part[1][1])
        rings = np.split(points + np.add(window[:2], instance[:2]) - 0.5, offsets[1:-1])
        polygons[row] = shapely.Polygon(rings[0], rings[1:])
    return polygons
