"""One layer for many files. A virtual raster shows it, and the engine reads the files themselves."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Sequence
from pathlib import Path

from osgeo import gdal  # QGIS's own
from qgis.core import QgsApplication, QgsRasterLayer

from ...core.inputs.deliveries import band_sets, colour_files, is_index, list_rasters
from ...core.inputs.sources import file_name
from ...core.options import Raster
from ...processing_provider.algorithms.rasters import PARTS, open_dataset, raster_of
from .result_files import file_stem


def common_name(names: Sequence[str]) -> str:
    """Return the words that several tiles' names share, or else the first name."""
    words = [re.split(r"[-_. ]+", name) for name in names]
    shared = [word for word in words[0] if all(word in others for others in words)]
    return "_".join(shared) or names[0].rstrip("0123456789-_. ") or names[0]


def joined_layers(layers: Sequence[QgsRasterLayer], name: str) -> QgsRasterLayer:
    rasters = [raster_of(layer) for layer in layers]
    return mosaic_layer([part for raster in rasters for part in raster.parts or [raster]], name)


def mosaic_layer(parts: Sequence[Raster], name: str) -> QgsRasterLayer:
    """Return the layer of files, folders or products that make one image. It is invalid if none can be shown."""
    record = json.dumps(list(parts))
    # In the profile, so that a saved project opens again.
    folder = Path(
        QgsApplication.qgisSettingsDirPath(), "aftermap", "mosaics", hashlib.sha256(record.encode()).hexdigest()[:16]
    )
    folder.mkdir(parents=True, exist_ok=True)
    path = str(folder / f"{file_stem(name)}.vrt")
    with gdal.ExceptionMgr(useExceptions=False), gdal.quiet_errors():
        if tiles := _in_one_crs(_pictures(parts, folder), folder):
            bands = [1, 2, 3] if open_dataset(tiles[0]).RasterCount > 2 else [1]
            gdal.BuildVRT(path, tiles, resolution="highest", bandList=bands, srcNodata=0, VRTNodata=0)
    layer = QgsRasterLayer(path, name)
    layer.setCustomProperty(PARTS, record)
    return layer


def _pictures(parts: Sequence[Raster], folder: Path) -> list[Raster]:
    """Return the files to show: each scene's band files stacked, else those in colour, else any."""
    files = {file: part._replace(path=file) for part in parts for file in list_rasters(part.path) if not is_index(file)}
    counts = {file: dataset.RasterCount for file in files if (dataset := open_dataset(file))}
    stacks = []
    for number, scene in enumerate(band_sets(file for file, count in counts.items() if count == 1)):
        if bands := colour_files(scene):
            gdal.BuildVRT(path := str(folder / f"bands {number}.vrt"), bands, separate=True)
            stacks.append(files[bands[0]]._replace(path=path))
    in_colour = [files[file] for file, count in counts.items() if count > 2 and not (stacks and "_TCI" in file)]
    return stacks + in_colour or [files[file] for file in counts]


def _in_one_crs(pictures: Sequence[Raster], folder: Path) -> list[str]:
    """Return upright rasters in the CRS of the first, as a virtual raster needs them."""
    tiles: list[str] = []
    for number, picture in enumerate(pictures):
        dataset, first = open_dataset(picture.path), tiles and open_dataset(tiles[0])
        transform, crs = dataset.GetGeoTransform(), first.GetProjection() if first else None
        if picture.crs or transform[2] or transform[5] > 0 or crs not in (None, dataset.GetProjection()):
            path = str(folder / f"{number} {file_stem(file_name(picture.path))}.vrt")
            tiles += [path] if gdal.Warp(path, picture.path, format="VRT", srcSRS=picture.crs, dstSRS=crs) else []
        else:
            tiles.append(picture.path)
    return tiles
