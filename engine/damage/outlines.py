"""Outlines as a mapper would draw them: straight walls, and square corners where the roof has them."""

from __future__ import annotations

import numpy as np
import shapely

# In pixels.
_TOLERANCE, _SHORTEST_WALL, _SMALLEST_YARD = 1.0, 2.5, 60


def regularize_outlines(polygons: np.ndarray) -> np.ndarray:
    """Return squared, valid polygons that do not overlap, in order. One that its neighbours cover becomes empty."""
    frames = shapely.oriented_envelope(polygons)
    regular = np.array([_regularize_one(polygon, frame) for polygon, frame in zip(polygons, frames)], object)
    areas = shapely.area(regular)
    for first, second in shapely.STRtree(regular).query(regular, "intersects").T:
        if (areas[first], first) < (areas[second], second):
            rest = shapely.get_parts(regular[second].difference(regular[first]))
            regular[second] = rest[shapely.area(rest).argmax()] if len(rest) else shapely.Polygon()
    return regular


def _regularize_one(polygon: shapely.Polygon, frame: shapely.Polygon) -> shapely.Polygon:
    corners, fill = shapely.get_coordinates(frame)[:4], polygon.area / frame.area
    if fill > 0.86 or polygon.area < 60:
        middle = corners.mean(axis=0)
        return shapely.Polygon(middle + (corners - middle) * fill**0.5)
    yards = [ring for ring in polygon.interiors if shapely.Polygon(ring).area > _SMALLEST_YARD]
    plain = shapely.Polygon(polygon.exterior, yards).simplify(_TOLERANCE)
    axes = _wall_axes(shapely.get_coordinates(plain.exterior))
    rings = [_squared(shapely.get_coordinates(ring) @ axes.T) @ axes for ring in shapely.get_rings(plain)]
    if min(map(len, rings)) >= 4:
        squared = shapely.Polygon(rings[0], rings[1:])
        if squared.is_valid and squared.symmetric_difference(polygon).area < 0.22 * polygon.area:
            return squared
    return plain


def _wall_axes(points: np.ndarray) -> np.ndarray:
    """Return the two directions that the long edges agree on. Four times an angle is the same for all four walls."""
    steps = np.diff(points, axis=0) @ (1, 1j)
    angle = np.angle((np.abs(steps) ** 2 * np.exp(4j * np.angle(steps))).sum()) / 4
    return np.array([(np.cos(angle), np.sin(angle)), (-np.sin(angle), np.cos(angle))])


def _squared(points: np.ndarray) -> np.ndarray:
    """Replace each run of edges that lie nearer one axis with a wall along it, at their mean place."""
    steps, middles = np.diff(points, axis=0), (points[1:] + points[:-1]) / 2
    lengths = np.hypot(*steps.T)
    long = lengths >= _SHORTEST_WALL
    steps, middles, lengths = steps[long], middles[long], lengths[long]
    upright = np.abs(steps[:, 1]) > np.abs(steps[:, 0])
    turns = upright != np.roll(upright, 1)
    if not turns.any():
        return np.empty((0, 2))
    walls = (turns.cumsum() - 1) % turns.sum()
    places = np.bincount(walls, lengths * np.where(upright, *middles.T)) / np.bincount(walls, lengths)
    following = np.roll(places, -1)
    return np.where(upright[turns, None], np.column_stack([places, following]), np.column_stack([following, places]))
