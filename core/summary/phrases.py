"""Totals in words, the same in the briefing, the panel and every export."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ..model_card import AFTER, BEFORE
from . import totals as t
from .totals import Case, Figure, Tally, Totals, Unit

DASH = "\N{EN DASH}"


class Headline(NamedTuple):
    label: str
    text: str
    colour: str


def _english_number(value: float, decimals: int = 0) -> str:
    return f"{value:,.{decimals}f}"


@dataclass(frozen=True)
class Phrases:
    """English, unless it is given QGIS's translator and number format."""

    tr: Callable[[str], str] = str
    number: Callable[..., str] = _english_number

    def rounded(self, value: float) -> str:
        """Format with at least two significant figures, so that a small amount never reads as none."""
        return self.number(value, max(0, 1 - math.floor(math.log10(value))) if value > 0 else 0)

    def area(self, square_metres: float) -> str:
        if square_metres >= 1e6:
            return self.tr("{area} km²").format(area=self.rounded(square_metres / 1e6))
        if square_metres >= 1e4:
            return self.tr("{area} ha").format(area=self.rounded(square_metres / 1e4))
        return self.tr("{area} m²").format(area=self.number(square_metres))

    def length(self, metres: float) -> str:
        if metres >= 1000:
            return self.tr("{length} km").format(length=self.rounded(metres / 1000))
        return self.tr("{length} m").format(length=self.number(math.ceil(metres) if metres < 1 else metres))

    def percent(self, value: float) -> str:
        """Format a share so that only none reads as 0%, and only all as 100%."""
        if 99 < value < 100:
            return f"> {self.number(99)}%"
        return f"< {self.number(0.1, 1)}%" if 0 < value < 0.1 else f"{self.number(value, int(0 < value < 10))}%"

    def value(self, figure: Figure, tally: Tally) -> str:
        value = tally[figure]
        forms: dict[Unit, Callable[[float], str]] = {
            Unit.SQUARE_METRES: self.area,
            Unit.METRES: self.length,
            Unit.PERCENT: self.percent,
            Unit.DENSITY: self.rounded,
        }
        return DASH if value is None else forms.get(figure.unit, self.number)(value)

    def title(self, totals: Totals, event: str | None) -> str:
        return event or self.tr(totals.product.wording.title)

    def main_figures(self, totals: Totals, tally: Tally | None = None) -> list[Figure]:
        """List the figures of a headline, or of a narrow table."""
        count, grades = t.count_figure(totals.product), [*map(t.grade_figure, totals.grades)]
        return [
            count,
            *(grades or [t.COVERED]),
            *(each for each in t.HITS if each.name in (tally or totals.whole).figures),
        ]

    def headlines(self, totals: Totals, tally: Tally | None = None) -> list[Headline]:
        return [
            Headline(self.tr(each.label), self.value(each, tally or totals.whole), each.colour)
            for each in self.main_figures(totals, tally)
        ]

    def sentence(self, totals: Totals, tally: Tally | None = None) -> str:
        """Write the headlines as text. A line that ended in "Not" would make the next begin "Analysed: 0"."""
        count, *rest = self.headlines(totals, tally)
        total = self.tr(totals.product.wording.total).format(count=count.text, area=rest[0].text)
        parts = (f"{each.label}: {each.text}." for each in rest[not totals.grades :])
        return " ".join([total, *(part.replace(" ", "\N{NO-BREAK SPACE}") for part in parts)])

    def table(self, totals: Totals) -> list[list[str]]:
        """List the headings, the total, then the districts or hexagons that the map reaches."""
        figures = [*self.main_figures(totals), t.REVIEWED, t.NOT_ANALYSED_SHARE]
        rows = [(self.tr("Total"), totals.whole), *((each.name, each) for each in totals.zones)]
        if (outside := totals.outside) and (outside[figures[0]] or outside[t.ANALYSED]):
            rows.append((self.tr("Outside the districts"), outside))
        return [
            [self.zone_heading(totals), *(self.tr(each.label) for each in figures)],
            *([name, *(self.value(each, tally) for each in figures)] for name, tally in rows),
        ]

    def zone_heading(self, totals: Totals) -> str:
        return self.tr("District") if totals.by_district else self.tr("Hexagon")

    def coverage(self, totals: Totals) -> str:
        whole = totals.whole
        sentences = [self.tr("Analysed: {area}.").format(area=self.value(t.ANALYSED, whole))]
        if whole[t.NOT_ANALYSED] >= 1:
            text = self.tr("Not analysed: {area} of the districts that the map reaches.")
            text = text if totals.by_district else self.tr("Not analysed: {area} of gaps within it.")
            sentences.append(text.format(area=self.value(t.NOT_ANALYSED, whole)))
        if totals.unreached:
            text = self.tr("Districts that the map does not reach: {count}.")
            sentences.append(text.format(count=self.number(len(totals.unreached))))
        sentences += [f"{self.tr(each.label)}: {self.value(each, whole)}." for each in t.UNSEEN if whole[each]]
        return " ".join([*sentences, self.tr("Nothing is known about ground that was not analysed.")])

    def caveat(self, totals: Totals, part: Tally | None = None) -> str:
        """Say what is automatic and what a person has reviewed, and what the map cannot show."""
        wording, tally = totals.product.wording, part or totals.whole
        count, reviewed = tally[t.count_figure(totals.product)] or 0, tally[t.REVIEWED] or 0
        sentences = [self.tr(wording.reviewed).format(reviewed=self.number(reviewed), count=self.number(count))]
        if not reviewed:
            sentences.insert(0, self.tr("These results are automatic."))
        elif reviewed < count:
            sentences.append(self.tr("The rest are automatic."))
        if totals.rejected and not part:
            sentences.append(self.tr("Rejected, and left out: {count}.").format(count=self.number(totals.rejected)))
        if totals.is_part:
            sentences.append(self.tr("The layer is filtered: this is only a part of the result."))
        return " ".join([*sentences, self.tr(wording.limits)])

    def dates(self, totals: Totals) -> str:
        spans = {side: f" {DASH} ".join(dict.fromkeys(days)) for side, days in totals.dates.items()}
        after = self.tr("Imagery after the event: {date}.").format(date=spans.get(AFTER) or self.tr("date not known"))
        return f"{after} {self.tr('Before: {date}.').format(date=spans[BEFORE])}" if spans.get(BEFORE) else after

    def size_class(self, low: float, high: float) -> str:
        if not low:
            return self.tr("Under {area}").format(area=self.area(high))
        return f"{self.area(low)} {DASH} {self.area(high)}"

    def case(self, totals: Totals, case: Case) -> str:
        """Name one of the worst cases, by the number that it has in every export."""
        kind = self.tr(case.grade or totals.product.wording.singular)
        parts = [f"{case.number}. {kind}", self.area(case.square_metres), case.zone * totals.by_district]
        return ", ".join([*filter(None, parts), self.checked(case.reviewed).lower()])

    def checked(self, reviewed: bool) -> str:
        return self.tr("Reviewed") if reviewed else self.tr("Automatic")
