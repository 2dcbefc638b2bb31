"""Opens what is dragged from the Layers panel, the Browser or a file manager."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from qgis.core import (
    Qgis,
    QgsApplication,
    QgsMapLayer,
    QgsMimeDataUtils,
    QgsProviderRegistry,
    QgsRasterLayer,
    QgsTask,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QMimeData

from ...core.errors import InputError
from ...core.inputs.dates import date_in_name, side_of_event
from ...core.inputs.deliveries import band_in_name, band_sets, is_delivery, is_index, list_rasters
from ...core.inputs.sources import file_name
from ...core.options import Raster
from ...processing_provider.algorithms.inputs import download_of
from ...processing_provider.algorithms.rasters import open_dataset
from .mosaics import common_name, mosaic_layer

# What comes along when all of a folder is selected. Some of them would open as rasters.
_SIDE_FILES = {
    *(".xml", ".ovr", ".aux", ".msk", ".rrd", ".tfw", ".jgw", ".pgw", ".j2w", ".wld", ".rpb", ".imd"),
    *(".prj", ".shx", ".dbf", ".cpg", ".qix", ".qml", ".qmd"),
    *(".txt", ".safe", ".til"),
}
_MOST_DATES = 20


class Dropped(NamedTuple):
    name: str
    source: str
    provider: str = "gdal"
    layer_id: str = ""


def read_drop(data: QMimeData) -> list[Dropped]:
    if QgsMimeDataUtils.isUriList(data):
        return [
            Dropped(uri.name, uri.uri, "gdal" if uri.layerType == "directory" else uri.providerKey, uri.layerId)
            for uri in QgsMimeDataUtils.decodeUriList(data)
            if uri.layerType in ("raster", "vector", "directory")
        ]
    return dropped_files(url.toLocalFile() for url in data.urls() if url.isLocalFile())


def dropped_files(paths: Iterable[str]) -> list[Dropped]:
    files = [Path(path) for path in paths]
    # A product's metadata file stands for the product, unless its rasters come along.
    is_wanted = [file.suffix.lower() not in _SIDE_FILES or file.is_dir() for file in files]
    if not any(is_wanted):
        is_wanted = [is_delivery(str(file)) or is_index(str(file)) for file in files]
    return [Dropped(_name(file), str(file)) for file in itertools.compress(files, is_wanted)]


def _name(file: Path) -> str:
    if file.is_dir():
        return file.name.removesuffix(".SAFE")
    return _name(file.parent) if is_delivery(str(file)) and file.suffix.lower() in (".xml", ".safe") else file.stem


def open_layers(items: list[Dropped], task: QgsTask) -> list[QgsMapLayer | Path]:
    """Open layers in a task, since QGIS reads a raster's statistics as it does. One that fails comes back invalid.

    A download of footprints comes back as its path, since the engine reads those that QGIS cannot.
    """
    opened: list[QgsMapLayer | Path] = []
    band_files = [item.source for item in items if item.provider == "gdal" and band_in_name(item.source)]
    scenes = band_sets(file for file in band_files if (dataset := open_dataset(file)) and dataset.RasterCount == 1)
    scenes = [scene for scene in scenes if len(scene) > 2]
    for files in (sorted(scene.values()) for scene in scenes):
        opened.append(mosaic_layer(list(map(Raster, files)), common_name([Path(file).stem for file in files])))
    for item in items:
        if task.isCanceled():
            break
        if not any(item.source in scene.values() for scene in scenes):
            opened += _open(item)
    for layer in opened:
        if isinstance(layer, QgsMapLayer):
            layer.moveToThread(QgsApplication.instance().thread())
    return opened


def _open(item: Dropped) -> list[QgsMapLayer | Path]:
    if item.provider == "gdal" and is_delivery(item.source):
        with suppress(InputError):
            return [mosaic_layer(list(map(Raster, files)), name) for name, files in _dates_in(item).items()]
    if item.provider in ("gdal", "ogr") and download_of(item.source, None):
        return [Path(item.source)]
    layer = QgsRasterLayer(item.source, item.name, item.provider)
    if not layer.isValid() and not _has_several_layers(item):
        layer = QgsVectorLayer(item.source, item.name, "ogr" if item.provider == "gdal" else item.provider)
    return [layer]


def _dates_in(item: Dropped) -> dict[str, list[str]]:
    """Return a delivery's files by a name for each side of the event, or each day, that it holds. Else it is whole."""
    files = list_rasters(item.source)
    for clue in (side_of_event, date_in_name):
        keys = [clue(file_name(file)) or clue(Path(file).parent.name) for file in files]
        if None not in keys and 1 < len(set(keys)) <= _MOST_DATES:
            stem = "" if side_of_event(item.name) or date_in_name(item.name) else item.name
            return {f"{stem} {key}".strip(): [file for file, own in zip(files, keys) if own == key] for key in keys}
    return {item.name: [item.source]}


def _has_several_layers(item: Dropped) -> bool:
    """Tell whether a file has several vector layers. QGIS would open the first, which may be the wrong one."""
    if item.provider != "gdal":
        return False
    found = QgsProviderRegistry.instance().providerMetadata("ogr").querySublayers(item.source)
    return len({each.name() for each in found if each.wkbType() != Qgis.WkbType.NoGeometry}) > 1
