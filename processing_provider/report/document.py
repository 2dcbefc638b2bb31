"""A PDF that is drawn a page at a time, in millimetres. Use it on the main thread, which layouts need."""

from __future__ import annotations

from qgis.PyQt.QtCore import QBuffer, QIODevice, QMarginsF, QRectF, QSizeF, Qt
from qgis.PyQt.QtGui import QColor, QFont, QImage, QPageLayout, QPageSize, QPainter, QPdfWriter, QPen

DPI = 200
DOTS_A_MM = DPI / 25.4
INK, FAINT, SHADE = "#1c2227", "#56616b", "#e4e8ec"
LEFT, RIGHT = Qt.AlignmentFlag.AlignLeft, Qt.AlignmentFlag.AlignRight


def _in_dots(area: QRectF) -> QRectF:
    return QRectF(area.topLeft() * DOTS_A_MM, area.size() * DOTS_A_MM)


class Document:
    def __init__(self, title: str) -> None:
        self._bytes = QBuffer()  # Not a file: Qt does not notice a full disk.
        self._bytes.open(QIODevice.OpenModeFlag.WriteOnly)
        self._writer = QPdfWriter(self._bytes)
        self._writer.setResolution(DPI)
        self._writer.setTitle(title)
        self._writer.setCreator("Aftermap")
        self.painter, self.pages = QPainter(), 0

    def add_page(self, size: QSizeF) -> None:
        paper = QPageSize(size, QPageSize.Unit.Millimeter, "", QPageSize.SizeMatchPolicy.ExactMatch)
        self._writer.setPageLayout(QPageLayout(paper, QPageLayout.Orientation.Portrait, QMarginsF()))
        if self.pages:
            self._writer.newPage()
        else:
            self.painter.begin(self._writer)
        self.pages += 1

    def finish(self) -> bytes:
        if self.painter.isActive():
            self.painter.end()
        return bytes(self._bytes.data())

    def _set_font(self, points: float, bold: bool) -> None:
        font = QFont()
        font.setPointSizeF(points)
        font.setBold(bold)
        self.painter.setFont(font)

    def line(
        self,
        area: QRectF,
        text: str,
        points: float = 8,
        bold: bool = False,
        align: Qt.AlignmentFlag = LEFT,
        colour: str = INK,
    ) -> None:
        """Write one line. A long one is cut in the middle, since neighbours' names often differ only at the end."""
        self._set_font(points, bold)
        self.painter.setPen(QColor(colour))
        text = self.painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideMiddle, int(area.width() * DOTS_A_MM))
        self.painter.drawText(_in_dots(area), int(align | Qt.AlignmentFlag.AlignVCenter), text)

    def paragraph(
        self,
        area: QRectF,
        text: str,
        points: float = 8,
        bold: bool = False,
        align: Qt.AlignmentFlag = LEFT,
        colour: str = INK,
    ) -> float:
        """Write wrapped text, smaller if it would not fit. Return its height."""
        room, flags = _in_dots(area), int(align) | int(Qt.TextFlag.TextWordWrap)
        for size in (points, 0.9 * points, 0.8 * points, 0.7 * points):
            self._set_font(size, bold)
            needed = self.painter.boundingRect(room, flags, text)
            if needed.width() <= room.width() and needed.height() <= room.height():
                break
        self.painter.setPen(QColor(colour))
        self.painter.drawText(room, flags, text)
        return min(needed.height(), room.height()) / DOTS_A_MM

    def fill(self, area: QRectF, colour: str) -> None:
        self.painter.fillRect(_in_dots(area), QColor(colour))

    def outline(self, area: QRectF, colour: str = FAINT, width: float = 0.15) -> None:
        self.painter.setPen(QPen(QColor(colour), width * DOTS_A_MM))
        self.painter.setBrush(Qt.BrushStyle.NoBrush)
        self.painter.drawRect(_in_dots(area))

    def picture(self, area: QRectF, image: QImage) -> None:
        self.painter.drawImage(_in_dots(area), image)
        self.outline(area)
