"""What every export is made from: the totals, and the chosen features as a table, the worst first."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas
import shapely

from ...core.errors import InputError
from ...core.products import AREA
from ...core.reviews import ID, IMAGE_DATE, METHOD, MODEL_GRADE, NOTE, QUEUE, REVIEW_TIME, REVIEWED, REVIEWER
from ...core.summary import inventory
from ...core.summary.phrases import Phrases
from ...core.summary.totals import STATUS, ZONE, Totals
from ..raster.ground import DEGREES
from ..summary.counting import Summary
from ..summary.impact import HIT_BY, LENGTH
from ..summary.survey import only_where
from ..summary.zones import likely_names
from .imagery import Pyramid

PHRASES = Phrases()
# Aftermap's fields, in the order of their columns: a heading, and a tag of the Humanitarian Exchange Language.
_HEADINGS = {
    STATUS: ("Status", "#status"),
    inventory.LONGITUDE: ("Longitude", "#geo+lon"),
    inventory.LATITUDE: ("Latitude", "#geo+lat"),
    ZONE: ("District or hexagon", "#loc+name"),
    AREA: ("Area (m²)", "#indicator+num+area_m2"),
    **{name: (label, f"#indicator+{name}") for name, label in inventory.LABELS.items()},
    "confidence": ("Confidence", "#indicator+num+confidence"),
    "dmg_score": ("Damage score", "#indicator+num+score"),
    IMAGE_DATE: ("Image date", "#date+image"),
    HIT_BY: ("Hit by", "#cause+id"),
    NOTE: ("Reviewer's note", "#description+note"),
}
# A reviewer's name is often a login, and stays with the team. The rest serve only the review.
_LEFT_OUT = {REVIEWER, REVIEW_TIME, QUEUE, MODEL_GRADE, METHOD, REVIEWED, ID, "aft_sample"}
PLACE_FIELDS = (ZONE, inventory.LONGITUDE, inventory.LATITUDE)
_NAME_FIELD = re.compile("name|nom|^ref$|label|title", re.IGNORECASE)


class Column(NamedTuple):
    heading: str
    tag: str  # empty for a user's own field
    values: list[Any]  # None, text, numbers or booleans


class Place(NamedTuple):
    """A stretch of road that is cut, or a facility."""

    name: str
    status: str
    shape: shapely.Geometry  # in degrees
    degrees: list[float]  # the longitude and latitude of its middle


def plain_values(column: Any) -> list[Any]:
    """Return a column as what every format can hold. Dates and lists become text."""
    series = (
        pandas.Series(column).replace([np.inf, -np.inf], np.nan) if column.dtype.kind == "f" else pandas.Series(column)
    )
    values = only_where(series.notna().to_numpy(), series.to_numpy(object))
    if column.dtype.kind in "fiub":
        return values.tolist()
    return [value if value is None or isinstance(value, str) else str(value) for value in values.tolist()]


def columns_of(fields: dict[str, Any], ours: Collection[str], totals: Totals) -> list[Column]:
    """Return those fields that are `ours` under their headings, and then the user's own, less any that is empty."""
    known = _HEADINGS | {ZONE: (PHRASES.zone_heading(totals), _HEADINGS[ZONE][1])}
    headings = {name: heading for name, heading in known.items() if name in ours and name in fields}
    names = [*headings, *(name for name in fields if name not in headings)]
    filled = (name for name in names if name not in _LEFT_OUT and not pandas.isna(fields[name]).all())
    return [Column(*headings.get(name, (name, "")), plain_values(fields[name])) for name in filled]


