"""A landslide's inventory fields after an edit in QGIS. They are those of `engine/results/inventory.py`."""

from __future__ import annotations

from typing import Any

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsFeatureRequest,
    QgsGeometry,
    QgsProject,
    QgsUnitTypes,
    QgsVectorLayer,
)

from ...core.summary.inventory import AT_EDGE, EDGE_METRES, LATITUDE, LENGTH, LONGITUDE, RELIEF_LABELS, WIDTH
from .layers import find_analysed_area


def measure_landslide(shape: QgsGeometry, layer: QgsVectorLayer, project: QgsProject) -> dict[str, Any]:
    """Return the measures of an outline. Those that need the DEM are null, until the engine fills them after a save."""
    values: dict[str, Any] = dict.fromkeys([LONGITUDE, LATITUDE, LENGTH, WIDTH, AT_EDGE, *RELIEF_LABELS])
    shape = QgsGeometry(shape) if shape.isGeosValid() else shape.makeValid()
    if not (shape.area() > 0 and layer.crs().isValid()):
        return values
    plane, scale = layer.crs(), QgsUnitTypes.fromUnitToUnitFactor(layer.crs().mapUnits(), Qgis.DistanceUnit.Meters)
    to_degrees = QgsCoordinateTransform(layer.crs(), QgsCoordinateReferenceSystem("EPSG:4326"), project)
    if layer.crs().ellipsoidAcronym() and to_degrees.isValid():
        place = to_degrees.transform(shape.pointOnSurface().asPoint())
        values |= {LONGITUDE: round((place.x() + 180) % 360 - 180, 6), LATITUDE: round(place.y(), 6)}
        # To the nearest degree: QGIS is slow to make a CRS that it has not met.
        plane = QgsCoordinateReferenceSystem(
            f"PROJ:+proj=laea +lon_0={place.x():.0f} +lat_0={place.y():.0f} +datum=WGS84"
        )
        shape.transform(QgsCoordinateTransform(layer.crs(), plane, project))
        scale = 1
    sides = [round(side * scale, 1) for side in shape.orientedMinimumBoundingBox()[3:]]
    values |= {LENGTH: max(sides), WIDTH: min(sides)}
    if analysed := find_analysed_area(layer, project):
        around = shape.buffer(EDGE_METRES / scale, 8)
        request = QgsFeatureRequest().setDestinationCrs(plane, project.transformContext())
        seen = [each.geometry() for each in analysed.getFeatures(request.setFilterRect(around.boundingBox()))]
        values[AT_EDGE] = not QgsGeometry.unaryUnion(seen).contains(around)
    return values
