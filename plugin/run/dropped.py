"""Opens what is dragged from the Layers panel, the Browser or a file manager."""

from __future__ import annotations

from collections.abc import Iterable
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

# What comes along when all of a folder is selected. Some of them would open as rasters.
_SIDE_FILES = {
    *(".xml", ".ovr", ".aux", ".msk", ".rrd", ".tfw", ".jgw", ".pgw", ".j2w", ".wld", ".rpb", ".imd"),
    *(".prj", ".shx", ".dbf", ".cpg", ".qix", ".qml", ".qmd"),
}


class Dropped(NamedTuple):
    name: str
    source: str
    provider: str = "gdal"
    layer_id: str = ""


def read_drop(data: QMimeData) -> list[Dropped]:
    if QgsMimeDataUtils.isUriList(data):
        return [
            Dropped(uri.name, uri.uri, uri.providerKey, uri.layerId)
            for uri in QgsMimeDataUtils.decodeUriList(data)
            if uri.layerType in ("raster", "vector")
        ]
    return dropped_files(url.toLocalFile() for url in data.urls() if url.isLocalFile())


def dropped_files(paths: Iterable[str]) -> list[Dropped]:
    return [Dropped(Path(path).stem, path) for path in paths if Path(path).suffix.lower() not in _SIDE_FILES]


def open_layers(items: list[Dropped], task: QgsTask) -> list[QgsMapLayer]:
    """Open layers in a task, since QGIS reads a raster's statistics as it does. One that fails comes back invalid."""
    layers = []
    for item in items:
        if task.isCanceled():
            break
        layer = QgsRasterLayer(item.source, item.name, item.provider)
        if not layer.isValid() and not _has_several_layers(item):
            layer = QgsVectorLayer(item.source, item.name, "ogr" if item.provider == "gdal" else item.provider)
        layer.moveToThread(QgsApplication.instance().thread())
        layers.append(layer)
    return layers


def _has_several_layers(item: Dropped) -> bool:
    """Whether a file has several vector layers. QGIS would open the first, which may be the wrong one."""
    if item.provider != "gdal":
        return False
    found = QgsProviderRegistry.instance().providerMetadata("ogr").querySublayers(item.source)
    return len({each.name() for each in found if each.wkbType() != Qgis.WkbType.NoGeometry}) > 1
