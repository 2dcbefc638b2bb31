"""Where a briefing's maps look. Each is in its local UTM zone, so that its scale is true whatever the result's CRS."""

from __future__ import annotations

import math
from collections.abc import Sequence

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCoordinateTransformContext,
    QgsGeometry,
    QgsPointXY,
    QgsRectangle,
    QgsReferencedRectangle,
)
from qgis.PyQt.QtCore import QSizeF

DEGREES = "EPSG:4326"


def moved(
    shape: QgsGeometry, source: QgsCoordinateReferenceSystem, target: QgsCoordinateReferenceSystem
) -> QgsGeometry:
    copy = QgsGeometry(shape)
    copy.transform(QgsCoordinateTransform(source, target, QgsCoordinateTransformContext()))
    return copy


def centre_in_degrees(box: QgsRectangle, crs: QgsCoordinateReferenceSystem) -> QgsPointXY:
    return moved(QgsGeometry.fromPointXY(box.center()), crs, QgsCoordinateReferenceSystem(DEGREES)).asPoint()


def frame_around(
    box: Sequence[float], crs: QgsCoordinateReferenceSystem, paper: QSizeF, margin: float = 1.05, least_m: float = 150
) -> QgsReferencedRectangle:
    """Return a frame of the paper's shape around a box, which is west, south, east and north in a CRS."""
    place = centre_in_degrees(QgsRectangle(*box), crs)
    zone = int((place.x() + 180) // 6) % 60 + 1
    utm = QgsCoordinateReferenceSystem(f"EPSG:{32600 + 100 * (place.y() < 0) + zone}")
    there, shape = (
        moved(QgsGeometry.fromRect(QgsRectangle(*box)), crs, utm).boundingBox(),
        paper.width() / paper.height(),
    )
    width = max(margin * there.width(), margin * there.height() * shape, least_m)
    return QgsReferencedRectangle(QgsRectangle.fromCenterAndSize(there.center(), width, width / shape), utm)


def round_step(most: float) -> float:
    """Return the largest of 1, 2 and 5 times a power of ten that is no more than `most`."""
    power = 10.0 ** math.floor(math.log10(most))
    return max(step * power for step in (1, 2, 5) if step * power <= most * (1 + 1e-9))
