"""A result in memory: its layer, with all that its file remembers about it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from ...core.destinations import ANALYSED_AREA
from ...core.outputs.rule import Destination
from ...core.products import AREA, Product
from ...core.provenance import Provenance
from ...core.result_store import REJECTED, Mark, UndoStep, Written
from ...core.reviews import ID, IMAGE_DATE, MODEL_GRADE, REVIEWED, UNREVIEWED, new_ids
from ..output.outputs import Result, write_results
from ..vector.layers import Layer

# The keys of `MapResult.stored`. All but the last are columns of `Written`.
FIRST_SCORE, DESTRUCTION, SOURCE, FEATURES, MAPPED_AT = Written._fields[2:]
ROW = "row"  # its number in the file that it was read from, or NaN
_REFINED = "Refinement"  # the label of a fact


@dataclass(frozen=True)
class MapResult:
    product: Product
    layer: Layer  # with all of the product's review fields. `reviewed` is true on every verdict
    stored: dict[str, np.ndarray]  # more columns, which users do not see
    record: Provenance
    analysed: Layer | None = None  # in the layer's CRS
    marks: list[Mark] = field(default_factory=list)  # every rejection is among them
    undo: list[UndoStep] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.layer.geometries)

    def __bool__(self) -> bool:
        return True  # Even with no rows.

    @property
    def ids(self) -> np.ndarray:
        return self.layer.fields[ID]

    @property
    def reviewed(self) -> np.ndarray:
        return self.layer.fields[REVIEWED]

    @property
    def verdicts(self) -> int:
        """Return the number of reviewed rows and rejections."""
        return int(self.reviewed.sum()) + len(self.marks_of(REJECTED))

    @property
    def figures(self) -> dict[str, Any]:
        """Return the counts and the record that a job returns."""
        grades = self.layer.fields.get(self.product.grade_field)
        figures: dict[str, Any] = {each.figure: int(np.sum(grades == each.name)) for each in self.product.grades}
        if self.analysed:
            figures["analysed_m2"] = round(float(self.analysed.fields[AREA].sum()), 1)
        figures |= {"count": len(self), "verdicts": self.verdicts}
        return figures | {"provenance": self.record.to_text(), "warnings": self.record.warnings}

    def marks_of(self, kind: str) -> list[Mark]:
        return [each for each in self.marks if each.kind == kind]

    def shapes_of(self, kind: str) -> np.ndarray:
        """Return the valid shapes of the marks of a kind."""
        shapes = [each.shape for each in self.marks_of(kind) if each.shape]
        return shapely.make_valid(shapely.from_wkb(np.array(shapes, object)))

    def take(self, chosen: np.ndarray) -> MapResult:
        return replace(self, layer=self.layer.take(chosen), stored={n: c[chosen] for n, c in self.stored.items()})

    def with_columns(self, columns: Mapping[str, Any]) -> MapResult:
        return replace(self, layer=self.layer._replace(fields=self.layer.fields | dict(columns)))

    def with_shapes(self, shapes: np.ndarray) -> MapResult:
        return replace(self, layer=self.layer._replace(geometries=shapes))

    def with_measures(self) -> MapResult:
        """Return the result with the fields of an inventory, true to its outlines, if its product has them."""
        from .inventory import as_inventory

        if not self.product.measuring_job:
            return self
        return replace(self, layer=as_inventory(self.layer, self.analysed, self.product.type_field))

    def with_undo_steps(self, steps: list[UndoStep]) -> MapResult:
        """Return a result that has been refined so many times, with a record that says whether it has."""
        facts = {label: text for label, text in self.record.facts.items() if label != _REFINED}
        facts |= {_REFINED: "The unreviewed features were improved from a person's verdicts."} if steps else {}
        return replace(self, undo=steps, record=replace(self.record, facts=facts))

    def followed_by(self, others: Sequence[MapResult]) -> MapResult:
        """Return this result with the others' rows at its end. They must be in its CRS."""
        parts = [self, *others]
        shapes = np.concatenate([each.layer.geometries for each in parts])
        names = dict.fromkeys(name for each in parts for name in each.layer.fields)
        fields = {name: _joined([(each.layer.fields.get(name), len(each)) for each in parts]) for name in names}
        stored = {name: np.concatenate([each.stored[name] for each in parts]) for name in self.stored}
        return replace(self, layer=Layer(shapes, fields, self.layer.crs), stored=stored)

    def written_rows(self) -> list[tuple[Any, ...]]:
        """Return the rows as the store keeps them."""
        columns = [self.ids, shapely.to_wkb(self.layer.geometries), *(self.stored[n] for n in Written._fields[2:])]
        return list(zip(*(column.tolist() for column in columns)))

    def outputs(self, places: Mapping[str, Destination]) -> list[Result]:
        """Return the layer with its store, and the analysed area if it is known."""
        stored: dict[type, Any] = {Written: self.written_rows(), Mark: self.marks, UndoStep: self.undo}
        area = [Result(self.analysed, places[ANALYSED_AREA], ANALYSED_AREA)] if self.analysed else []
        return [Result(self.with_measures().layer, places["output"], self.product.name, stored=stored), *area]

    def write(self, places: Mapping[str, Destination], files: Mapping[Destination, Path] | None = None) -> None:
        write_results(self.outputs(places), self.record.to_text(), files)


