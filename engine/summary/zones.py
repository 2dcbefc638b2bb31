"""The ground that totals are added up by: the user's districts, or else hexagons."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas
import shapely

from ...core.errors import InputError, OptionError
from ...core.progress import Progress
from ..vector.layers import Layer, read_polygon_layer
from .survey import Survey, inner_points, require_crs

_USUAL_HEXAGONS, _MOST_HEXAGONS = 60, 100_000
_SIZES = [step * 10**power for power in range(1, 6) for step in (5, 10, 20)]
_ROW_HEIGHT = math.sqrt(3) / 2  # of hexagons one across
_CORNERS = np.array([(math.sin(angle), math.cos(angle)) for angle in np.arange(6) * math.tau / 6]) / math.sqrt(3)


@dataclass(frozen=True)
class Zones:
    """A zone's number is its row in `layer`. The number after the last stands for everywhere else."""

    names: list[str]
    shapes: np.ndarray  # on the survey's plane
    layer: Layer  # to write the totals on
    catchments: np.ndarray  # what a feature must lie in. A hexagon's is whole, where its shape is cut to the map

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def _smallest_last(self) -> np.ndarray:
        return np.argsort(np.nan_to_num(shapely.area(self.catchments)), kind="stable")[::-1]

    def locate(self, points: np.ndarray) -> np.ndarray:
        """Return the zone of each point. One on a border gets only one, so that the rows add up."""
        order, zones = self._smallest_last, np.full(len(points), len(self))
        held_by, held = shapely.STRtree(points).query(self.catchments[order], "intersects")
        zones[held] = order[held_by]
        return zones

    def add_up(self, zones: np.ndarray, amounts: np.ndarray) -> np.ndarray:
        return np.bincount(zones, amounts, len(self) + 1)

    def share_out(self, shapes: np.ndarray, measure: np.ufunc) -> np.ndarray:
        """Add up `shapely.area` or `shapely.length` by zone, cutting the shapes at the borders."""
        shapely.prepare(self.catchments)
        zones, rows = shapely.STRtree(shapes).query(self.catchments, "intersects")
        pieces, around = shapes[rows], self.catchments[zones]
        crossing = ~shapely.contains_properly(around, pieces)
        pieces[crossing] = shapely.intersection(pieces[crossing], around[crossing])
        amounts, wholes = measure(pieces), np.nan_to_num(measure(shapes))
        # A road that runs along a border lies in both zones.
        amounts *= np.minimum(1, wholes / np.maximum(np.bincount(rows, amounts, len(shapes)), 1e-9))[rows]
        sums = self.add_up(zones, amounts).astype(float)
        rest = wholes.sum() - sums.sum()
        sums[-1] = rest if rest >= 0.5 else 0  # Less is what rounding leaves between neighbours.
        return sums


def read_districts(source: str, name_field: str | None, survey: Survey, progress: Progress) -> Zones:
    layer = require_crs(read_polygon_layer(source), source, survey)
    if not (placed := shapely.length(layer.geometries) > 0).all():  # In a table, such a row would read as not analysed.
        progress.warn(f"{(~placed).sum():,} row(s) of the districts have no shape, and are left out.")
        layer = layer.take(placed)
    columns = {name.lower(): column for name, column in layer.fields.items()}
    if name_field and name_field.lower() not in columns:
        raise InputError(f"The districts have no field {name_field}; choose one of {', '.join(layer.fields)}.")
    shapes = _without_overlaps(survey.plane.bring_large(layer.geometries, layer.crs), progress)
    if not shapely.intersects(survey.analysed, shapes).any():
        raise InputError("No district lies on the map; check the districts' layer and its CRS.")
    column = columns[name_field.lower()] if name_field else likely_names(layer)
    texts = ["" if pandas.isna(value) else " ".join(str(value).split()) for value in column.tolist()]
    names = [text or f"District {number}" for number, text in enumerate(texts, 1)]
    return Zones(names, shapes, layer, shapes)


