"""Turn a raster layer, or the path of a folder or a product, into what the engine is to read."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, NamedTuple

from osgeo import gdal  # QGIS's own
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsMultiBandColorRenderer,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsRasterLayer,
)

from ...core.errors import Cancelled, InputError
from ...core.inputs.deliveries import list_rasters
from ...core.inputs.sources import OTHER_FORMATS, file_name
from ...core.options import Raster, as_raster
from ..translation import tr
from ..web.layers import RemoteFile, Request, WebLayer, file_for, is_remote
from ..web.tiles import PICTURES

# The custom property of a layer that only shows an image which is really other files: their `Raster`s, as JSON.
PARTS = "aftermap/parts"
_ONLY_IN_QGIS = ("/vsimem/", "PG:", "HDF4_", "PDF:")
_COPY_MARGIN = 512  # pixels of context around the area to map


class ForeignFiles(NamedTuple):
    """Imagery of which QGIS can read some files and the engine cannot, such as ECW. QGIS copies those."""

    raster: Raster

    def as_file(self, request: Request, scratch: Path, feedback: QgsProcessingFeedback) -> Raster:
        parts = tuple(
            _copied(part, request, scratch, feedback) if _is_foreign(part.path) else part
            for part in _files_in(self.raster)
        )
        return parts[0] if len(parts) == 1 else self.raster._replace(parts=parts)


def _files_in(raster: Raster) -> list[Raster]:
    return [part._replace(path=file) for part in raster.parts or [raster] for file in list_rasters(part.path)]


def open_dataset(source: str) -> Any:
    """Return GDAL's dataset, or None."""
    with gdal.ExceptionMgr(useExceptions=False), gdal.quiet_errors():
        return gdal.Open(source)


def _is_foreign(source: str) -> bool:
    suffix = Path(source).suffix.lower()
    if suffix in OTHER_FORMATS or source.startswith(_ONLY_IN_QGIS):
        return True
    if suffix not in (".vrt", ".tif", ".tiff") or not (dataset := open_dataset(source)):
        return False
    members = dataset.GetFileList()[1:] if suffix == ".vrt" else []
    return dataset.GetMetadataItem("COMPRESSION", "IMAGE_STRUCTURE") == "JXL" or any(map(_is_foreign, members[:1]))


def _copied(raster: Raster, request: Request, scratch: Path, feedback: QgsProcessingFeedback) -> Raster:
    """Return a GeoTIFF of the part of a raster that the run needs."""
    name = file_name(raster.path)
    layer = QgsRasterLayer(raster.path, name, "gdal", QgsRasterLayer.LayerOptions(False))
    if not layer.isValid():
        return raster  # The engine names the format.
    window, region = None, request.region(layer.dataProvider())
    if not region.isEmpty() and not raster.crs and not open_dataset(raster.path).GetGeoTransform()[2]:
        region = region.buffered(_COPY_MARGIN * layer.rasterUnitsPerPixelX()).intersect(layer.extent())
        corners = [region.xMinimum(), region.yMaximum(), region.xMaximum(), region.yMinimum()]
        window = None if region == layer.extent() else corners

    def advance(done: float, *_: object) -> bool:
        feedback.setProgress(100 * done)
        return not feedback.isCanceled()

    feedback.pushInfo(tr("Copying {name}, which QGIS can read and the engine cannot.").format(name=name))
    path, settings = file_for(Path(name).stem, scratch, ".tif"), ["TILED=YES", "COMPRESS=LZW", "BIGTIFF=IF_SAFER"]
    with gdal.ExceptionMgr(useExceptions=False):
        is_whole = bool(
            gdal.Translate(str(path), raster.path, projWin=window, creationOptions=settings, callback=advance)
        )
    if feedback.isCanceled():
        raise Cancelled
    if not is_whole:
        text = tr("{name} cannot be copied for the engine ({reason}); check the file and the free space.")
        raise InputError(text.format(name=name, reason=gdal.GetLastErrorMsg()))
    return raster._replace(path=str(path))


def absolute(source: str) -> str:
    """Make a path absolute, since a warm worker keeps the working folder that it started in."""
    return str(Path(source).absolute()) if source and not is_remote(source) and Path(source).exists() else source


def wkt_of(crs: QgsCoordinateReferenceSystem) -> str | None:
    return crs.toWkt(QgsCoordinateReferenceSystem.WktVariant.WKT_PREFERRED) if crs.isValid() else None


def local_input(raster: Raster) -> Raster | ForeignFiles:
    files = [part.path for part in _files_in(raster)]
    # The tiles of a delivery are alike, so only one of each suffix is opened.
    samples = {Path(file).suffix.lower(): file for file in files}.values()
    return ForeignFiles(raster) if any(map(_is_foreign, samples)) else raster


def layer_input(layer: QgsRasterLayer, context: QgsProcessingContext) -> Raster | ForeignFiles | RemoteFile | WebLayer:
    provider = layer.dataProvider()
    if layer.providerType() == "gdal":
        raster = raster_of(layer)
        if is_remote(raster.path):
            return RemoteFile(Path(file_name(raster.path)).stem, provider.clone(), raster)
        return local_input(raster)
    # Processing names a layer that it loads by itself after the address.
    name = tr("web layer") if context.temporaryLayerStore().mapLayer(layer.id()) or not layer.name() else layer.name()
    if layer.providerType() != "wms" and provider.dataType(1) not in PICTURES:
        raise InputError(
            tr(
                "{layer} is not a file, nor an XYZ, WMS or WMTS layer; "
                "save the part that you need with Export > Save As, and use that."
            ).format(layer=name)
        )
    return WebLayer(name, provider.clone())


def raster_of(layer: QgsRasterLayer) -> Raster:
    """Return a file layer's source, with the bands, the CRS and the nodata value that the user gave it."""
    renderer, provider = layer.renderer(), layer.dataProvider()
    is_colour = isinstance(renderer, QgsMultiBandColorRenderer)
    shown = (renderer.redBand(), renderer.greenBand(), renderer.blueBand()) if is_colour else ()
    # QGIS shows 1, 2, 3 when it does not know, so that order says nothing about the file.
    bands = shown if len(set(shown)) == 3 and min(shown) > 0 and shown != (1, 2, 3) else None
    crs = None if layer.crs() == provider.crs() else wkt_of(layer.crs())
    nodata = next((each.min() for each in provider.userNoDataValues(1) if each.min() == each.max()), None)
    parts = (
        Raster(part.path, part.bands or bands, part.crs or crs, nodata if part.nodata is None else part.nodata)
        for part in map(as_raster, json.loads(layer.customProperty(PARTS, "[]")))
    )
    return Raster(absolute(provider.dataSourceUri(True).partition("|")[0]), bands, crs, nodata, tuple(parts))
