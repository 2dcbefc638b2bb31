"""Which image saw which ground, and which of two is the newer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyproj
import shapely

from ...core.errors import InputError
from ...core.result_store import SEEN, Mark
from ..raster.ground import reproject
from ..vector.layers import mended_polygons, polygon_parts
from .map_result import MAPPED_AT, MapResult, area_layer
from .measures import true_areas

Age = tuple[str, str]  # an image's date and the time of its run. The greater is the newer


class View(NamedTuple):
    """The ground that one run saw clearly."""

    age: Age
    ground: shapely.Geometry
    mark: Mark


def views_of(result: MapResult, by_date: bool = True) -> list[View]:
    """Return a result's views: one, or several after a merge. Unless `by_date`, only the time of the run counts."""
    whole = shapely.union_all(result.analysed.geometries) if result.analysed else shapely.Polygon()
    return [
        View((by_date * (each.time or ""), each.id), shapely.from_wkb(each.shape) if each.shape else whole, each)
        for each in result.marks_of(SEEN)
    ]


def newest_on_top(views: Sequence[View]) -> list[Mark]:
    """Return the marks of the views, each less the ground that a newer one saw."""
    marks: list[Mark] = []
    covered = shapely.Polygon()
    for age in sorted({each.age for each in views}, reverse=True):
        alike = [each for each in views if each.age == age]
        ground = shapely.union_all([each.ground for each in alike])
        if len(own := polygon_parts(np.array([ground.difference(covered)]))):
            marks.append(alike[0].mark._replace(shape=shapely.multipolygons(own).wkb))
        covered = covered.union(ground)
    return marks


def within(result: MapResult, area: shapely.Geometry) -> MapResult:
    """Return a result whose views and analysed area end at an area's edge."""
    if not result.analysed:
        return result
    seen = [each.mark._replace(shape=each.ground.intersection(area).wkb) for each in views_of(result)]
    parts = polygon_parts(shapely.intersection(result.analysed.geometries, area))
    marks = [*seen, *(each for each in result.marks if each.kind != SEEN)]
    return replace(result, analysed=area_layer(parts, true_areas(parts, result.layer), result.layer), marks=marks)


def with_refinement_time(result: MapResult) -> MapResult:
    """Return a result whose runs count as later than the same runs in a copy that was refined earlier, or never."""
    if not result.undo:
        return result

    def later(time: str) -> str:
        return f"{time.partition('|')[0]}|{result.undo[-1].time}"

    stored = result.stored | {MAPPED_AT: np.array(list(map(later, result.stored[MAPPED_AT])), object)}
    marks = [each._replace(id=later(each.id)) if each.kind == SEEN else each for each in result.marks]
    return replace(result, stored=stored, marks=marks, undo=[])


def in_crs(result: MapResult, crs: pyproj.CRS | None) -> MapResult:
    """Return a result with its rows, its marks and its analysed area in another CRS."""
    own, area = result.layer.crs, result.analysed
    if own == crs:
        return result
    if own is None or crs is None:
        raise InputError("One result has a CRS and another has none; map both from georeferenced imagery.")
    marked = reproject(shapely.from_wkb(np.array([each.shape for each in result.marks], object)), own, crs)
    return replace(
        result,
        layer=result.layer._replace(geometries=reproject(result.layer.geometries, own, crs), crs=crs),
        analysed=area and area._replace(geometries=mended_polygons(area.geometries, own, crs), crs=crs),
        marks=[
            each._replace(shape=shape) for each, shape in zip(result.marks, shapely.to_wkb(shapely.make_valid(marked)))
        ],
    )
