"""What can be told about imagery before a run: its scale, its area, and the ground that it shares."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCsException,
    QgsDistanceArea,
    QgsGeometry,
    QgsProject,
    QgsRasterLayer,
    QgsRectangle,
    QgsReferencedRectangle,
    QgsUnitTypes,
)

from ...core.inputs.deliveries import MOST_COARSER, WIDEST_METRES
from ...processing_provider.web.layers import is_remote


class Measures(NamedTuple):
    metres: float  # on the ground, for one pixel
    square_metres: float


def is_web(layer: QgsRasterLayer) -> bool:
    return layer.providerType() != "gdal"


def bounds(layers: Sequence[QgsRasterLayer]) -> QgsReferencedRectangle:
    """Return the rectangle around some layers, in the first one's CRS."""
    return QgsReferencedRectangle(_ground(layers, layers[0].crs()).boundingBox(), layers[0].crs())


def _ground(layers: Sequence[QgsRasterLayer], crs: QgsCoordinateReferenceSystem) -> QgsGeometry:
    boxes = []
    for layer in layers:
        with suppress(QgsCsException):
            transform = QgsCoordinateTransform(layer.crs(), crs, QgsProject.instance())
            boxes.append(QgsGeometry.fromRect(transform.transformBoundingBox(layer.extent())))
    return QgsGeometry.unaryUnion(boxes)


def measure(layer: QgsRasterLayer, limits: list[QgsReferencedRectangle], web_metres: float) -> Measures | None:
    """Measure the part of a layer that lies within every limit. None for a layer with no CRS."""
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
    if not QgsCoordinateTransform(crs, QgsCoordinateReferenceSystem("EPSG:4326"), QgsProject.instance()).isValid():
        return QgsUnitTypes.fromUnitToUnitFactor(crs.mapUnits(), Qgis.DistanceUnit.Meters) ** 2  # a local CRS
    ruler = QgsDistanceArea()
    ruler.setSourceCrs(crs, QgsProject.instance().transformContext())
    ruler.setEllipsoid("EPSG:7030")
    middle = region.scaled(0.1)
    return ruler.measureArea(QgsGeometry.fromRect(middle)) / middle.area()


def measure_all(
    layers: Sequence[QgsRasterLayer], limits: list[QgsReferencedRectangle], web_metres: float
) -> Measures | None:
    """Measure tiles as one image. None if one has no CRS."""
    parts = list(filter(None, (measure(layer, limits, web_metres) for layer in layers)))
    if len(parts) < len(layers):
        return None
    total = sum(part.square_metres for part in parts) * (1 - _repeated_part(layers))
    return Measures(max(parts, key=lambda part: part.square_metres).metres, total)


def _repeated_part(layers: Sequence[QgsRasterLayer]) -> float:
    """Return the share of the layers' summed area that another of them shows too."""
    crs = layers[0].crs()
    summed = sum(_ground([layer], crs).area() for layer in layers)
    return 1 - _ground(layers, crs).area() / summed if summed > 0 and len(layers) > 1 else 0.0


def shared_part(first: Sequence[QgsRasterLayer], second: Sequence[QgsRasterLayer]) -> float:
    """Return the share of the smaller of two groups that the other shows too."""
    if not all(layer.crs().isValid() for layer in (*first, *second)):
        return 0.0
    crs = next(filter(is_web, (*first, *second)), first[0]).crs()  # The whole world may not fit in a file's CRS.
    one, other = (_ground(group, crs) for group in (first, second))
    return one.intersection(other).area() / max(min(one.area(), other.area()), 1e-30)


def are_tiles(layers: Sequence[QgsRasterLayer]) -> bool:
    """Tell whether layers can be one image: files with a place, near each other, and with pixels of about one size."""
    sizes = [None if is_web(layer) or is_remote(layer.source()) else measure(layer, [], 1) for layer in layers]
    metres = [size.metres for size in sizes if size]
    if len(metres) < len(layers) or max(metres) > MOST_COARSER * min(metres):
        return False
    around = bounds(layers)
    return (
        max(around.width(), around.height()) * _square_metres_a_unit(layers[0].extent(), around.crs()) ** 0.5
        < WIDEST_METRES
    )


def show_ground_twice(layers: Sequence[QgsRasterLayer]) -> bool:
    """Tell whether so much of the layers' ground repeats that they may be two dates."""
    return _repeated_part(layers) > 0.4
