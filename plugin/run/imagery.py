"""What can be told about imagery before a run: its scale, its area, and which of two came first."""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import NamedTuple

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCsException,
    QgsDistanceArea,
    QgsGeometry,
    QgsProject,
    QgsRasterLayer,
    QgsRectangle,
    QgsReferencedRectangle,
)

_BEFORE, _AFTER = "1", "2"  # They sort as dates do.


class Measures(NamedTuple):
    metres: float  # on the ground, for one pixel
    square_metres: float


def is_web(layer: QgsRasterLayer) -> bool:
    return layer.providerType() != "gdal"


def bounds(layer: QgsRasterLayer) -> QgsReferencedRectangle:
    return QgsReferencedRectangle(layer.extent(), layer.crs())


def measure(layer: QgsRasterLayer, limits: list[QgsReferencedRectangle], web_metres: float) -> Measures | None:
    """Measure the part of a layer that lies within every limit. None for a layer that is not on the Earth."""
    if not layer.crs().isValid():
        return None
    region = layer.extent()
    try:
        for limit in limits:
            transform = QgsCoordinateTransform(limit.crs(), layer.crs(), QgsProject.instance())
            region = region.intersect(transform.transformBoundingBox(limit))
        if region.isEmpty():
            return Measures(web_metres, 0.0)
        scale = _square_metres_a_unit(region, layer.crs())
    except QgsCsException:
        return None
    if not scale > 0:
        return None
    pixel = layer.rasterUnitsPerPixelX() * layer.rasterUnitsPerPixelY()
    return Measures(web_metres if is_web(layer) else math.sqrt(pixel * scale), region.area() * scale)


def _square_metres_a_unit(region: QgsRectangle, crs: QgsCoordinateReferenceSystem) -> float:
    ruler = QgsDistanceArea()
    ruler.setSourceCrs(crs, QgsProject.instance().transformContext())
    ruler.setEllipsoid("EPSG:7030")
    middle = region.scaled(0.1)
    return ruler.measureArea(QgsGeometry.fromRect(middle)) / middle.area()


def show_same_ground(first: QgsRasterLayer, second: QgsRasterLayer) -> bool:
    """Whether two layers are two dates of a place, rather than neighbouring tiles that share a strip."""
    shared, wholes = measure(first, [bounds(second)], 1), [measure(layer, [], 1) for layer in (first, second)]
    return bool(shared and shared.square_metres > min(whole.square_metres if whole else 0 for whole in wholes) / 2)


def in_order(first: QgsRasterLayer, second: QgsRasterLayer) -> tuple[QgsRasterLayer, QgsRasterLayer] | None:
    """Sort into before and after, if their names or folders tell. A guess could give a wrong map that looks right."""
    layers = (first, second)
    names = [layer.name() for layer in layers]
    folders = ["" if is_web(layer) else Path(layer.source()).parent.name for layer in layers]
    for texts in (names, folders):
        for clue in (_side_of_event, _date):
            one, other = map(clue, texts)
            if one and other and one != other:
                return layers if one < other else (second, first)
    return None


def is_named_before(layer: QgsRasterLayer) -> bool:
    return _side_of_event(layer.name()) == _BEFORE


def _side_of_event(text: str) -> str:
    words = set(re.findall(r"[^\W\d_]+", text.lower()))
    before, after = words & {"pre", "before"}, words & {"post", "after"}
    return "" if bool(before) == bool(after) else _BEFORE if before else _AFTER


def _date(text: str) -> str:
    """Find a date, written year first: 03-04-2024 could be either month."""
    dates = re.findall(r"(?<!\d)((?:19|20)\d\d)([-_.]?)(0[1-9]|1[0-2])\2([0-2]\d|3[01])(?!\d)", text)
    return "".join(dates[0][index] for index in (0, 2, 3)) if len(dates) == 1 else ""
