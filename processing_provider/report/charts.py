"""A briefing's headline figures and its bar charts."""

from __future__ import annotations

from typing import NamedTuple

from qgis.PyQt.QtCore import QRectF

from ...core.summary import totals as t
from ...core.summary.totals import Tally, Totals
from ..results.wording import PHRASES, number
from ..translation import tr
from .document import FAINT, RIGHT, SHADE, Document

_MOST_RANKED = 8


class Bar(NamedTuple):
    label: str
    parts: list[tuple[float, str]]  # amounts, with their colours
    text: str
    is_marked: bool = False


class Chart(NamedTuple):
    title: str
    bars: list[Bar]


def draw_headlines(document: Document, area: QRectF, totals: Totals, tally: Tally, changes: list[str]) -> None:
    """Draw a tile for each main figure. `changes` has a text for each, or is empty."""
    headlines = PHRASES.headlines(totals, tally)
    width = (area.width() + 1.5) / max(len(headlines), 4)
    for place, (label, text, colour) in enumerate(headlines):
        tile = QRectF(area.left() + place * width, area.top(), width - 1.5, area.height())
        document.fill(tile, "#f1f3f5")
        document.fill(QRectF(tile.left(), tile.top(), tile.width(), 1.6), colour or SHADE)
        inner = tile.adjusted(1, 2.2, -0.5, 0)
        document.paragraph(
            QRectF(inner.left(), inner.top(), inner.width(), 7.5),
            text.replace(" ", "\xa0"),
            15 if width > 22 else 12,
            True,
        )
        document.paragraph(inner.adjusted(0, 6.8, 0, -3 * bool(changes)), label, 7.5)
        if changes:
            document.line(inner.adjusted(0, inner.height() - 3.6, 0, 0), changes[place], 7, True, colour=FAINT)


def draw_chart(document: Document, area: QRectF, chart: Chart) -> None:
    document.line(QRectF(area.left(), area.top(), area.width(), 5), chart.title, 8.5, True)
    step = min(6.0, (area.height() - 6) / max(len(chart.bars), 1))
    longest = max((sum(amount for amount, _ in bar.parts) for bar in chart.bars), default=0) or 1
    start, room = area.left() + 0.33 * area.width(), 0.5 * area.width()
    for place, bar in enumerate(chart.bars):
        top, left = area.top() + 6 + place * step, start
        document.line(QRectF(area.left(), top, start - area.left() - 2, step), bar.label, 7.5, bar.is_marked, RIGHT)
        for amount, colour in (each for each in bar.parts if each[0]):
            piece = QRectF(left, top + 0.15 * step, room * amount / longest, 0.7 * step)
            document.fill(piece, colour)
            document.outline(piece, width=0.08)
            left = piece.right()
        document.line(QRectF(left + 1.5, top, area.right() - left - 1.5, step), bar.text, 7.5, bar.is_marked)


def overview_chart(totals: Totals) -> Chart:
    """Chart the sizes of features without grades, or else the worst districts, or else the grades."""
    if not totals.grades:
        colour = totals.product.colour
        bars = [
            Bar(PHRASES.size_class(low, high), [(count, colour)], number(count)) for low, high, count in totals.sizes
        ]
        return Chart(tr("Number by size") if bars else "", bars)
    if totals.by_district and len(totals.zones) > 1:
        return ranking(totals, totals.zones, tr("The worst districts"))
    figures = map(t.grade_figure, totals.grades)
    bars = [
        Bar(tr(each.label), [(totals.whole[each] or 0, each.colour)], PHRASES.value(each, totals.whole))
        for each in figures
    ]
    return Chart(tr("Number by grade"), bars)


def ranking(totals: Totals, tallies: list[Tally], title: str, marked: Tally | None = None) -> Chart:
    """Chart the first tallies, with the marked one among them: the flagged grades, or else the area covered."""
    figures = [t.grade_figure(each) for each in totals.product.grades if each.flagged and each in totals.grades]
    figures = figures or [t.COVERED._replace(colour=totals.product.colour)]
    shown = tallies[:_MOST_RANKED]
    if marked and not any(each is marked for each in shown):
        shown[-1] = marked
    bars = [
        Bar(
            tally.name,
            [(tally[each] or 0, each.colour) for each in figures],
            " / ".join(PHRASES.value(each, tally) for each in figures),
            tally is marked,
        )
        for tally in shown
    ]
    return Chart(f"{title}: {' / '.join(tr(each.label).lower() for each in figures)}", bars)
