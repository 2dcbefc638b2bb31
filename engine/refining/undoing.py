"""Keep the model's rows as they were before a refinement, and put them back."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pyarrow
import shapely
from pyarrow import feather

from ...core.reviews import ID, MODEL_GRADE
from ..results.map_result import MAPPED_AT, MapResult, blank_stored
from ..vector.layers import Layer, layer_column
from .remapping import with_outlines

_SHAPE, _MAPPED_AT = ":shape", ":mapped_at"


def model_rows(result: MapResult) -> bytes:
    """Return what a refinement may change: the unreviewed rows' grades, or with no grades, those rows whole."""
    product, rows = result.product, result.take(~result.reviewed)
    if product.grades:
        columns = {name: rows.layer.fields[name] for name in (ID, product.score_field, product.grade_field)}
    else:
        columns = rows.layer.fields | {
            _SHAPE: shapely.to_wkb(rows.layer.geometries),
            _MAPPED_AT: rows.stored[MAPPED_AT],
        }
    feather.write_feather(pyarrow.table(columns), sink := pyarrow.BufferOutputStream(), compression="zstd")
    return sink.getvalue().to_pybytes()


def with_model_rows(result: MapResult, content: bytes) -> MapResult:
    """Return a result with those rows back, except where a person has given a verdict since."""
    product, table = result.product, feather.read_table(pyarrow.BufferReader(content))
    if product.grades:
        numbers = {name: row for row, name in enumerate(table[ID].to_pylist())}
        earlier = np.array([numbers.get(name, -1) for name in result.ids.tolist()], int)
        rows = np.flatnonzero((earlier >= 0) & ~result.reviewed)
        scores, grades = (table[name].to_numpy()[earlier[rows]] for name in (product.score_field, product.grade_field))
        return with_grades(result, rows, scores, grades)
    shapes, mapped_at = shapely.from_wkb(table[_SHAPE].to_numpy()), table[_MAPPED_AT].to_numpy()
    frame = table.drop_columns([_SHAPE, _MAPPED_AT]).to_pandas()
    fields = {name: layer_column(frame[name]) for name in frame if name in result.layer.fields}
    stored = blank_stored(fields[product.score_field], "") | {MAPPED_AT: mapped_at}
    return with_outlines(result, replace(result, layer=Layer(shapes, fields, result.layer.crs), stored=stored))


def with_grades(result: MapResult, rows: np.ndarray, scores: np.ndarray, grades: np.ndarray) -> MapResult:
    """Return a result in which the model gives these rows other scores and grades."""
    product = result.product
    columns = {
        name: result.layer.fields[name].copy() for name in (product.score_field, product.grade_field, MODEL_GRADE)
    }
    for column, values in zip(columns.values(), (scores, grades, grades)):
        column[rows] = values
    return result.with_columns(columns)
