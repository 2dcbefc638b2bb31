"""A briefing's pages without a map: its tables, and its worst cases."""

from __future__ import annotations

from collections.abc import Iterator

from qgis.PyQt.QtCore import QRectF, QSizeF
from qgis.PyQt.QtGui import QImage

from ...core.model_card import BEFORE
from ...core.summary.totals import Case
from ..results.wording import PHRASES, number
from ..translation import tr
from .document import FAINT, LEFT, RIGHT, SHADE, Document
from .text import Briefing, Table

CHIP = QSizeF(45.5, 45.5)
CHIPS_A_PAGE = 16
_PAPER, _BODY = QSizeF(210, 297), QRectF(12, 26, 186, 256)
_ROW, _HEADING_ROW = 5.0, 11.0
_MOST_NAMES = 60

# Each step draws at most a page, so that QGIS can answer its user in between.
Steps = Iterator[None]


class Flow:
    """Places things down A4 pages, and begins a new one when the next would not fit."""

    def __init__(self, document: Document, briefing: Briefing) -> None:
        self._document, self._briefing, self._top = document, briefing, _BODY.bottom()

    def _take(self, height: float, then: float = 0) -> QRectF:
        """Return the next strip of the page. It stays together with `then` more millimetres."""
        document = self._document
        if self._top + height + then > _BODY.bottom():
            document.add_page(_PAPER)
            document.line(QRectF(12, 9, 186, 8), self._briefing.title, 13, True)
            document.line(QRectF(12, 17, 186, 5), self._briefing.stamp(document.pages), colour=FAINT)
            document.paragraph(QRectF(12, 283, 186, 9), PHRASES.caveat(self._briefing.totals), 6.5, colour=FAINT)
            self._top = _BODY.top()
        self._top += height
        return QRectF(_BODY.left(), self._top - height, _BODY.width(), height)

    def _heading(self, text: str, then: float = 25) -> None:
        self._document.line(self._take(10, then).adjusted(0, 3, 0, 0), text, 11, True)

    def _note(self, text: str) -> None:
        area = self._take(1.5, 12)
        room = QRectF(area.left(), area.bottom(), area.width(), _BODY.bottom() - area.bottom())
        self._top += self._document.paragraph(room, text) + 1

    def _table(self, table: Table, bold_rows: int = 0) -> Steps:
        headings, *rows = table
        first = max(42.0, _BODY.width() - 26 * (len(headings) - 1))
        width = (_BODY.width() - first) / (len(headings) - 1)

        def cells(strip: QRectF) -> list[QRectF]:
            lefts = (strip.left() + first + width * column for column in range(len(headings) - 1))
            rest = (QRectF(left, strip.top(), width - 1, strip.height()) for left in lefts)
            return [QRectF(strip.left() + 1, strip.top(), first - 1, strip.height()), *rest]

        for place, row in enumerate(rows):
            if not place or self._top + _ROW > _BODY.bottom():
                yield
                strip = self._take(_HEADING_ROW, _ROW)
                self._document.fill(strip, SHADE)
                for column, (cell, text) in enumerate(zip(cells(strip.adjusted(0, 0.5, 0, 0)), headings)):
                    self._document.paragraph(cell, text, 7, align=RIGHT if column else LEFT)
            strip = self._take(_ROW)
            self._document.fill(QRectF(strip.left(), strip.bottom() - 0.15, strip.width(), 0.15), SHADE)
            for column, (cell, text) in enumerate(zip(cells(strip), row)):
                self._document.line(cell, text, 7.5, place < bold_rows, RIGHT if column else LEFT)
        self._top += 3

    def tables(self) -> Steps:
        briefing, totals = self._briefing, self._briefing.totals
        if briefing.previous or briefing.merge_notes():
            self._heading(tr("What changed since the last version"))
            for text in briefing.merge_notes():
                self._note(text)
            for table in briefing.changes():
                yield from self._table(table)
        if totals.by_district:
            self._heading(tr("By district, the worst first"))
            yield from self._table(PHRASES.table(totals), bold_rows=1)
            self._note(
                tr("A dash means that nothing was analysed there. A feature on a border counts in one district.")
            )
        if names := totals.unreached:
            listed = ", ".join(names[:_MOST_NAMES]) + "…" * (len(names) > _MOST_NAMES)
            self._note(tr("Not analysed at all ({count}): {names}").format(count=number(len(names)), names=listed))
        if totals.areas:
            self._heading(tr("By separate area, the worst first"))
            yield from self._table(briefing.areas_table())

    def cases(self, chips: list[tuple[Case, dict[str, QImage]]]) -> Steps:
        """Show each case with its chips, or only list it where there is no imagery."""
        if not chips:
            return
        totals, dates = self._briefing.totals, len(chips[0][1])
        across, height = 4 // (dates or 2), CHIP.height() * bool(dates) + 13
        self._heading(tr("The worst cases"), height * -(-len(chips) // across))
        for start in range(0, len(chips), across):
            strip = self._take(height)
            for place, (case, pictures) in enumerate(chips[start : start + across]):
                width = (_BODY.width() + 4) / across
                area = QRectF(strip.left() + place * width, strip.top(), width - 4, height)
                for column, (side, image) in enumerate(pictures.items()):
                    chip = QRectF(area.left() + column * (area.width() + 0.5) / dates, area.top(), 0, 0)
                    chip.setSize(QSizeF(1, 1) * ((area.width() + 0.5) / dates - 0.5))
                    self._document.picture(chip, image)
                    self._document.fill(QRectF(chip.left(), chip.top(), 12, 4), "white")
                    tag = QRectF(chip.left() + 1, chip.top(), 11, 4)
                    self._document.line(tag, tr("Before") if side == BEFORE else tr("After"), 7)
                text = PHRASES.case(totals, case) + "\n" + tr("Lat {1:.5f}, lon {0:.5f}").format(*case.degrees)
                self._document.paragraph(area.adjusted(0, height - 12.5, 0, -1), text, 7.5)
            yield
