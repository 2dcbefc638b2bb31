"""Make landslides an inventory: give each its place, length and width, and say if the map's edge cuts it."""

from __future__ import annotations

import numpy as np
import pandas
import shapely

from ...core.summary.inventory import AT_EDGE, EDGE_METRES, LATITUDE, LENGTH, LONGITUDE, RELIEF_LABELS, WIDTH
from ..raster.ground import in_degrees
from ..vector.layers import Layer, mended_rows
from .measures import ground_of


def as_inventory(layer: Layer, analysed: Layer | None, type_field: str) -> Layer:
    """Return a layer with measures that fit its outlines. Where an outline has changed, its relief becomes null."""
    shapes, count = mended_rows(layer.geometries), len(layer.geometries)
    ground = ground_of(layer, shapes)
    on_ground = ground.in_metres(shapes)
    sides = _rectangle_sides(on_ground)
    places = in_degrees(shapely.point_on_surface(shapes), layer.crs)
    fresh = {LONGITUDE: places[:, 0], LATITUDE: places[:, 1], LENGTH: sides.max(axis=1), WIDTH: sides.min(axis=1)}
    fields = dict(layer.fields)
    if fresh.keys() <= fields.keys():
        changed = _changed({name: _numbers(fields[name]) for name in fresh}, fresh)
        fields |= {name: np.where(changed, np.nan, _numbers(fields[name])) for name in RELIEF_LABELS if name in fields}
    if analysed is None:
        at_edge = fields.get(AT_EDGE, pandas.array([None] * count, "boolean"))
    else:
        seen = shapely.disjoint_subset_union_all(mended_rows(ground.in_metres(analysed.geometries)))
        edge = seen.boundary
        shapely.prepare([seen, edge])
        at_edge = shapely.dwithin(edge, on_ground, EDGE_METRES) | ~shapely.intersects(seen, on_ground)
    kinds = fields.get(type_field, np.full(count, None, object))
    return layer._replace(fields=fields | fresh | {AT_EDGE: at_edge, type_field: kinds})


def _rectangle_sides(shapes: np.ndarray) -> np.ndarray:
    """Return two sides of the smallest rectangle around each shape."""
    sides, real = np.full((len(shapes), 2), np.nan), ~shapely.is_missing(shapes)
    corners = shapely.get_coordinates(shapely.oriented_envelope(shapes[real])).reshape(-1, 5, 2)
    sides[real] = np.linalg.norm(np.diff(corners[:, :3], axis=1), axis=2)
    return sides.round(1)


def _numbers(column: np.ndarray) -> np.ndarray:
    return pandas.to_numeric(pandas.Series(column), errors="coerce").to_numpy(float, na_value=np.nan)


def _changed(stored: dict[str, np.ndarray], fresh: dict[str, np.ndarray]) -> np.ndarray:
    """Mark the outlines that were moved or reshaped since they were measured, by their places and rectangles."""
    then, now = (each[LENGTH] * each[WIDTH] for each in (stored, fresh))
    moved = np.hypot(*(stored[name] - fresh[name] for name in (LONGITUDE, LATITUDE))) > 2e-5
    return moved | (np.abs(then - now) > 0.005 * now + 0.2 * fresh[LENGTH])
