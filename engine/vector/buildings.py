"""The rows of a layer that are buildings, each counted once."""

from __future__ import annotations

import numpy as np
import shapely

from ...core.reviews import REVIEWED, may_be_reviewed
from .layers import Layer

# OpenStreetMap's keys for areas that need not be buildings.
_OTHER_KEYS = ("landuse", "natural", "leisure", "amenity", "boundary", "place", "highway", "waterway", "other_tags")
# Two outlines of one building share at least this much of their union. Neighbours share almost nothing.
_SAME_BUILDING = 0.6


def is_building(layer: Layer) -> np.ndarray:
    """Mark every row, except those that OpenStreetMap's tags show to be something else."""
    if "building" not in layer.fields:
        return np.ones(len(layer.geometries), bool)
    tags = np.asarray(layer.fields["building"], object)
    is_other = (shapely.get_dimensions(layer.geometries) < 2) | ("osm_way_id" in layer.fields)
    for key in set(_OTHER_KEYS) & set(layer.fields):
        is_other |= _is_text(layer.fields[key])
    return np.array([not isinstance(tag, str) or tag != "no" for tag in tags], bool) & (_is_text(tags) | ~is_other)


def _is_text(column: np.ndarray) -> np.ndarray:
    return np.array([isinstance(value, str) and value != "" for value in np.asarray(column, object)], bool)


def is_duplicate(shapes: np.ndarray, layer: Layer) -> np.ndarray:
    """Mark the rows whose building an earlier row has too, or a reviewed one. `shapes` are the rows', mended."""
    first, second = pairs = shapely.STRtree(shapes).query(shapes)
    first, second = pairs[:, first < second]
    boxes, areas = shapely.bounds(shapes), shapely.area(shapes)
    # Boxes rule out most neighbours, at a small part of the cost.
    common = np.minimum(boxes[first, 2:], boxes[second, 2:]) - np.maximum(boxes[first, :2], boxes[second, :2])
    may_be = common.prod(axis=1) >= _SAME_BUILDING * np.maximum(areas[first], areas[second])
    first, second = first[may_be], second[may_be]
    shared = shapely.area(shapely.intersection(shapes[first], shapes[second]))
    same = shared >= _SAME_BUILDING * (areas[first] + areas[second] - shared)
    marks = layer.fields[REVIEWED].tolist() if REVIEWED in layer.fields else [None] * len(shapes)
    duplicate = np.zeros(len(shapes), bool)
    for one, other in zip(first[same], second[same]):
        if not (duplicate[one] or duplicate[other]):
            duplicate[one if may_be_reviewed(marks[other]) and not may_be_reviewed(marks[one]) else other] = True
    return duplicate
