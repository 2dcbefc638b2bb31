"""Compare, cut and join outlines that two runs or two people gave the same ground."""

from __future__ import annotations

import numpy as np
import shapely

from ...core.result_store import REJECTED, Mark
from ..vector.layers import Layer, mended_rows, polygon_parts
from ..vector.overlaps import covered, dissolved
from .map_result import MapResult
from .measures import true_areas

# Two outlines of one edge differ by about this much. A strip no wider than twice this is no feature.
_SLACK_METRES = 2.0
# With less than this share of it left, a cut outline was the same feature as what cut it.
_LEAST_REST = 0.3


def slack_of(layer: Layer) -> float:
    """Return how far two outlines of one edge may differ, in the layer's units."""
    shapes = layer.geometries[shapely.area(layer.geometries) > 0][:100]
    return (
        _SLACK_METRES * float(np.sqrt(shapely.area(shapes).sum() / true_areas(shapes, layer).sum()))
        if len(shapes)
        else 0
    )


def overlaps(these: np.ndarray, those: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rows of each pair of valid shapes that overlap, and the area that they share."""
    rows, others = shapely.STRtree(those).query(these, "intersects")
    shared = shapely.area(shapely.intersection(these[rows], those[others]))
    return rows[shared > 0], others[shared > 0], shared[shared > 0]


def best_pairs(rows: np.ndarray, others: np.ndarray, shared: np.ndarray) -> dict[int, int]:
    """Pair rows with others, one to one, the largest overlaps first."""
    pairs: dict[int, int] = {}
    taken = set()
    for row, other in np.column_stack([rows, others])[np.argsort(-shared, kind="stable")].tolist():
        if row not in pairs and other not in taken:
            pairs[row] = other
            taken.add(other)
    return pairs


def rest_of(
    shape: shapely.Geometry, cut: shapely.Geometry, slack: float, least: float = _LEAST_REST
) -> shapely.Geometry | None:
    """Return a shape less another, with no slivers, or None if less than the `least` share of it is left."""
    if shape.intersection(cut).area < 1e-3 * shape.area:
        return shape
    parts = polygon_parts(np.array([shape.difference(cut)]))
    # A rim around the cut can be long, and so large, yet it is only the same edge drawn again.
    cores = shapely.buffer(parts, -slack)
    parts = polygon_parts(shapely.intersection(parts, shapely.buffer(cores, 2 * slack, quad_segs=2)))
    if not len(parts) or shapely.area(parts).sum() < least * shape.area:
        return None
    return parts[0] if len(parts) == 1 else shapely.multipolygons(parts)


def bridged(first: shapely.Geometry, second: shapely.Geometry, slack: float) -> shapely.Geometry:
    """Return two shapes as one, across any gap of up to `slack`."""
    both = first.union(second)
    closed = both.buffer(slack, join_style="mitre").buffer(-slack, join_style="mitre")
    seam = shapely.intersection_all([closed, first.buffer(slack), second.buffer(slack)])
    parts = polygon_parts(np.array([both.union(seam)]))
    return parts[0] if len(parts) == 1 else shapely.multipolygons(parts)


def true_rejections(result: MapResult) -> list[Mark]:
    """Return the rejections, less the rows that were deleted because a person's outline took their place."""
    marks = [each for each in result.marks_of(REJECTED) if each.shape]
    shapes, kept = (
        mended_rows(result.shapes_of(REJECTED)),
        dissolved(mended_rows(result.layer.geometries[result.reviewed])),
    )
    return [each for each, is_free in zip(marks, covered(shapes, kept) < shapely.area(shapes) / 2) if is_free]
