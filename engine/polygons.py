"""From scores to smooth polygons, block by block. Everything here is in a grid's pixels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import contourpy
import cv2
import numpy as np
import shapely

from .grid import Box
from .vectors import polygon_parts

# Scores are capped, so that an outline against nodata, which gets the lowest, follows the pixels' edge.
CAP = 6.0
# And kept away from zero, where an outline would pinch to a point.
_FLOOR = 0.05
_TOLERANCE = 0.2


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
    """The core and one pixel around it, from an array that covers `held`. At the bounds, the edge repeats."""
    wanted = core.grown(1)
    have = wanted.clipped(bounds)
    missing = (
        (have.top - wanted.top, wanted.bottom - have.bottom),
        (have.left - wanted.left, wanted.right - have.right),
    )
    return np.pad(array[have.within(held)], missing, mode="edge")


def outline(scores: np.ndarray, core: Box, values: np.ndarray | None = None) -> Outlines:
    """Where `scores` is positive, with the mean of `values` in each polygon. Both arrays have a rim."""
    inside = scores > 0
    if not inside.any():
        return Outlines(Shapes.of([]), Shapes.of([]))
    if inside.all():
        return Outlines(
            Shapes.of([]), Shapes(np.array([core.polygon]), np.array([1.0 if values is None else values.mean()]))
        )
    field = np.clip(scores, -CAP, CAP)
    # The outermost samples sit on the block's edge, so that neighbours' polygons meet there exactly.
    field[[0, -1]] = (field[[0, -1]] + field[[1, -2]]) / 2
    field[:, [0, -1]] = (field[:, [0, -1]] + field[:, [1, -2]]) / 2
    faint = np.abs(field) < _FLOOR
    field[faint] = np.where(field[faint] > 0, _FLOOR, -_FLOOR)
    x = np.clip(np.arange(core.left - 0.5, core.right + 1), core.left, core.right)
    y = np.clip(np.arange(core.top - 0.5, core.bottom + 1), core.top, core.bottom)
    traced: Any = contourpy.contour_generator(x, y, field, fill_type="ChunkCombinedOffsetOffset").filled(0, np.inf)
    (points,), (rings,), (shells,) = traced
    if points is None:
        return Outlines(Shapes.of([]), Shapes.of([]))
    points = np.round(points * 1024) / 1024
    polygons = shapely.from_ragged_array(
        shapely.GeometryType.POLYGON, points, (rings.astype(np.int64), shells.astype(np.int64))
    )
    means = (
        np.ones(len(polygons))
        if values is None
        else _patch_means(inside, values, points[rings[shells[:-1]]] - (core.left, core.top))
    )
    shapes = Shapes(polygons, means)
    is_cut = (shapely.bounds(polygons) == core).any(axis=1)
    return Outlines(_tidy(shapes.take(~is_cut)), shapes.take(is_cut))


def outline_mask(mask: np.ndarray, core: Box) -> Outlines:
    """Along the pixels' edges. The mask has a rim."""
    return outline(np.full((1, 1), CAP) if mask.all() else np.where(mask, np.float32(CAP), np.float32(-CAP)), core)


def _patch_means(inside: np.ndarray, values: np.ndarray, vertices: np.ndarray) -> np.ndarray:
    """The mean value of the patch of pixels that each vertex lies on."""
    count, patches = cv2.connectedComponents(inside.view(np.uint8))
    members = patches[inside]
    means = np.bincount(members, values[inside], count) / np.maximum(np.bincount(members, minlength=count), 1)
    # A vertex lies between up to four pixel centres, and those inside are all of one patch.
    low, high = np.floor(vertices + 0.5).astype(int), np.ceil(vertices + 0.5).astype(int)
    return means[
        np.max([patches[rows[:, 1], columns[:, 0]] for rows in (low, high) for columns in (low, high)], axis=0)
    ]


def _tidy(shapes: Shapes) -> Shapes:
    return Shapes(shapely.simplify(shapely.normalize(shapes.polygons), _TOLERANCE), shapes.values)


def join(blocks: Sequence[Outlines], area: shapely.Geometry | None = None) -> Shapes:
    """Every block's shapes, made whole across block edges and clipped to an area."""
    cut = Shapes.of([block.cut for block in blocks])
    merged = polygon_parts(np.array([shapely.disjoint_subset_union_all(cut.polygons)]))
    owner, piece = shapely.STRtree(shapely.point_on_surface(cut.polygons)).query(merged, "intersects")
    weights = shapely.area(cut.polygons[piece])
    means = np.bincount(owner, weights * cut.values[piece], len(merged)) / np.bincount(owner, weights, len(merged))
    shapes = Shapes.of([*(block.whole for block in blocks), _tidy(Shapes(merged, means))])
    if area is None:
        return shapes
    shapely.prepare(area)
    shapes = shapes.take(shapely.intersects(area, shapes.polygons))
    crossing = ~shapely.contains(area, shapes.polygons)
    parts, source = shapely.get_parts(shapely.intersection(shapes.polygons[crossing], area), return_index=True)
    return Shapes.of(
        [shapes.take(~crossing), Shapes(parts, shapes.values[crossing][source]).take(shapely.area(parts) > 0)]
    )
