"""A remote raster file at a coarser resolution. The engine streams it, and GDAL then reads its overviews."""

from __future__ import annotations

from html import escape
from pathlib import Path

from qgis.core import Qgis, QgsRasterDataProvider


def is_remote(source: str) -> bool:
    return "://" in source or source.startswith(("/vsicurl", "/vsis3", "/vsiaz", "/vsigs"))


def write_coarser(provider: QgsRasterDataProvider, source: str, shrink: float, path: Path) -> None:
    """Write a VRT of a remote file at a coarser resolution. It keeps what the file says of its bands."""
    extent, columns, rows = provider.extent(), provider.xSize(), provider.ySize()
    width, height = max(1, round(columns / shrink)), max(1, round(rows / shrink))
    streamed = source if source.startswith("/vsi") else f"/vsicurl/{source}"

    def read(band: str, resampling: str) -> str:
        return (
            f'<SimpleSource resampling="{resampling}"><SourceFilename>{escape(streamed)}</SourceFilename>'
            f'<SourceBand>{band}</SourceBand><SrcRect xOff="0" yOff="0" xSize="{columns}" ySize="{rows}"/>'
            f'<DstRect xOff="0" yOff="0" xSize="{width}" ySize="{height}"/></SimpleSource>'
        )

    transform = (extent.xMinimum(), extent.width() / width, 0, extent.yMaximum(), 0, -extent.height() / height)
    parts = [f"<SRS>{escape(provider.crs().toWkt())}</SRS><GeoTransform>{str(transform)[1:-1]}</GeoTransform>"]
    for band in range(1, provider.bandCount() + 1):
        colour = Qgis.RasterColorInterpretation(provider.colorInterpretation(band)).name.removesuffix("Band")
        if colour == "Alpha":  # QGIS also calls a file's mask an alpha band.
            parts.append(
                f'<MaskBand><VRTRasterBand dataType="Byte">{read("mask,1", "nearest")}</VRTRasterBand></MaskBand>'
            )
            continue
        nodata = f"<NoDataValue>{provider.sourceNoDataValue(band)}</NoDataValue>"
        parts.append(
            f'<VRTRasterBand dataType="{provider.sourceDataType(band).name}"><ColorInterp>{colour}</ColorInterp>'
            f"<Description>{escape(provider.bandDescription(band))}</Description>"
            f"{nodata if provider.sourceHasNoDataValue(band) else ''}{read(str(band), 'average')}</VRTRasterBand>"
        )
    path.write_text(f'<VRTDataset rasterXSize="{width}" rasterYSize="{height}">{"".join(parts)}</VRTDataset>', "utf-8")
