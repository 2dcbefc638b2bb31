"""Trace scores as smooth polygons, block by block. Everything here is in a grid's pixels."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import contourpy
import cv2
import numpy as np
import shapely

from ..raster.grid import Box
from .layers import polygon_parts

# Scores are capped, so that an outline against nodata, which gets the lowest, follows the pixels' edge.
CAP = 6.0
# And kept away from zero, where an outline would pinch to a point.
_FLOOR = 0.05
_TOLERANCE = 0.2
# Tracing takes some 40 bytes a pixel, so a block is traced in parts of at most this side.
_PART = 832


class Shapes(NamedTuple):
    polygons: np.ndarray
    values: np.ndarray

    def take(self, chosen: np.ndarray) -> Shapes:
        return Shapes(self.polygons[chosen], self.values[chosen])

    @classmethod
    def of(cls, many: Sequence[Shapes]) -> Shapes:
        return cls(
            np.concatenate([np.empty(0, object), *(each.polygons for each in many)]),
            np.concatenate([[], *(each.values for each in many)]),
        )


class Outlines(NamedTuple):
    """One block's shapes: those that are finished, and those that its edge cuts."""

    whole: Shapes
    cut: Shapes


def with_rim(array: np.ndarray, held: Box, core: Box, bounds: Box) -> np.ndarray:
    """Return the core and one pixel around it, from an array that covers `held`. At the bounds, the edge repeats."""
    wanted = core.grown(1)
    have = wanted.clipped(bounds)
    missing = (
        (have.top - wanted.top, wanted.bottom - have.bottom),
        (have.left - wanted.left, wanted.right - have.right),
    )
    return np.pad(array[have.within(held)], missing, mode="edge")


