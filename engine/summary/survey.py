"""A result made ready to count: its shapes in true metres, its grades as numbers, and its order from worst to best."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas
import pyproj
import shapely
from affine import Affine

from ...core.errors import InputError
from ...core.inputs.sources import file_name
from ...core.options import Extent
from ...core.products import AREA
from ...core.provenance import PART
from ...core.result_store import REJECTED
from ...core.summary.totals import OTHER_GRADE, Grade, all_grades
from ..raster.ground import apply_affine, in_degrees, reproject
from ..results.map_result import MapResult
from ..results.measures import ground_of
from ..results.reading import read_result
from ..vector.layers import Layer, likely_crs, mended_polygons, mended_rows, polygon_parts


def only_where(chosen: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the values as objects, with None in the place of those not chosen."""
    return np.where(chosen, values, np.array(None))


class Plane:
    """An equal-area plane near a layer, in metres, and the ways to and from it."""

    def __init__(self, layer: Layer) -> None:
        self.crs, self._ground = layer.crs, ground_of(layer, layer.geometries)
        self.is_on_earth = self._ground.plane is not None

    def bring(self, shapes: np.ndarray, crs: pyproj.CRS | None) -> np.ndarray:
        """Return shapes on the plane, or None for one that has no place there."""
        if self.is_on_earth:
            moved = reproject(shapes, crs, self._ground.plane)
        else:
            moved = self._ground.in_metres(reproject(shapes, crs, self.crs))
        return only_where(np.isfinite(shapely.bounds(moved)).all(axis=1), moved)

    def bring_large(self, shapes: np.ndarray, crs: pyproj.CRS | None) -> np.ndarray:
        """Return valid polygons on the plane. A long straight edge is a curve there."""
        steps = np.maximum(np.nan_to_num(shapely.length(shapes)), 1e-9) / 128
        return mended_rows(self.bring(shapely.segmentize(shapes, steps), crs))

    def send(self, shapes: np.ndarray, crs: pyproj.CRS | None) -> np.ndarray:
        if self.is_on_earth:
            return reproject(shapes, self._ground.plane, crs)
        metres_a_unit = shapely.get_x(self._ground.in_metres(shapely.points([(1, 0)])))[0]
        return reproject(apply_affine(shapes, Affine.scale(1 / metres_a_unit)), self.crs, crs)

    def degrees(self, points: np.ndarray) -> np.ndarray:
        """Return each point's longitude and latitude, or NaN if the result is not on the Earth."""
        return in_degrees(points, self._ground.plane)


def inner_points(shapes: np.ndarray) -> np.ndarray:
    """Return a point inside each shape, which stands for it in counts and coordinates. None where it is empty."""
    points = shapely.point_on_surface(shapes)
    return only_where(~shapely.is_empty(points), points)


class Survey:
    """Shapes here are on `plane`."""

    def __init__(self, result: MapResult, analysed: Layer, is_part: bool = False) -> None:
        self.result, self.product, self.is_part = result, result.product, is_part
        self.plane = Plane(analysed)
        parts = polygon_parts(self.plane.bring_large(analysed.geometries, analysed.crs))
        self.analysed = shapely.disjoint_subset_union_all(parts)
        shapely.prepare(self.analysed)
        self.points = self.plane.bring(inner_points(result.layer.geometries), result.layer.crs)
        self.grades = all_grades(self.product)
        self.rejected = len(result.marks_of(REJECTED))

    def __len__(self) -> int:
        return len(self.result)

    @cached_property
    def outline(self) -> shapely.Geometry:
        """Return the analysed area with its gaps filled in."""
        rings = shapely.get_exterior_ring(shapely.get_parts(self.analysed))
        return shapely.disjoint_subset_union_all(shapely.polygons(rings))

    def shapes_of(self, rows: np.ndarray) -> np.ndarray:
        layer = self.result.layer
        return mended_rows(self.plane.bring(layer.geometries[rows], layer.crs))

    @cached_property
    def shapes(self) -> np.ndarray:
        return self.shapes_of(np.arange(len(self)))

    @cached_property
    def areas(self) -> np.ndarray:
        return np.nan_to_num(shapely.area(self.shapes))

    @cached_property
    def grade_numbers(self) -> np.ndarray:
        """Return each feature's place in `grades`, or 0 if the product has none."""
        if not self.grades:
            return np.zeros(len(self), int)
        codes, texts = pandas.factorize(self.result.layer.fields[self.product.grade_field], use_na_sentinel=False)
        return np.array([self.grades.index(self.product.grade_named(text) or OTHER_GRADE) for text in texts], int)[
            codes
        ]

    def _graded(self, grades: list[Grade]) -> np.ndarray:
        """Mark the features of these grades. Where the product has none, every feature is a hit."""
        return np.array([each in grades for each in self.grades] or [True])[self.grade_numbers]

    @property
    def hit(self) -> np.ndarray:
        return self._graded([each for each in self.grades if each.affected])

    @property
    def flagged(self) -> np.ndarray:
        return self._graded([each for each in self.product.grades if each.flagged])

    @property
    def seen(self) -> np.ndarray:
        return self._graded([each for each in self.grades if each.analysed])

    @cached_property
    def worst_first(self) -> np.ndarray:
        """Order the rows by size, or else by grade. Within a grade: the reviewed first, then by size times score."""
        if not self.grades:
            return np.argsort(-self.areas, kind="stable")
        fields = self.result.layer.fields
        scores = np.nan_to_num(fields[self.product.score_field], nan=1) * np.nan_to_num(fields.get(AREA, 1))
        return np.lexsort((-scores, ~self.result.reviewed, self.grade_numbers))


def read_survey(source: str, analysed_area: str | None, extent: Extent | None = None) -> Survey:
    """Read a result with its analysed area, or the part of both that lies in an extent."""
    result = read_result(source, analysed_area).with_measures()
    if (analysed := result.analysed) is None:
        raise InputError(
            "The result's analysed area was not found, and totals must say where nothing was looked at; "
            "give it as 'Analysed area' (--analysed-area), under the advanced parameters."
        )
    if not len(polygon_parts(analysed.geometries)):
        raise InputError("The analysed area is empty; choose the layer that was made with the result.")
    if extent:
        result, analysed = _within(result, analysed, extent)
    survey = Survey(result, analysed, bool(extent) or PART in result.record.facts)
    found = survey.points[survey.seen]
    if len(found) and not shapely.intersects(shapely.envelope(survey.analysed), found).any():
        raise InputError("The result lies outside the analysed area; choose the layer that was made with it.")
    return survey


def _within(result: MapResult, analysed: Layer, extent: Extent) -> tuple[MapResult, Layer]:
    crs = analysed.crs
    box = mended_polygons(np.array([shapely.box(*extent[:4])]), pyproj.CRS(extent.crs) if extent.crs else crs, crs)
    box = shapely.union_all(box)
    parts = shapely.intersection(mended_rows(analysed.geometries), box)
    if not len(polygon_parts(parts)):
        raise InputError("The extent lies outside the analysed area; give it in the result's CRS.")
    inside = shapely.intersects(box, inner_points(result.layer.geometries))
    return replace(result.take(inside), marks=[]), Layer(polygon_parts(parts), {}, crs)


def require_crs(layer: Layer, source: str, survey: Survey) -> Layer:
    """Return a layer that goes with a result, or refuse it if it cannot be placed beside it."""
    crs = layer.crs or likely_crs(layer.geometries, None, survey.plane.crs)
    if crs is None and survey.plane.is_on_earth:
        raise InputError(f"{file_name(source)} has no CRS, and is not in degrees; assign one to the layer.")
    return layer._replace(crs=crs)