def _joined(parts: list[tuple[Any, int]]) -> Any:
    """Join columns, each given with its length. A missing one is null, and columns of unlike types become text."""
    import pandas

    present = [column for column, count in parts if column is not None and count]
    like = present[0] if present else next(column for column, _ in parts if column is not None)
    if all(isinstance(column, np.ndarray) and column.dtype == like.dtype for column, _ in parts):
        return np.concatenate([column for column, _ in parts])
    typed = [column for column in present if not pandas.isna(column).all()] or [like]
    kinds = {column.dtype.kind for column in typed}
    dtype = pandas.array(typed[0]).dtype if len(kinds) == 1 else "Float64" if kinds <= set("iuf") else "str"
    dtype = "str" if typed[0].dtype == object else "Int64" if kinds <= set("iu") else dtype
    values = [value for column, count in parts for value in ([None] * count if column is None else column.tolist())]
    values = [None if value is pandas.NA or value != value else value for value in values]
    if dtype == "str":
        return np.array([None if value is None else str(value) for value in values], object)
    joined = pandas.array(values, dtype)
    return joined.to_numpy(float, na_value=np.nan) if joined.dtype.kind == "f" else joined


def run_time() -> str:
    """Return the present in the form of a record's time, but fine enough to tell two runs apart."""
    return f"{datetime.now(timezone.utc):%Y-%m-%d %H:%M:%S.%f}"


def date_text(record: Provenance) -> str | None:
    """Return the date of a record's image as the field `image_date` holds it."""
    day = record.image_date()
    return day.isoformat() if day else None


def nulled(column: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return a column of text in which these rows are null."""
    return np.where(rows, np.array(None), column)


def blank_stored(scores: np.ndarray, mapped_at: str) -> dict[str, np.ndarray]:
    """Return the stored columns of rows of which only the scores are known."""
    count = len(scores)
    return {
        FIRST_SCORE: np.array(scores, float),
        DESTRUCTION: np.full(count, np.nan),
        SOURCE: np.full(count, None, object),
        FEATURES: np.full(count, None, object),
        MAPPED_AT: np.full(count, mapped_at, object),
        ROW: np.full(count, np.nan),
    }


def from_model(product: Product, layer: Layer, record: Provenance, mapped_at: str, taken: Any = ()) -> MapResult:
    """Return a model's features as unreviewed rows, with new IDs that are not among those `taken`."""
    count = len(layer.geometries)
    columns = {name: np.full(count, None, object) for name in product.review_fields}
    columns |= {name: np.full(count, mark, bool if mark is False else object) for name, mark in UNREVIEWED.items()}
    columns[ID][:] = new_ids(shapely.bounds(layer.geometries).tolist(), taken)
    columns[IMAGE_DATE][:] = date_text(record)
    if product.grades:
        columns[MODEL_GRADE] = layer.fields[product.grade_field].copy()
    stored = blank_stored(layer.fields[product.score_field], mapped_at)
    return MapResult(product, layer.with_fields(columns), stored, record)


def area_layer(shapes: np.ndarray, areas: np.ndarray, like: Layer) -> Layer:
    return Layer(shapes, {AREA: areas.round(1)}, like.crs)