def outline(scores: np.ndarray, core: Box, value_of: Callable[[np.ndarray], np.ndarray] | None = None) -> Outlines:
    """Trace where `scores`, which has a rim, is positive. Each polygon gets the mean of `value_of` its scores."""
    xs, ys = (
        np.linspace(start, end, (end - start - 1) // _PART + 2).astype(int).tolist()
        for start, end in (core[::2], core[1::2])
    )
    parts = [Box(left, top, right, bottom) for top, bottom in zip(ys, ys[1:]) for left, right in zip(xs, xs[1:])]
    traced = [_trace(scores[part.grown(1).within(core.grown(1))], part, value_of) for part in parts]
    return Outlines(*map(Shapes.of, zip(*traced)))


def _trace(scores: np.ndarray, core: Box, value_of: Callable[[np.ndarray], np.ndarray] | None) -> Outlines:
    inside = scores > 0
    if not inside.any():
        return Outlines(Shapes.of([]), Shapes.of([]))
    if inside.all():
        mean = 1.0 if value_of is None else value_of(scores).mean()
        return Outlines(Shapes.of([]), Shapes(np.array([core.polygon]), np.array([mean])))
    rows, columns = (_lines_near(inside, axis) for axis in (1, 0))
    if len(rows) * len(columns) < scores.size:
        scores = scores.take(rows, axis=0).take(columns, axis=1)
    field = np.clip(scores, -CAP, CAP)
    # The outermost samples sit on the block's edge, so that neighbours' polygons meet there exactly.
    field[[0, -1]] = (field[[0, -1]] + field[[1, -2]]) / 2
    field[:, [0, -1]] = (field[:, [0, -1]] + field[:, [1, -2]]) / 2
    faint = np.abs(field) < _FLOOR
    field[faint] = np.where(field[faint] > 0, _FLOOR, -_FLOOR)
    x = np.clip(columns + (core.left - 0.5), core.left, core.right)
    y = np.clip(rows + (core.top - 0.5), core.top, core.bottom)
    (points,), (rings,), (shells,) = filled_contours(x, y, field, 0, contourpy.FillType.ChunkCombinedOffsetOffset)
    if points is None:
        return Outlines(Shapes.of([]), Shapes.of([]))
    points = np.round(points * 1024) / 1024
    polygons = shapely.from_ragged_array(
        shapely.GeometryType.POLYGON, points, (rings.astype(np.int64), shells.astype(np.int64))
    )
    means = np.ones(len(polygons))
    if value_of:
        across, down = (points[rings[shells[:-1]]] - (core.left - 0.5, core.top - 0.5)).T
        vertices = [np.interp(place, kept, np.arange(len(kept))) for place, kept in ((down, rows), (across, columns))]
        means = _patch_means(scores, value_of, *vertices)
    shapes = Shapes(polygons, means)
    is_cut = (shapely.bounds(polygons) == core).any(axis=1)
    return Outlines(_simplified(shapes.take(~is_cut)), shapes.take(is_cut))


def filled_contours(x: np.ndarray, y: np.ndarray, field: np.ndarray, level: float, form: contourpy.FillType) -> Any:
    """Trace where a finite field is above a level. On a house, `contour_generator`'s checks cost five times this."""
    columns, rows = np.empty((2, *field.shape))
    columns[:], rows[:] = x, y[:, None]
    return contourpy.SerialContourGenerator(
        columns,
        rows,
        field,
        None,  # type: ignore[arg-type]
        corner_mask=False,
        line_type=contourpy.LineType.Separate,
        fill_type=form,
        quad_as_tri=False,
        z_interp=contourpy.ZInterp.Linear,
    ).filled(level, np.inf)


def outline_mask(mask: np.ndarray, core: Box) -> Outlines:
    """Trace a mask, which has a rim, along its pixels' edges."""
    if mask.all():
        return _trace(np.full((1, 1), CAP), core, None)
    return outline(np.where(mask, np.float32(CAP), np.float32(-CAP)), core)


def _lines_near(inside: np.ndarray, along: int) -> np.ndarray:
    """Return the rows, or columns, that outlines depend on. Tracing takes as long over empty ground as over any."""
    wanted = np.convolve(inside.any(axis=along), np.ones(3, bool), "same")
    wanted[:2] = wanted[-2:] = True
    return np.flatnonzero(wanted) if wanted.mean() < 0.9 else np.arange(len(wanted))


def _patch_means(
    scores: np.ndarray, value_of: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Return the mean value of the patch of pixels that each vertex lies on."""
    inside = scores > 0
    count, patches = cv2.connectedComponents(inside.view(np.uint8))
    members = patches[inside]
    means = np.bincount(members, value_of(scores[inside]), count) / np.maximum(np.bincount(members, minlength=count), 1)
    # A vertex lies between up to four pixel centres, and those inside are all of one patch.
    near = itertools.product(*((np.floor(each).astype(int), np.ceil(each).astype(int)) for each in (rows, columns)))
    return means[np.max([patches[place] for place in near], axis=0)]


def simplify(polygons: np.ndarray, tolerance: float) -> np.ndarray:
    """Simplify outlines. Preserving topology takes ten times as long, so it is done only where it proves needed."""
    simple = shapely.simplify(polygons, tolerance, preserve_topology=False)
    whole = (
        (shapely.get_type_id(simple) == shapely.GeometryType.POLYGON)
        & (shapely.get_num_interior_rings(simple) == shapely.get_num_interior_rings(polygons))
        & (np.abs(shapely.area(simple) - shapely.area(polygons)) < tolerance * shapely.length(simple) / 2)
    )
    simple[~whole] = shapely.simplify(polygons[~whole], tolerance)
    return simple


def _simplified(shapes: Shapes) -> Shapes:
    return Shapes(simplify(shapely.normalize(shapes.polygons), _TOLERANCE), shapes.values)


def join(blocks: Sequence[Outlines], area: shapely.Geometry | None = None) -> Shapes:
    """Merge every block's shapes across the blocks' edges, and clip them to an area."""
    cut = Shapes.of([block.cut for block in blocks])
    merged = polygon_parts(np.array([shapely.disjoint_subset_union_all(cut.polygons)]))
    owner, piece = shapely.STRtree(shapely.point_on_surface(cut.polygons)).query(merged, "intersects")
    weights = shapely.area(cut.polygons[piece])
    means = np.bincount(owner, weights * cut.values[piece], len(merged)) / np.bincount(owner, weights, len(merged))
    shapes = Shapes.of([*(block.whole for block in blocks), _simplified(Shapes(merged, means))])
    if area is None:
        return shapes
    shapely.prepare(area)
    shapes = shapes.take(shapely.intersects(area, shapes.polygons))
    crossing = ~shapely.contains(area, shapes.polygons)
    parts, source = shapely.get_parts(shapely.intersection(shapes.polygons[crossing], area), return_index=True)
    return Shapes.of(
        [shapes.take(~crossing), Shapes(parts, shapes.values[crossing][source]).take(shapely.area(parts) > 0)]
    )
