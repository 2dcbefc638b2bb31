"""Virtual rasters (VRT): the files that they are made of, and one that stacks three band files."""

from __future__ import annotations

import html
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import rasterio
from rasterio.dtypes import _gdal_typename
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader

from ...core.errors import InputError
from ...core.inputs.sources import file_name

_MEMBER = re.compile(r"<SourceFilename([^>]*)>([^<]*)<")


def band_members(dataset: DatasetReader) -> list[list[str]]:
    """Return the files that each band is read from, missing ones too. A raster that is not virtual has none."""
    if dataset.driver != "VRT":
        return [[] for _ in dataset.indexes]
    return [
        [
            str(Path(dataset.name).parent / html.unescape(name))
            if 'relativeToVRT="1"' in details
            else html.unescape(name)
            for source in dataset.tags(band, ns="vrt_sources").values()
            for details, name in _MEMBER.findall(source)
        ]
        for band in dataset.indexes
    ]


def missing_members(dataset: DatasetReader) -> list[str]:
    members = sorted({member for files in band_members(dataset) for member in files})
    return [each for each in members if ":" not in each[2:] and "/vsi" not in each[:4] and not Path(each).exists()]


def with_members(raster: str, found: set[str]) -> set[str]:
    """Add a raster to `found`, with the files that it is made of if it is virtual."""
    found.add(raster)
    if raster.lower().endswith(".vrt") or raster.startswith("vrt://"):
        with suppress(RasterioError), rasterio.open(raster) as dataset:  # The job says what is wrong with it.
            for file in set(dataset.files) - found:
                with_members(file, found)
    return found


def stacked(files: Sequence[str]) -> str:
    """Return the text of a virtual raster of a red, a green and a blue file. rasterio cannot build one."""
    bands, places = [], set()
    for number, (colour, file) in enumerate(zip(("red", "green", "blue"), files), 1):
        with rasterio.open(file) as band:
            places.add((band.shape, band.transform))
            nodata = "" if band.nodata is None else f"<NoDataValue>{band.nodata}</NoDataValue>"
            source = f"<SourceFilename>{html.escape(file)}</SourceFilename><SourceBand>1</SourceBand>"
            bands.append(
                f'<VRTRasterBand band="{number}" dataType="{_gdal_typename(band.dtypes[0])}">'
                f"<Description>{colour}</Description>{nodata}<SimpleSource>{source}</SimpleSource></VRTRasterBand>"
            )
            place = f"<SRS>{html.escape(band.crs.to_wkt())}</SRS>" if band.crs else ""
            place += f"<GeoTransform>{str(band.transform.to_gdal())[1:-1]}</GeoTransform>"
    if len(places) > 1:
        raise InputError(f"{', '.join(map(file_name, files))} differ in size or place; use the bands of one scene.")
    return f'<VRTDataset rasterXSize="{band.width}" rasterYSize="{band.height}">{place}{"".join(bands)}</VRTDataset>'
