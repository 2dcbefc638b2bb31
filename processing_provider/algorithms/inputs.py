"""Turn Processing's parameter values into a job's input options."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsFeatureRequest,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeatureSource,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingFeedback,
    QgsProcessingUtils,
    QgsProviderRegistry,
    QgsReferencedRectangle,
    QgsVectorFileWriter,
    QgsVectorLayer,
)

from ...core.destinations import ROW_NUMBER, LayerPlace
from ...core.errors import Cancelled, InputError
from ...core.inputs.cut_off import cut_off_error, refuse_cut_off
from ...core.inputs.deliveries import is_delivery, is_index
from ...core.inputs.sources import LARGE_BYTES, unreadable_raster
from ...core.options import Extent, Kind, Option, Raster
from ..translation import tr
from ..web.layers import Request, is_remote
from .feature_files import crs_to_write, open_layer
from .rasters import absolute, layer_input, local_input, wkt_of

FOOTPRINTS = "footprints"
_DOWNLOADS = (".zip", ".gz", ".csv", ".parquet", ".geoparquet", ".osm", ".pbf", ".geojsonl", ".jsonl", ".ndjson")


def read_input(
    algorithm: QgsProcessingAlgorithm, option: Option, parameters: dict[str, Any], context: QgsProcessingContext
) -> Any:
    """Read one input, on the main thread. Polygons stay a feature source until `export_features`."""
    asked = (parameters, option.name.upper(), context)
    given = parameters.get(option.name.upper())
    if given in (None, "") or option.kind in (Kind.RESULT, Kind.RESULTS):  # `read_results` is for those.
        return None
    if option.kind is Kind.RASTER:
        if is_delivery_path(given):
            return local_input(Raster(absolute(given)))
        layer = algorithm.parameterAsRasterLayer(*asked)
        if layer is None or not layer.isValid():
            raise _unreadable(option, layer.source() if layer else algorithm.parameterAsString(*asked))
        return layer_input(layer, context)
    if option.kind is Kind.RASTERS:
        listed = given if isinstance(given, list) else [given]
        layers = {asked[1]: [each for each in listed if not is_delivery_path(each)]}
        found = [layer_input(layer, context) for layer in algorithm.parameterAsLayerList(layers, *asked[1:])]
        return found + [local_input(Raster(absolute(each))) for each in filter(is_delivery_path, listed)]
    if option.kind is Kind.POLYGONS:
        return (option.name == FOOTPRINTS and download_of(given, context)) or read_polygons(algorithm, *asked)
    if option.kind is Kind.EXTENT:
        box = algorithm.parameterAsExtent(*asked)
        return Extent(
            box.xMinimum(),
            box.yMinimum(),
            box.xMaximum(),
            box.yMaximum(),
            wkt_of(algorithm.parameterAsExtentCrs(*asked)),
        )
    readers = {
        Kind.NUMBER: algorithm.parameterAsDouble,
        Kind.INTEGER: algorithm.parameterAsInt,
        Kind.BOOLEAN: algorithm.parameterAsBoolean,
        Kind.CHOICE: algorithm.parameterAsEnumString,
        Kind.FOLDER: lambda *asked: absolute(algorithm.parameterAsFile(*asked)),
    }
    return readers.get(option.kind, algorithm.parameterAsString)(*asked)


def read_polygons(
    algorithm: QgsProcessingAlgorithm, parameters: dict[str, Any], name: str, context: QgsProcessingContext
) -> QgsProcessingFeatureSource:
    source = algorithm.parameterAsSource(parameters, name, context)
    if source is None:
        raise InputError(algorithm.invalidSourceError(parameters, name))
    checked_source(algorithm, parameters, name, context)
    source.setInvalidGeometryCheck(QgsFeatureRequest.InvalidGeometryCheck.GeometryNoCheck)  # They are mended later.
    return source


def checked_source(
    algorithm: QgsProcessingAlgorithm, parameters: dict[str, Any], name: str, context: QgsProcessingContext
) -> LayerPlace | None:
    """Return the file that a vector parameter is read from, if it is one. Refuse one that was cut off."""
    given = parameters.get(name)
    if name == FOOTPRINTS.upper() and (download := download_of(given, context)):
        return LayerPlace.parse(download)
    whole = given.source if isinstance(given, QgsProcessingFeatureSourceDefinition) else given  # Of a selection.
    layer = algorithm.parameterAsVectorLayer({name: whole}, name, context)
    parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source()) if layer else {}
    if not parts.get("path"):
        return None
    path = Path(parts["path"])
    refuse_cut_off(path)
    if path.suffix.lower() == ".fgb":  # Its header counts the features, and QGIS stops silently at a broken one.
        unfiltered = open_layer(path)
        if (count := unfiltered.featureCount()) > 0 and not unfiltered.getFeature(count - 1).isValid():
            raise cut_off_error(path)
    return LayerPlace(path, parts.get("layerName") or "")


def is_delivery_path(given: Any) -> bool:
    """Tell whether a parameter's value names a folder, an archive or a product, which QGIS may not open as a layer."""
    return isinstance(given, str) and (is_delivery(given) or is_index(given)) and os.path.exists(given)  # noqa: PTH110


