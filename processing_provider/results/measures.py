"""The measures of a shape that a person has drawn or changed."""

from __future__ import annotations

import importlib
import math
from typing import Any

from qgis.core import QgsDistanceArea, QgsGeometry, QgsProject, QgsVectorLayer

from ...core.products import AREA, PERIMETER, Product
from .layers import value_of


class Ruler:
    """Measures a layer's shapes in metres on the ground, whatever the project's ellipsoid."""

    def __init__(self, layer: QgsVectorLayer, project: QgsProject) -> None:
        self._ruler = QgsDistanceArea()
        self._ruler.setSourceCrs(layer.crs(), project.transformContext())
        is_on_earth = (ellipsoid := layer.crs().ellipsoidAcronym()) and self._ruler.setEllipsoid(ellipsoid)
        self._scale = 1.0 if is_on_earth else _metres_a_unit(layer)

    def measure(self, shape: QgsGeometry) -> dict[str, Any]:
        area, perimeter = self._ruler.measureArea(shape), self._ruler.measurePerimeter(shape)
        return {AREA: round(area * self._scale**2, 1), PERIMETER: round(perimeter * self._scale, 1)}


def measure_shape(shape: QgsGeometry, layer: QgsVectorLayer, product: Product, project: QgsProject) -> dict[str, Any]:
    """Return the values of the fields that follow a feature's shape, in metres on the ground."""
    shape = shape if shape.isGeosValid() else shape.makeValid()  # A crossed outline's halves would cancel out.
    values = Ruler(layer, project).measure(shape)
    if product.measurer:
        module, function = product.measurer.split(":")
        values |= getattr(importlib.import_module(f"..{module}", __package__), function)(shape, layer, project)
    return values


def _metres_a_unit(layer: QgsVectorLayer) -> float:
    """Return the scale of a layer that is not on the Earth, such as a plain picture's, from a row as it was saved."""
    for row in layer.dataProvider().getFeatures():
        if (area := value_of(row, AREA)) and row.geometry().area() > 0:
            return math.sqrt(area / row.geometry().area())
    return 1.0
