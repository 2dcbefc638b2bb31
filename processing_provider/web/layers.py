"""Rasters on a server: which part of one a run needs, at what resolution, and the file that stands for it."""

from __future__ import annotations

import math
import re
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from osgeo import gdal  # QGIS's own
from qgis.core import (
    QgsCoordinateTransform,
    QgsCoordinateTransformContext,
    QgsCsException,
    QgsDistanceArea,
    QgsPointXY,
    QgsProcessingFeedback,
    QgsRasterDataProvider,
    QgsRectangle,
    QgsReferencedRectangle,
)
from qgis.PyQt.QtCore import QRect

from ...core.errors import InputError
from ...core.options import Raster
from ..install.engine_pins import size_text
from ..translation import tr
from .tiles import CELL, PICTURES, Canvas, fetch_tiles

USUAL_METRES = 0.5
_TERRAIN_METRES = 10
MOST_PIXELS = 10**9  # some 15,000 tiles


def is_remote(source: str) -> bool:
    return "://" in source or source.startswith(("/vsicurl", "/vsis3", "/vsiaz", "/vsigs"))


class Request(NamedTuple):
    bounds: list[QgsReferencedRectangle]  # the run needs only what lies in all of these
    metres: float | None
    transforms: QgsCoordinateTransformContext

    def region(self, provider: QgsRasterDataProvider) -> QgsRectangle:
        """Return the part of a raster that the run needs, which may be empty."""
        region = provider.extent()
        for bound in self.bounds:
            transform = QgsCoordinateTransform(bound.crs(), provider.crs(), self.transforms)
            try:
                region = region.intersect(transform.transformBoundingBox(bound))
            except QgsCsException:
                region = QgsRectangle()
        return region


class WebLayer(NamedTuple):
    """An XYZ, WMS or WMTS layer. QGIS fetches it, so the engine never sees its address or its password."""

    name: str
    provider: QgsRasterDataProvider

    def plan(self, request: Request) -> Canvas:
        whole, region = self.provider.extent(), self._region(request)
        metres = (request.metres or USUAL_METRES) if self.provider.dataType(1) in PICTURES else _TERRAIN_METRES
        across, down = (metres / scale for scale in _metres_a_unit(self.provider, region, request.transforms))
        # A level of the tiles is not resampled, and is never passed off as finer than it is.
        if levels := self.provider.nativeResolutions():
            across = down = min(levels, key=lambda level: abs(math.log(level / down)))
        if (pixels := region.width() / across * region.height() / down) > MOST_PIXELS:
            raise InputError(
                tr(
                    "That much of {layer} is {pixels:,.0f} pixels, and the limit for a web layer is {limit:,}; "
                    "give an extent, a smaller one, or a coarser resolution."
                ).format(layer=self.name, pixels=pixels, limit=MOST_PIXELS)
            )
        west, north = whole.xMinimum(), whole.yMaximum()
        left, width, first_column, columns = _span((region.xMinimum() - west) / across, region.width() / across)
        top, height, first_row, rows = _span((north - region.yMaximum()) / down, region.height() / down)
        west, north = west + left * across, north - top * down
        extent = QgsRectangle(west, north - height * down, west + width * across, north)
        wanted = QRect(first_column, first_row, columns, rows)
        return Canvas(extent, self.provider.crs(), QRect(0, 0, width, height), wanted)

    def _region(self, request: Request) -> QgsRectangle:
        if (region := request.region(self.provider)).isEmpty():
            raise InputError(
                tr("{layer} does not cover the area to map; check the extent and its CRS.").format(layer=self.name)
            )
        return region

    def as_file(self, request: Request, scratch: Path, feedback: QgsProcessingFeedback) -> Raster:
        canvas, path = self.plan(request), file_for(self.name, scratch, ".tif")
        if (needed := 4 * canvas.pixels.width() * canvas.pixels.height()) > shutil.disk_usage(scratch).free:
            raise InputError(
                tr("Fetching {layer} needs {size} in {folder}; free some space, or give a smaller extent.").format(
                    layer=self.name, size=size_text(needed), folder=scratch.parent
                )
            )
        metres = (
            canvas.extent.height()
            / canvas.pixels.height()
            * _metres_a_unit(self.provider, canvas.extent, request.transforms)[1]
        )
        feedback.pushInfo(
            tr("Fetching {layer}: {width:,} x {height:,} pixels of {metres:.2g} m.").format(
                layer=self.name, width=canvas.pixels.width(), height=canvas.pixels.height(), metres=metres
            )
        )
        missing = fetch_tiles(self.provider, canvas, path, feedback)
        if missing == 1:
            raise InputError(
                tr(
                    "The server of {layer} gave nothing for this area at {metres:.2g} m; "
                    "check the network and the extent, or give a coarser resolution."
                ).format(layer=self.name, metres=metres)
            )
        text = tr("{share:.0%} of what was asked of {layer} is missing or blank, and is not analysed.")
        return Raster(str(path), warning=text.format(share=missing, layer=self.name) if missing > 0.005 else "")


class RemoteFile(NamedTuple):
    """A COG, or another file on a server. The engine reads just the blocks that it needs."""

    name: str
    provider: QgsRasterDataProvider
    raster: Raster

    def as_file(self, request: Request, scratch: Path, feedback: QgsProcessingFeedback) -> Raster:
        if not request.metres or self.provider.bandCount() < 3 or not self.provider.crs().isValid():
            return self.raster
        extent = self.provider.extent()
        own = extent.height() / self.provider.ySize() * _metres_a_unit(self.provider, extent, request.transforms)[1]
        if request.metres < 1.05 * own:
            return self.raster
        # Through a smaller VRT, the engine streams the file's overviews.
        path, source = file_for(self.name, scratch, ".vrt"), self.raster.path
        streamed, width = source if source.startswith("/vsi") else f"/vsicurl/{source}", self.provider.xSize() * own
        gdal.Translate(str(path), streamed, width=max(1, round(width / request.metres)), resampleAlg="average")
        return self.raster._replace(path=str(path))


def _span(start: float, length: float) -> tuple[int, int, int, int]:
    """Widen a range to whole cells and one more at each end. Return it, then the given range's place in it."""
    first, last = (math.floor(start / CELL) - 1) * CELL, (math.ceil((start + length) / CELL) + 1) * CELL
    return first, last - first, round(start) - first, max(1, round(length))


def _metres_a_unit(
    provider: QgsRasterDataProvider, region: QgsRectangle, transforms: QgsCoordinateTransformContext
) -> list[float]:
    """Measure one map unit on the ground, along each axis, in the middle of the region."""
    ruler = QgsDistanceArea()
    ruler.setSourceCrs(provider.crs(), transforms)
    ruler.setEllipsoid("EPSG:7030")
    centre, step = region.center(), 1e-4 if provider.crs().isGeographic() else 10
    return [
        ruler.measureLine(centre, QgsPointXY(centre.x() + east, centre.y() + north)) / step
        for east, north in ((step, 0), (0, step))
    ]


def file_for(name: str, scratch: Path, suffix: str) -> Path:
    """Return a new path named for the layer, because messages and the result's record show a file's name."""
    return Path(tempfile.mkdtemp(dir=scratch)) / (re.sub(r'[\x00-\x1f<>:"/\\|?*]', "_", name)[:60] + suffix)
