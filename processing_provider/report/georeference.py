"""Georeference a PDF's maps, so that a phone's map app can show where its user stands."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from osgeo import gdal
from qgis.core import QgsCoordinateReferenceSystem, QgsGeometry, QgsReferencedRectangle
from qgis.PyQt.QtCore import QRectF


class PlacedMap(NamedTuple):
    page: int  # from 1
    area: QRectF  # on the paper, in millimetres
    frame: QgsReferencedRectangle


def can_georeference() -> bool:
    """Tell whether this QGIS's GDAL was built to change PDFs."""
    driver = gdal.GetDriverByName("PDF")
    return driver is not None and driver.GetMetadataItem("DCAP_OPEN") == "YES"


def georeference(path: Path, maps: list[PlacedMap]) -> None:
    """Add each map's place to its page. QGIS's own export does so only for the first page."""
    for page, area, frame in maps:
        dataset = gdal.OpenEx(f"PDF:{page}:{path}", gdal.OF_RASTER | gdal.OF_UPDATE, open_options=["DPI=72"])
        metres_a_mm = frame.width() / area.width()
        west, north = frame.xMinimum() - area.left() * metres_a_mm, frame.yMaximum() + area.top() * metres_a_mm
        pixel = metres_a_mm * 25.4 / 72  # One point, so that the page is a whole number of them.
        dataset.SetGeoTransform((west, pixel, 0, north, 0, -pixel))
        dataset.SetProjection(frame.crs().toWkt(QgsCoordinateReferenceSystem.WktVariant.WKT1_GDAL))
        dataset.SetMetadataItem("NEATLINE", QgsGeometry.fromRect(frame).asWkt(3))
        del dataset  # Writes the change.
