"""Outlines as a mapper would draw them: straight walls, and square corners where the roof has them."""

from __future__ import annotations

import numpy as np
import shapely

from ..vector.polygons import simplify

# In pixels.
_TOLERANCE, _SHORTEST_WALL, _SMALLEST_YARD = 1.0, 2.5, 60


def regularize_outlines(polygons: np.ndarray) -> np.ndarray:
    """Return squared, valid polygons that do not overlap, in order. One that its neighbours cover becomes empty."""
    frames, areas = shapely.oriented_envelope(polygons), shapely.area(polygons)
    fills, regular = areas / shapely.area(frames), np.empty(len(polygons), object)
    is_box = (fills > 0.86) | (areas < 60)
    corners = shapely.get_coordinates(frames[is_box]).reshape(-1, 5, 2)[:, :4]
    middles = corners.mean(axis=1, keepdims=True)
    regular[is_box] = shapely.polygons(middles + (corners - middles) * fills[is_box, None, None] ** 0.5)
    if not is_box.all():
        regular[~is_box] = _with_square_corners(polygons[~is_box])
    return _without_overlaps(regular)


def _without_overlaps(regular: np.ndarray) -> np.ndarray:
    areas = shapely.area(regular)
    for first, second in shapely.STRtree(regular).query(regular, "intersects").T:
        if (areas[first], first) < (areas[second], second):
            rest = shapely.get_parts(regular[second].difference(regular[first]))
            regular[second] = rest[shapely.area(rest).argmax()] if len(rest) else shapely.Polygon()
    return regular


def _with_square_corners(polygons: np.ndarray) -> np.ndarray:
    """Return each polygon squared, or only simplified where square corners would not fit it."""
    rings, owners = shapely.get_rings(polygons, return_index=True)
    kept = _is_first(owners) | (shapely.area(shapely.polygons(rings)) > _SMALLEST_YARD)
    plain = simplify(shapely.polygons(rings[kept], indices=owners[kept]), _TOLERANCE)
    rings, owners = shapely.get_rings(plain, return_index=True)
    coordinates, numbers = shapely.get_coordinates(rings, return_index=True)
    points, is_edge = coordinates @ (1, 1j), numbers[1:] == numbers[:-1]
    starts, ends, numbers = points[:-1][is_edge], points[1:][is_edge], numbers[1:][is_edge]
    on_shell = _is_first(owners)[numbers]
    turns = _wall_directions((ends - starts)[on_shell], owners[numbers][on_shell])[owners]
    corners, numbers = _square_corners(starts / turns[numbers], ends / turns[numbers], numbers)
    corners *= turns[numbers]
    has_walls = ~np.isin(np.arange(len(plain)), owners[np.bincount(numbers, minlength=len(rings)) < 4])
    if not has_walls.any():
        return plain
    rows, wanted = np.flatnonzero(has_walls), has_walls[owners[numbers]]
    rings = shapely.linearrings(corners.real[wanted], corners.imag[wanted], indices=_renumbered(numbers[wanted]))
    squared = shapely.polygons(rings, indices=_renumbered(owners[has_walls[owners]]))
    is_valid = shapely.is_valid(squared)
    rows, squared = rows[is_valid], squared[is_valid]
    areas = shapely.area(plain[rows])
    fits = areas + shapely.area(squared) - 2 * shapely.area(shapely.intersection(squared, plain[rows])) < 0.22 * areas
    plain[rows[fits]] = squared[fits]
    return plain


def _is_first(groups: np.ndarray) -> np.ndarray:
    return np.diff(groups, prepend=-1) != 0


def _renumbered(groups: np.ndarray) -> np.ndarray:
    return _is_first(groups).cumsum() - 1


def _next_in_ring(rings: np.ndarray) -> np.ndarray:
    """Return the row that follows each row, where a ring's first follows its last."""
    following, is_first = np.arange(1, len(rings) + 1), _is_first(rings)
    following[np.roll(is_first, -1)] = np.flatnonzero(is_first)
    return following


def _wall_directions(steps: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Return the direction that each polygon's long edges agree on. Four times an angle is the same for all walls."""
    votes = np.abs(steps) ** 2 * np.exp(4j * np.angle(steps))
    return np.exp(1j * np.angle(np.add.reduceat(votes, np.flatnonzero(_is_first(owners)))) / 4)


def _square_corners(starts: np.ndarray, ends: np.ndarray, rings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Replace each run of edges that lie nearer one axis with a wall along it, at their mean place.

    Points are complex numbers. Return the corners between the walls, and each corner's ring.
    """
    long = np.abs(ends - starts) >= _SHORTEST_WALL
    steps, middles, rings = (ends - starts)[long], (ends + starts)[long] / 2, rings[long]
    upright, begins = np.abs(steps.imag) > np.abs(steps.real), np.empty(len(rings), bool)
    begins[_next_in_ring(rings)] = upright != upright[_next_in_ring(rings)]
    # The edges before a ring's first corner belong to its last wall.
    counts = np.bincount(rings, begins).astype(int)
    firsts = (counts.cumsum() - counts)[rings]
    has_walls = counts[rings] > 0
    walls = (firsts + (begins.cumsum() - 1 - firsts) % np.maximum(counts[rings], 1))[has_walls]
    lengths, along = np.abs(steps)[has_walls], np.where(upright, middles.real, middles.imag)[has_walls]
    places = np.bincount(walls, lengths * along) / np.bincount(walls, lengths)
    following = places[_next_in_ring(rings[begins])]
    return np.where(upright[begins], places + 1j * following, following + 1j * places), rings[begins]
