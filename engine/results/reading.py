"""Read a result of any release, and work out what people have done to it, with or without the plugin."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from ...core.destinations import ANALYSED_AREA, LayerPlace
from ...core.errors import InputError
from ...core.outputs import geopackages
from ...core.products import AREA, PRODUCTS, Product, identify
from ...core.provenance import Provenance
from ...core.result_store import REJECTED, SEEN, Mark, UndoStep, Written, area_file_beside, open_store
from ...core.reviews import CONFIRMED, DRAWN, ID, METHOD, MODEL_GRADE, QUEUE, REVIEWED, is_reviewed, new_ids
from ..vector.layers import Layer, mended_polygons, read_polygon_layer, vector_address
from .map_result import ROW, MapResult, area_layer, blank_stored, date_text, nulled
from .measures import remeasured, true_areas

# If most of so many outlines differ, a tool moved or simplified the whole layer. That is nobody's verdict.
_BULK = 20


def find_result(source: str, preferred: Product | None = None) -> tuple[LayerPlace, Product, str]:
    """Return a result's layer, its product and its description. A file of several must name one, or prefer one."""
    path, name = LayerPlace.parse(source)
    found = []
    try:
        names = [name] if name else [each for each, kind in pyogrio.list_layers(vector_address(path)) if kind]
        for each in names:
            about = pyogrio.read_info(vector_address(path), layer=each)
            description = (about["layer_metadata"] or {}).get("DESCRIPTION", "")
            if product := identify(description, about["fields"].tolist()):
                found.append((LayerPlace(path, each), product, description))
    except (DataSourceError, DataLayerError) as error:
        raise InputError(f"{source} is missing, damaged or not a vector layer; check the path.") from error
    if not found:
        raise InputError(f"{source} is not a result of Aftermap; choose a layer of {' or '.join(PRODUCTS)}.")
    if len(found := [each for each in found if each[1] is preferred] or found) > 1:
        listed = ", ".join(place.name for place, _, _ in found)
        raise InputError(f'{path.name} has the results {listed}; name one, as in "{found[0][0]}".')
    return found[0]


def read_result(source: str, analysed: str | None = None, preferred: Product | None = None) -> MapResult:
    """Return a whole result, with today's fields, every verdict marked, and measures that fit the outlines.

    `analysed` is a polygon layer that stands in for the analysed area that was written with it.
    """
    place, product, description = find_result(source, preferred)
    result = interpret(place, product, description, read_polygon_layer(str(place)))
    if not analysed:
        return result
    return replace(result, analysed=_area(read_polygon_layer(analysed, ANALYSED_AREA), result.layer))


def interpret(place: LayerPlace, product: Product, description: str, saved: Layer) -> MapResult:
    """Return the result that a file's layer holds."""
    record, layer = replace(Provenance.parse(description), product=product.name), _typed(saved, product)
    written, marks, undo = _read_store(place) if place.is_geopackage and ID in saved.fields else ([], [], [])
    stored = blank_stored(layer.fields[product.score_field], record.time)
    stored[ROW] = np.arange(len(saved.geometries), dtype=float)
    result = MapResult(product, layer, stored, record, _analysed_area(place, description, layer), marks, undo)
    columns = [np.array(column, object) for column in zip(*written)]
    known = {name: row for row, name in enumerate(columns[0].tolist())} if written else {}
    rows = np.array([known.get(name, -1) for name in result.ids.tolist()], int)
    found = rows >= 0
    for name, column in zip(Written._fields[2:], columns[2:]):
        values = column[rows[found]]
        is_known = ~pandas.isna(values)
        stored[name][np.flatnonzero(found)[is_known]] = values[is_known]
    reshaped = _reshaped(result, found, columns[1][rows[found]] if written else np.empty(0, object))
    result = _with_verdicts(_with_ids(result), reshaped)
    present = set(result.ids.tolist())
    rejections = {name: Mark(REJECTED, name, columns[1][row]) for name, row in known.items() if name not in present}
    rejections |= {each.id: each for each in marks if each.kind == REJECTED and each.id not in present}
    others = [each for each in marks if each.kind != REJECTED]
    if not any(each.kind == SEEN for each in others):
        others.append(Mark(SEEN, record.time, None, time=date_text(record)))
    result = replace(result, marks=[*others, *rejections.values()])
    return result.with_undo_steps(undo) if undo else result


def _read_store(place: LayerPlace) -> tuple[list[tuple[Any, ...]], list[Mark], list[UndoStep]]:
    with open_store(place) as store:
        marks, steps = [Mark(*row) for row in store.rows(Mark)], [UndoStep(*row) for row in store.rows(UndoStep)]
        return store.rows(Written), marks, steps