def download_of(given: Any, context: QgsProcessingContext | None) -> str | None:
    """Return the file of footprints that the engine is to read by itself: QGIS cannot, or would copy a whole region."""
    layer = given if isinstance(given, QgsVectorLayer) else None
    if isinstance(given, str) and context:
        layer = QgsProcessingUtils.mapLayerFromString(given, context, False)
    if isinstance(layer, QgsVectorLayer):
        provider = layer.dataProvider()
        is_as_saved = not (layer.isModified() or layer.subsetString()) and layer.fields() == provider.fields()
        if layer.providerType() != "ogr" or not is_as_saved or layer.crs() != provider.crs():
            return None
        given = layer.source()
    if not isinstance(given, str) or "|subset=" in given or "|layerid=" in given:
        return None
    path, name = LayerPlace.parse(given)
    if not os.path.isfile(path):  # noqa: PTH113
        return None
    is_large = path.suffix.lower() in (".gpkg", ".shp", ".fgb", ".geojson") and path.stat().st_size > LARGE_BYTES
    is_packed = layer is None and path.suffix.lower() in _DOWNLOADS
    is_text = path.suffix.lower() in _DOWNLOADS and path.stat().st_size > LARGE_BYTES
    return f"{path.absolute()}{f'|layername={name}' * bool(name)}" if is_large or is_packed or is_text else None


def _unreadable(option: Option, source: str) -> InputError:
    """Say why a raster did not open. An address is not repeated: it can hold a key."""
    if is_remote(source):
        text = tr("'{option}' cannot be opened on its server; check the network, the address and the password.")
        return InputError(text.format(option=tr(option.label)))
    return unreadable_raster(source)


def export_features(
    source: QgsProcessingFeatureSource, path: Path, context: QgsProcessingContext, feedback: QgsProcessingFeedback
) -> str:
    """Write a copy that the worker can read, with the layer's selection, filter and unsaved edits."""
    settings = QgsVectorFileWriter.SaveVectorOptions()
    settings.driverName = "GPKG"
    # A merged layer's own "fid" often repeats, and a field can be called "geom".
    settings.layerOptions = [f"FID={ROW_NUMBER}", "GEOMETRY_NAME=aftermap_shape", "SPATIAL_INDEX=NO"]
    writer = QgsVectorFileWriter.create(
        str(path),
        source.fields(),
        source.wkbType(),
        crs_to_write(source.sourceCrs()),
        context.transformContext(),
        settings,
    )
    numeric = [index for index, field in enumerate(source.fields()) if field.isNumeric()]
    row_number = source.fields().lookupField(ROW_NUMBER)
    try:
        for feature in source.getFeatures():
            if feedback.isCanceled():
                raise Cancelled
            if feature.id() < 0:  # Not saved yet, so its key can be the word "Autogenerate".
                for index in numeric:
                    if isinstance(feature[index], str):
                        feature.setAttribute(index, None)
            if row_number >= 0:  # A result can have this key too, and new rows would take its numbers.
                feature.setAttribute(row_number, None)
            if writer.hasError() or not writer.addFeature(feature):
                break
        if writer.hasError():
            raise InputError(
                tr("{layer} cannot be copied for the engine ({reason}); export it as a GeoPackage first.").format(
                    layer=source.sourceName(), reason=writer.errorMessage()
                )
            )
    finally:
        del writer
    return str(path)


def read_request(
    algorithm: QgsProcessingAlgorithm, options: list[Option], parameters: dict[str, Any], context: QgsProcessingContext
) -> Request:
    """Say what to fetch of a web layer: what lies in the run's extent, its polygons and its required files."""
    bounds = []
    if parameters.get("EXTENT"):
        asked = (parameters, "EXTENT", context)
        bounds.append(
            QgsReferencedRectangle(algorithm.parameterAsExtent(*asked), algorithm.parameterAsExtentCrs(*asked))
        )
    for option in options:
        asked = (parameters, option.name.upper(), context)
        if option.name == FOOTPRINTS and download_of(parameters.get(asked[1]), context):
            continue
        if option.name in ("area", FOOTPRINTS) and (source := algorithm.parameterAsSource(*asked)):
            bounds.append(QgsReferencedRectangle(source.sourceExtent(), source.sourceCrs()))
        elif option.kind is Kind.RASTER and option.required:
            layer = algorithm.parameterAsRasterLayer(*asked)
            if layer and layer.providerType() == "gdal":
                bounds.append(QgsReferencedRectangle(layer.extent(), layer.crs()))
    return Request(
        bounds, algorithm.parameterAsDouble(parameters, "RESOLUTION", context) or None, context.transformContext()
    )
