"""Measure a result's outlines in true metres."""

from __future__ import annotations

import numpy as np
import shapely

from ...core.products import AREA, PERIMETER
from ..raster.ground import Ground
from ..vector.layers import Layer
from .map_result import MapResult


def ground_of(layer: Layer, shapes: np.ndarray) -> Ground:
    """Return the plane to measure a layer's shapes on. With no CRS, the layer's own areas give the scale."""
    scale = 1.0
    if layer.crs is None and AREA in layer.fields:
        ratios = layer.fields[AREA] / np.maximum(shapely.area(layer.geometries), 1e-12)
        scale = float(np.sqrt(np.nanmedian(ratios))) if np.isfinite(ratios).any() else 1.0
    corners = shapely.bounds(shapes[:1000])[:, :2]
    corners = corners[np.isfinite(corners).all(axis=1)]
    x, y = corners[len(corners) // 2] if len(corners) else (0, 0)
    return Ground(layer.crs if len(corners) else None, x, y, scale)


def true_areas(shapes: np.ndarray, layer: Layer) -> np.ndarray:
    """Return square metres, for shapes in a layer's CRS."""
    return shapely.area(ground_of(layer, shapes).in_metres(shapes))


def centres_in_metres(layer: Layer) -> np.ndarray:
    """Return the middle of each row's bounding box on the ground, or NaN where it has no shape."""
    bounds, centres = shapely.bounds(layer.geometries), np.full((len(layer.geometries), 2), np.nan)
    placed = np.isfinite(bounds).all(axis=1)
    middles = shapely.multipoints((bounds[placed, :2] + bounds[placed, 2:]) / 2)
    centres[placed] = shapely.get_coordinates(ground_of(layer, layer.geometries).in_metres(np.array([middles])))
    return centres


def remeasured(result: MapResult, rows: np.ndarray) -> MapResult:
    """Return a result in which these rows' measures fit their outlines."""
    layer = result.layer
    shapes = layer.geometries[rows]
    if not len(shapes):
        return result
    on_ground, columns = ground_of(layer, shapes).in_metres(shapes), {}
    for name, values in ((AREA, shapely.area(on_ground)), (PERIMETER, shapely.length(on_ground))):
        if name in layer.fields:
            columns[name] = np.array(layer.fields[name], float)
            columns[name][rows] = values.round(1)
    return result.with_columns(columns)