def _typed(saved: Layer, product: Product) -> Layer:
    """Return a layer with every review field in its own type. Other programs save them in types of their choice."""
    count, fields = len(saved.geometries), dict(saved.fields)
    texts = [name for name, kind in product.review_fields.items() if kind is str]
    for name in [*texts, product.grade_field] if product.grades else texts:
        fields[name] = _as_text(fields[name]) if name in fields else np.full(count, None, object)
    for name in (product.score_field, QUEUE, *([AREA] if AREA in fields else [])):
        numbers = pandas.to_numeric(pandas.Series(fields.get(name, np.full(count, np.nan))), errors="coerce")
        fields[name] = numbers.to_numpy(float, na_value=np.nan, copy=True)
    fields[QUEUE] = pandas.array(fields[QUEUE].round(), "Int64")
    marks = fields[REVIEWED]
    is_plain = isinstance(marks, np.ndarray) and marks.dtype == bool
    fields[REVIEWED] = marks.copy() if is_plain else np.array(list(map(is_reviewed, marks.tolist())), bool)
    if product.grades and MODEL_GRADE not in saved.fields:
        fields[MODEL_GRADE] = nulled(fields[product.grade_field], fields[REVIEWED])
    return saved._replace(fields=fields)


def _as_text(column: Any) -> np.ndarray:
    """Return a column as text. GeoJSON's reader takes text for dates, and a CSV's gives empty text for null."""
    if column.dtype == object:
        return nulled(column, pandas.isna(column) | (column == ""))
    texts = [
        value.isoformat().replace("+00:00", "Z") if hasattr(value, "isoformat") else str(value) for value in column
    ]
    return nulled(np.array(texts, object), pandas.isna(column))


def _reshaped(result: MapResult, found: np.ndarray, written_shapes: np.ndarray) -> np.ndarray:
    """Mark the rows whose outline is not the one that was written. Where that is not stored, the area tells."""
    shapes, reshaped = result.layer.geometries, np.zeros(len(result), bool)
    differs = shapely.to_wkb(shapes[found]) != written_shapes
    rows, then = np.flatnonzero(found)[differs], shapely.from_wkb(written_shapes[differs])
    # Not by the bytes alone: saving can turn a ring round, or make a polygon a multipolygon.
    now, was = (np.column_stack([shapely.bounds(each), shapely.length(each)]) for each in (shapes[rows], then))
    reshaped[rows] = (np.abs(now - was) > 1e-4 * was[:, -1:]).any(axis=1)
    if AREA in result.layer.fields and not found.all():
        stated = result.layer.fields[AREA][~found]
        reshaped[~found] = np.abs(true_areas(shapes[~found], result.layer) - stated) > 0.02 * stated + 0.2
    return reshaped & (reshaped.sum() < max(_BULK, 0.9 * len(result)))


def _with_ids(result: MapResult) -> MapResult:
    """Give an ID to each row that has none. Of the rows that share one, after a split, the largest keeps it."""
    ids, shapes = result.ids.copy(), result.layer.geometries
    if len(set(ids.tolist())) < len(ids):
        largest_first = np.argsort(-np.nan_to_num(shapely.area(shapes)), kind="stable")
        ids[largest_first[pandas.Series(ids[largest_first]).duplicated().to_numpy()]] = None
    if (lacking := pandas.isna(ids)).any():
        ids[lacking] = new_ids(shapely.bounds(shapes[lacking]).tolist(), ids[~lacking].tolist())
    return result.with_columns({ID: ids})


def _with_verdicts(result: MapResult, reshaped: np.ndarray) -> MapResult:
    """Mark as reviewed the rows that someone drew, reshaped or graded, and measure the changed outlines again."""
    product, fields = result.product, result.layer.fields
    is_new = pandas.isna(fields[METHOD]) & np.isnan(fields[product.score_field]) & ~result.reviewed
    drawn = reshaped | (is_new & pandas.isna(fields[MODEL_GRADE]) if product.grades else is_new)
    judged = result.reviewed | drawn
    if product.grades:
        grades, models = fields[product.grade_field], fields[MODEL_GRADE]
        for row in np.flatnonzero((grades != models) & ~pandas.isna(models)):
            judged[row] |= product.grade_named(grades[row]) not in (None, product.grade_named(models[row]))
    methods = fields[METHOD].copy()
    methods[judged & ~result.reviewed], methods[drawn] = CONFIRMED[METHOD], DRAWN[METHOD]
    result = result.with_columns({REVIEWED: judged, METHOD: methods})
    return remeasured(result, drawn | np.isnan(fields.get(AREA, np.zeros(len(result)))))


def _analysed_area(place: LayerPlace, description: str, layer: Layer) -> Layer | None:
    """Return the analysed area that was written with a result, or None if it is not there."""
    beside = place.beside(ANALYSED_AREA)
    if place.is_geopackage:
        described = geopackages.descriptions(place.path)
        names = [name for name in described if name.endswith(ANALYSED_AREA)]
        own = [name for name in names if name == f"{place.name}_{ANALYSED_AREA}"]
        own += [name for name in names if described[name] == description]
        # Editing a result's metadata changes its description. Alone in its file, it still owns the area.
        if len(set(described) - {"layer_styles", "changes"}) == 2:
            own += [
                name
                for name in names
                if Provenance.parse(description).time in ("", Provenance.parse(described[name]).time)
            ]
        beside = place.beside(own[0]) if own else LayerPlace(area_file_beside(place.path), "")
    with suppress(InputError):
        return _area(read_polygon_layer(str(beside)), layer) if beside.path.exists() else None
    return None


def _area(area: Layer, like: Layer) -> Layer:
    shapes = mended_polygons(area.geometries, area.crs, like.crs)
    return area_layer(shapes, true_areas(shapes, like), like)
