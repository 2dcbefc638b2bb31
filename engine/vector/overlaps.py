"""Measure how two sets of polygons agree, for evaluating either kind of result."""

from __future__ import annotations

from collections.abc import Callable
from typing import Optional

import numpy as np
import pyproj
import shapely

from .layers import polygon_parts

# Where the reference is complete, in a given CRS. None if everywhere.
MappedArea = Callable[[Optional[pyproj.CRS]], Optional[shapely.Geometry]]


def clipped(polygons: np.ndarray, area: shapely.Geometry) -> np.ndarray:
    """Clip polygons to an area. Each stays one object, however many pieces the edge cuts it into."""
    shapely.prepare(area)
    polygons = polygons[shapely.intersects(area, polygons)]
    crossing = ~shapely.contains(area, polygons)
    polygons[crossing] = [
        shapely.multipolygons(polygon_parts(np.array([part])))
        for part in shapely.intersection(polygons[crossing], area)
    ]
    return polygons[shapely.area(polygons) > 0]


def covered(polygons: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the area of each polygon that lies in `others`, which do not overlap each other."""
    mine, theirs = shapely.STRtree(others).query(polygons, "intersects")
    return np.bincount(mine, shapely.area(shapely.intersection(polygons[mine], others[theirs])), len(polygons))


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def dissolved(polygons: np.ndarray) -> np.ndarray:
    return polygon_parts(np.array([shapely.disjoint_subset_union_all(polygons)]))


def areas_in_common(found: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return the areas that both cover, that the first covers, and that the second covers. Both must be dissolved."""
    return np.array([covered(reference, found).sum(), shapely.area(found).sum(), shapely.area(reference).sum()])


def shown(value: float | None, form: str = ".3f") -> str:
    return "n/a" if value is None else format(value, form)
