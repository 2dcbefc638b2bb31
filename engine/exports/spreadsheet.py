"""Write the totals, the features and what they hit as an XLSX workbook, with HXL tags."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from ...core.errors import InputError
from ...core.summary import totals as t
from ...core.summary.totals import Figure, Unit
from ..summary.counting import Summary
from ..summary.impact import HIT_BY, LENGTH
from ..vector.layers import with_nulls
from .delivery import PHRASES, PLACE_FIELDS, Column, Delivery, columns_of

_MOST_CELLS, _MOST_ROWS = 4_000_000, 1_048_574  # The first keeps the wait short. The second is Excel's.
_SHEETS = {"roads_cut": "Roads cut", "facility_status": "Facilities", "buildings_hit": "Buildings hit"}
_UNITS = {Unit.SQUARE_METRES: " (m²)", Unit.METRES: " (m)", Unit.PERCENT: " (%)"}
_FORMATS = {Unit.PERCENT: "0.0#", Unit.DENSITY: "#,##0.0"}


class _Workbook(xlsxwriter.Workbook):
    def __init__(self, path: Path) -> None:
        super().__init__(path, {"constant_memory": True})
        self.heading = self.add_format({"bold": True, "bg_color": "#e4e8ec", "text_wrap": True, "valign": "top"})
        self.heading.set_align("center")
        self.faint = self.add_format({"font_color": "#777777", "font_size": 8})
        self.text = self.add_format({"align": "left", "indent": 1})  # Clear of a number on its left.
        self.numbers = {unit: self.add_format({"num_format": _FORMATS.get(unit, "#,##0")}) for unit in Unit}

    def add_summary(self, delivery: Delivery) -> None:
        sheet, totals = self.add_worksheet("Summary"), delivery.totals
        sheet.hide_gridlines(2)
        sheet.fit_to_pages(1, 0)
        sheet.set_column(0, 0, 80)
        sheet.set_column(1, 1, 16)
        _write_text(sheet, 0, 0, delivery.title, self.add_format({"bold": True, "font_size": 16}))
        for column, text in enumerate(("Figure", "Total")):
            sheet.write_string(2, column, text, self.heading)
        for row, figure in enumerate(totals.figures, 3):
            sheet.write_string(row, 0, _heading(figure))
            if (value := totals.whole[figure]) is not None:
                sheet.write_number(row, 1, value, self.numbers[figure.unit])
        wrapped = self.add_format({"text_wrap": True, "valign": "top"})
        notes = [*delivery.notes(), "An empty cell means that nothing is known. Coordinates are in WGS 84."]
        for row, text in enumerate(notes, len(totals.figures) + 4):
            sheet.set_row(row, 15 * (len(text) // 75 + 1))  # Not every reader fits a row to its text.
            _write_text(sheet, row, 0, text, wrapped)

    def add_zones(self, summary: Summary) -> None:
        """Add the zones, the worst first, with their own fields: a district's code, or a hexagon's coordinates."""
        totals, layer = summary.totals, summary.zones.layer
        rank = {id(each): place for place, each in enumerate(totals.zones)}
        order = sorted(range(len(summary.tallies)), key=lambda row: rank.get(id(summary.tallies[row]), len(rank)))
        tallies = [*(summary.tallies[row] for row in order), *filter(None, [totals.outside])]
        fields = {
            name: with_nulls(column[np.array(order)], int(bool(totals.outside)))
            for name, column in layer.fields.items()
        }
        names = Column(PHRASES.zone_heading(totals), "#loc+name", [each.name for each in tallies])
        figures = [Column(_heading(each), _tag(each), [tally[each] for tally in tallies]) for each in totals.figures]
        own = columns_of(fields, () if totals.by_district else PLACE_FIELDS, totals)
        formats = [None, *(self.numbers[each.unit] for each in totals.figures), *[None] * len(own)]
        self.add_table(f"{names.heading}s", [names, *figures, *own], formats)

    def add_table(self, name: str, columns: list[Column], formats: list[Any] | None = None) -> None:
        sheet = self.add_worksheet(name)
        sheet.set_landscape()
        sheet.fit_to_pages(1, 0)
        sheet.freeze_panes(2, 1)
        sheet.set_row(0, 15 * min(5, max(len(each.heading) for each in columns) // 10 + 1))
        for number, (column, form) in enumerate(zip(columns, formats or [None] * len(columns))):
            longest = max((len(str(value)) for value in column.values[:200] if value is not None), default=0)
            form = self.text if isinstance(next(filter(None, column.values), None), str) else form
            sheet.set_column(number, number, min(max(longest + 4, 12), 40), form)
            _write_text(sheet, 0, number, column.heading, self.heading)
        for number, column in enumerate(columns):
            sheet.write_string(1, number, column.tag, self.faint)
        # By type: the library's own `write` would make formulas and links of users' text.
        writers = {int: sheet.write_number, float: sheet.write_number, bool: sheet.write_boolean}
        for row, values in enumerate(zip(*(each.values for each in columns)), 2):
            for number, value in enumerate(values):
                if isinstance(value, str):
                    _write_text(sheet, row, number, value)
                elif type(value) is int and abs(value) >= 10**15:  # Excel would round such an ID.
                    _write_text(sheet, row, number, str(value))
                elif value is not None:
                    writers[type(value)](row, number, value)
        if columns and columns[0].values:  # From the row of tags, so that sorting leaves it in place.
            sheet.autofilter(1, 0, len(columns[0].values) + 1, len(columns) - 1)

    def close(self) -> None:
        try:
            super().close()
        except FileCreateError as error:
            raise error.args[0] from error  # The system's own error, which names the cause.


def _write_text(sheet: Any, row: int, column: int, text: str, form: Any = None) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):  # The library would take this for its own markup.
        text += " "
    sheet.write_string(row, column, text, form)


def _heading(figure: Figure) -> str:
    return figure.label + _UNITS.get(figure.unit, "")


def _tag(figure: Figure) -> str:
    return "#affected+estimate" if figure is t.PEOPLE else f"#indicator+num+{figure.name}"


def write_workbook(path: Path, delivery: Delivery, with_features: bool = True) -> None:
    summary, totals = delivery.summary, delivery.totals
    tables = {}
    if with_features:
        delivery.refuse_over(_MOST_ROWS, "a spreadsheet")
        cells = sum(len(each.values) - each.values.count(None) for each in delivery.columns)
        delivery.refuse_over(_MOST_CELLS * len(delivery) // max(cells, 1), "a spreadsheet")
        tables[totals.product.wording.plural] = delivery.columns
    for name, title in _SHEETS.items():
        if (layer := summary.layers.get(name)) and len(layer.geometries):
            if len(layer.geometries) > _MOST_ROWS:
                raise InputError(f"The sheet '{title}' would have more rows than Excel takes; clip that layer first.")
            columns = columns_of(layer.fields, (*PLACE_FIELDS, t.STATUS, LENGTH, HIT_BY), totals)
            tables[title] = sorted(columns, key=lambda each: each.heading.lower() != "name")
    with _Workbook(path) as workbook:
        workbook.add_summary(delivery)
        workbook.add_zones(summary)
        for title, columns in tables.items():
            workbook.add_table(title, columns)
