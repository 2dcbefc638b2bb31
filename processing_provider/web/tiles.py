"""Fetches part of a web layer into a GeoTIFF, in which whatever the server did not give is no data."""

from __future__ import annotations

import itertools
import math
from array import array
from pathlib import Path
from typing import NamedTuple

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsFeedback,
    QgsRasterBlock,
    QgsRasterBlockFeedback,
    QgsRasterDataProvider,
    QgsRasterFileWriter,
    QgsRectangle,
)
from qgis.PyQt.QtCore import QRect, Qt
from qgis.PyQt.QtGui import QImage

from ...core.errors import Cancelled, OutputError
from ..translation import tr

PICTURES = (Qgis.DataType.ARGB32, Qgis.DataType.ARGB32_Premultiplied)
# Servers fill what they lack with one flat colour, and no photograph has a square of this side like that.
CELL = 64
_REQUEST = 1920  # under the 2,000 pixels that many map servers stop at
_SOLID = bytes(255 if alpha >= 128 else 0 for alpha in range(256))


class Canvas(NamedTuple):
    extent: QgsRectangle
    crs: QgsCoordinateReferenceSystem
    pixels: QRect
    wanted: QRect  # the rest is context

    def parts(self, side: int) -> list[QRect]:
        corners = itertools.product(range(0, self.pixels.height(), side), range(0, self.pixels.width(), side))
        return [QRect(left, top, side, side) & self.pixels for top, left in corners]

    def extent_of(self, part: QRect) -> QgsRectangle:
        across, down = self.extent.width() / self.pixels.width(), self.extent.height() / self.pixels.height()
        west, north = self.extent.xMinimum() + part.left() * across, self.extent.yMaximum() - part.top() * down
        return QgsRectangle(west, north - part.height() * down, west + part.width() * across, north)


def fetch_tiles(provider: QgsRasterDataProvider, canvas: Canvas, path: Path, feedback: QgsFeedback) -> float:
    """Write the canvas to a GeoTIFF, and return the share of the wanted pixels that is missing."""
    is_picture = provider.dataType(1) in PICTURES
    kind, count = (Qgis.DataType.Byte, 4) if is_picture else (Qgis.DataType.Float32, 1)
    writer = QgsRasterFileWriter(str(path))
    layout = ["PHOTOMETRIC=RGB", "ALPHA=YES", "INTERLEAVE=BAND"] if is_picture else []
    set_options = getattr(writer, "setCreationOptions", None) or writer.setCreateOptions  # Renamed in QGIS 3.44.
    set_options(["TILED=YES", "BIGTIFF=YES", "SPARSE_OK=YES", *layout])
    size = canvas.pixels.width(), canvas.pixels.height()
    file = writer.createMultiBandRaster(kind, *size, canvas.extent, canvas.crs, count)
    full = OutputError(tr("{path} cannot be written; free some space.").format(path=path))
    if file is None or not file.isValid():
        raise full
    if not is_picture:
        file.setNoDataValue(1, math.nan)
    watch = QgsRasterBlockFeedback()
    feedback.canceled.connect(watch.cancel, Qt.ConnectionType.DirectConnection)
    limit = min(_REQUEST, provider.stepWidth(), provider.stepHeight())
    parts, missing = canvas.parts(max(1, limit // CELL - 2) * CELL), 0
    try:
        for index, part in enumerate(parts):
            asked = part.adjusted(-CELL, -CELL, CELL, CELL) if is_picture else part
            block = provider.block(1, canvas.extent_of(asked), asked.width(), asked.height(), watch)
            if feedback.isCanceled():
                raise Cancelled
            bands, seen = _colours(block, asked) if is_picture else _heights(block, asked)
            wanted = (canvas.wanted & part).translated(-part.topLeft())
            missing += _cropped(seen, part.width(), wanted).count(0)
            for number, values in enumerate(bands, 1):
                band = QgsRasterBlock(kind, part.width(), part.height())
                band.setData(values)
                if not file.writeBlock(band, number, part.left(), part.top()):
                    raise full
            feedback.setProgress(100 * (index + 1) / len(parts))
    finally:
        del file  # An error's traceback would keep it open, and Windows could not delete it.
    return missing / (canvas.wanted.width() * canvas.wanted.height())


def _cropped(values: bytes, width: int, box: QRect) -> bytes:
    starts = (row * width + box.left() for row in range(box.top(), box.top() + box.height()))
    return b"".join(values[start : start + box.width()] for start in starts)


def _colours(block: QgsRasterBlock, asked: QRect) -> tuple[list[bytes], bytes]:
    """Return red, green, blue and alpha, less the outer cells, and which pixels show something."""
    width, area = asked.width(), asked.width() * asked.height()
    image = block.image().convertToFormat(QImage.Format.Format_RGBA8888)
    pixels = bytes(4 * area) if image.isNull() else image.constBits().asstring(4 * area)
    alpha = bytearray(pixels[3::4].translate(_SOLID))
    _clear_filler(memoryview(pixels).cast("I"), alpha, width)
    inner = QRect(CELL, CELL, width - 2 * CELL, asked.height() - 2 * CELL)
    bands = [_cropped(band, width, inner) for band in (pixels[0::4], pixels[1::4], pixels[2::4], bytes(alpha))]
    return bands, bands[3]


def _clear_filler(colours: memoryview, alpha: bytearray, width: int) -> None:
    """Make transparent the cells of one flat colour, and that colour in the cells around them."""
    corners = itertools.product(range(0, len(alpha) // width, CELL), range(0, width, CELL))
    rows = {(top, left): range(top * width + left, (top + CELL) * width, width) for top, left in corners}
    flat = {}
    for cell, starts in rows.items():
        line = array("I", [colours[starts[0]]] * CELL).tobytes()
        if all(colours[start : start + CELL].tobytes() == line for start in starts):
            flat[cell] = colours[starts[0]]
    for (top, left), starts in rows.items():
        around = itertools.product((top - CELL, top, top + CELL), (left - CELL, left, left + CELL))
        fillers = {flat[cell] for cell in around if cell in flat}
        for start in starts if fillers else ():
            if (top, left) in flat:
                alpha[start : start + CELL] = bytes(CELL)
            else:
                pairs = zip(colours[start : start + CELL], alpha[start : start + CELL])
                alpha[start : start + CELL] = bytes(0 if colour in fillers else solid for colour, solid in pairs)


def _heights(block: QgsRasterBlock, asked: QRect) -> tuple[list[bytes], bytes]:
    """Return the heights, and which pixels have one. QGIS gives NaN for a missing terrain tile."""
    if block.isEmpty():
        return [], bytes(asked.width() * asked.height())
    values = block.data().data()
    return [values], bytes(map(math.isfinite, array("f", values)))