@dataclass(frozen=True)
class Delivery:
    summary: Summary
    title: str
    credit: str
    warnings: list[str]
    only_hit: bool
    imagery: dict[str, Pyramid] = field(default_factory=dict)  # by "before" and "after"

    @property
    def totals(self) -> Totals:
        return self.summary.totals

    @cached_property
    def numbers(self) -> np.ndarray:
        """Number the chosen features from 1, the worst first. A feature has one number in every export."""
        survey = self.summary.survey
        return np.flatnonzero(survey.flagged[survey.worst_first] | (not self.only_hit)) + 1

    @cached_property
    def rows(self) -> np.ndarray:
        return self.summary.survey.worst_first[self.numbers - 1]

    def __len__(self) -> int:
        return len(self.numbers)

    def refuse_over(self, most: int, form: str) -> None:
        if len(self) > most:
            fewer = "" if self.only_hit else "'Only what is hit, or may be' (--only-hit), or "
            raise InputError(
                f"{len(self):,} features are too many for {form}, which takes {most:,} of these; "
                f"narrow the export with {fewer}an 'Extent' (--extent)."
            )

    @cached_property
    def kinds(self) -> np.ndarray:
        """Return each feature's grade, or else the product's noun."""
        survey = self.summary.survey
        names = [each.name for each in survey.grades] or [survey.product.wording.singular]
        return np.array(names, object)[survey.grade_numbers[self.rows]]

    @cached_property
    def degrees(self) -> np.ndarray:
        survey = self.summary.survey
        return survey.plane.degrees(survey.points[self.rows])

    def in_degrees(self, shapes: np.ndarray) -> np.ndarray:
        return self.summary.survey.plane.send(shapes, DEGREES)

    @cached_property
    def columns(self) -> list[Column]:
        survey, rows = self.summary.survey, self.rows
        product, layer = survey.product, survey.result.layer.take(rows)
        where = {ZONE: self.summary.zone_names[rows]}
        ours = {*PLACE_FIELDS, AREA, product.score_field, IMAGE_DATE, NOTE}
        if product.measuring_job:
            ours |= inventory.LABELS.keys()
        else:
            where |= dict(zip((inventory.LONGITUDE, inventory.LATITUDE), self.degrees.T))
        fields = layer.with_fields(where).fields
        checks = np.where(layer.fields[REVIEWED], PHRASES.checked(True), PHRASES.checked(False)).tolist()
        first = [Column("No.", "#meta+rank", self.numbers.tolist()), Column("ID", "#meta+id", fields[ID].tolist())]
        if product.grades:
            grades = np.where(self.kinds == survey.grades[-1].name, fields.pop(product.grade_field), self.kinds)
            first.append(Column("Grade", "#severity", grades.tolist()))
        if product.type_field in fields:
            first.append(Column("Type", "#indicator+type", plain_values(fields.pop(product.type_field))))
        return [
            *first,
            Column("Check", "#status+check", checks),
            *columns_of(fields, ours, self.totals),
        ]

    @cached_property
    def brief_columns(self) -> list[Column]:
        """Return Aftermap's own columns and the user's `name`. Others, such as an owner, are not for a public map."""
        return [each for each in self.columns if each.tag or each.heading.lower() == "name"]

    def names(self) -> list[str]:
        """Return a short name for each feature, such as "3 Destroyed: Town hall"."""
        own = next((each.values for each in self.brief_columns if not each.tag), [None] * len(self))
        return [
            f"{n} {kind}: {name}" if name else f"{n} {kind}" for n, kind, name in zip(self.numbers, self.kinds, own)
        ]

    def descriptions(self) -> list[list[str]]:
        """Return the lines that describe each feature."""
        headings, values = zip(*((each.heading, each.values) for each in self.brief_columns[1:]))
        return [[f"{h}: {as_text(v)}" for h, v in zip(headings, row) if v is not None] for row in zip(*values)]

    def places(self, name: str) -> list[Place]:
        """Return the summary's `roads_cut` or `facility_status`, if it has them."""
        if (layer := self.summary.layers.get(name)) is None:
            return []
        own = layer._replace(fields={key: column for key, column in layer.fields.items() if _NAME_FIELD.search(key)})
        names = [text or ("Road" if name == "roads_cut" else "Facility") for text in likely_names(own).tolist()]
        shapes = self.in_degrees(self.summary.survey.plane.bring(layer.geometries, layer.crs))
        lengths = layer.fields[LENGTH] if name == "roads_cut" else ()
        statuses = [f"Cut for {PHRASES.length(each)}" for each in lengths] or list(layer.fields.get(STATUS, ()))
        middles = np.column_stack([layer.fields[inventory.LONGITUDE], layer.fields[inventory.LATITUDE]]).tolist()
        return list(map(Place, names, statuses, shapes, middles))

    def notes(self) -> list[str]:
        """Return what a reader of any export must know."""
        notes = [PHRASES.dates(self.totals), PHRASES.coverage(self.totals), PHRASES.caveat(self.totals)]
        if len(self) < len(self.summary.survey):
            notes.append(f"This file lists only the {len(self):,} that are hit, or may be. The totals count all.")
        return [*notes, *(f"Warning: {text}" for text in self.warnings), *self.sources()]

    def sources(self) -> list[str]:
        record = self.summary.survey.result.record
        model = f"Model: {record.facts['Model']}" if "Model" in record.facts else ""
        return [*filter(None, [self.credit and f"Imagery: {self.credit}", record.headline, model])]


def as_text(value: Any) -> str:
    return ("yes" if value else "no") if isinstance(value, bool) else str(value)