def likely_names(layer: Layer) -> np.ndarray:
    """Return the text field that best tells the rows apart and looks least like a code. Finer levels come later."""

    def merit(name: str) -> tuple[bool, int]:
        texts = {value for value in layer.fields[name].tolist() if isinstance(value, str) and value.strip()}
        # Two districts can share a name, where no two share a code.
        worth = sum(1 if any(map(str.isdigit, text)) else 2 for text in texts)
        return bool(texts) and name.lower() == "name", worth

    best = max(reversed(layer.fields), key=merit, default=None)
    return layer.fields[best] if best and merit(best)[1] else np.full(len(layer.geometries), None, object)


def _without_overlaps(shapes: np.ndarray, progress: Progress) -> np.ndarray:
    """Take out of each district the smaller ones that lie in it, as when a file mixes provinces with towns."""
    outer, inner = shapely.STRtree(inner_points(shapes)).query(shapes, "contains")
    ranks = np.argsort(np.argsort(np.nan_to_num(shapely.area(shapes)), kind="stable"))
    nested, cut = ranks[inner] < ranks[outer], shapes.copy()
    for large, small in zip(outer[nested], inner[nested]):
        cut[large] = shapely.difference(cut[large], shapes[small])
    if nested.any():
        progress.warn("Some districts overlap. Ground that two share is counted only in the smaller one.")
    return cut


def make_hexagons(survey: Survey, size: float | None) -> Zones:
    """Return the hexagons that hold analysed ground or a feature, from north to south, cut to the map's outline."""
    outline = survey.outline
    ideal = math.sqrt(outline.area / _USUAL_HEXAGONS / _ROW_HEIGHT)
    size = size or min(_SIZES, key=lambda each: abs(math.log(each / ideal)))
    shapely.prepare(outline)
    strays = survey.points[~shapely.intersects(outline, survey.points) & ~shapely.is_missing(survey.points)]
    boxes = shapely.bounds(np.concatenate([shapely.get_parts(outline), strays])) / np.tile(
        (size, size * _ROW_HEIGHT), 2
    )
    spans = np.unique(np.floor(boxes).astype(int) + np.array([-1, 0, 2, 2]), axis=0)
    if np.prod(spans[:, 2:] - spans[:, :2], axis=1, dtype=float).sum() > _MOST_HEXAGONS:
        raise OptionError(f"Hexagons of {size:g} m would be too many; give a larger 'Hexagon size' (--hexagon-size).")
    cells = [np.mgrid[1 - north : 1 - south, west:east].reshape(2, -1).T for west, south, east, north in spans]
    down, across = np.unique(np.concatenate(cells), axis=0).T
    centres = np.column_stack([across + down % 2 / 2, -down * _ROW_HEIGHT])
    whole = shapely.polygons(((centres[:, None] + _CORNERS) * size).round(6))
    shapes = whole.copy()
    at_edge = ~shapely.contains_properly(outline, whole)
    shapes[at_edge] = shapely.intersection(whole[at_edge], outline)
    on_map = shapely.area(shapes) > 1
    kept = on_map.copy()
    kept[shapely.STRtree(whole).query(strays, "intersects")[1]] = True
    shapes = np.where(on_map, shapes, whole)[kept]
    names = [f"Hexagon {number}" for number in range(1, len(shapes) + 1)]
    longitudes, latitudes = survey.plane.degrees(inner_points(shapes)).T
    layer = Layer(survey.plane.send(shapes, survey.plane.crs), {"lon": longitudes, "lat": latitudes}, survey.plane.crs)
    return Zones(names, shapes, layer, whole[kept])


def separate_areas(survey: Survey) -> Zones:
    """Group the parts of the analysed area. A group is further from the others than half of its own width."""
    parts = shapely.get_parts(survey.outline)
    bounds = shapely.bounds(parts)
    margins = (bounds[:, 2:] - bounds[:, :2]).max(axis=1, keepdims=True) / 4
    groups = shapely.get_parts(shapely.union_all(shapely.box(*(bounds + margins * (-1, -1, 1, 1)).T)))
    names = [f"Area {number}" for number in range(1, len(groups) + 1)]
    shapes = shapely.intersection(groups, survey.outline)
    return Zones(names, shapes, Layer(shapes, {}, None), groups)
