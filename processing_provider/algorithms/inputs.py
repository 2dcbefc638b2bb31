"""Turn Processing's parameter values into a job's input options."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsFeatureRequest,
    QgsMultiBandColorRenderer,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeatureSource,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingFeedback,
    QgsProviderRegistry,
    QgsRasterLayer,
    QgsReferencedRectangle,
    QgsVectorFileWriter,
)

from ...core.cut_off import cut_off_error, refuse_cut_off
from ...core.destinations import ROW_NUMBER, LayerPlace
from ...core.errors import Cancelled, InputError
from ...core.options import Extent, Kind, Option, Raster
from ...core.sources import file_name, unreadable_raster
from ..translation import tr
from ..web.layers import RemoteFile, Request, WebLayer, is_remote
from ..web.tiles import PICTURES
from .feature_files import crs_to_write, open_layer


def read_input(
    algorithm: QgsProcessingAlgorithm, option: Option, parameters: dict[str, Any], context: QgsProcessingContext
) -> Any:
    """Read one input, on the main thread. Polygons stay a feature source until `export_features`."""
    asked = (parameters, option.name.upper(), context)
    given = parameters.get(option.name.upper())
    if given in (None, "") or option.kind in (Kind.RESULT, Kind.RESULTS):  # `read_results` is for those.
        return None
    if option.kind is Kind.RASTER:
        layer = algorithm.parameterAsRasterLayer(*asked)
        if layer is None or not layer.isValid():
            raise _unreadable(option, layer.source() if layer else algorithm.parameterAsString(*asked))
        return _raster(layer, context)
    if option.kind is Kind.RASTERS:
        return [_raster(layer, context) for layer in algorithm.parameterAsLayerList(*asked)]
    if option.kind is Kind.POLYGONS:
        return read_polygons(algorithm, *asked)
    if option.kind is Kind.EXTENT:
        box = algorithm.parameterAsExtent(*asked)
        return Extent(
            box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum(), _wkt(algorithm.parameterAsExtentCrs(*asked))
        )
    readers = {
        Kind.NUMBER: algorithm.parameterAsDouble,
        Kind.INTEGER: algorithm.parameterAsInt,
        Kind.BOOLEAN: algorithm.parameterAsBoolean,
        Kind.CHOICE: algorithm.parameterAsEnumString,
        Kind.FOLDER: lambda *asked: _absolute(algorithm.parameterAsFile(*asked)),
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


def _absolute(source: str) -> str:
    """Make a path absolute, since a warm worker keeps the working folder that it started in."""
    return str(Path(source).absolute()) if source and not is_remote(source) and Path(source).exists() else source


def _wkt(crs: QgsCoordinateReferenceSystem) -> str | None:
    return crs.toWkt(QgsCoordinateReferenceSystem.WktVariant.WKT_PREFERRED) if crs.isValid() else None


def _unreadable(option: Option, source: str) -> InputError:
    """Say why a raster did not open. An address is not repeated: it can hold a key."""
    if is_remote(source):
        text = tr("'{option}' cannot be opened on its server; check the network, the address and the password.")
        return InputError(text.format(option=tr(option.label)))
    return unreadable_raster(source)


def _raster(layer: QgsRasterLayer, context: QgsProcessingContext) -> Raster | RemoteFile | WebLayer:
    provider = layer.dataProvider()
    if layer.providerType() == "gdal":
        raster = _file(layer)
        return (
            RemoteFile(Path(file_name(raster.path)).stem, provider.clone(), raster)
            if is_remote(raster.path)
            else raster
        )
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


def _file(layer: QgsRasterLayer) -> Raster:
    renderer = layer.renderer()
    shown = (
        (renderer.redBand(), renderer.greenBand(), renderer.blueBand())
        if isinstance(renderer, QgsMultiBandColorRenderer)
        else ()
    )
    # QGIS shows 1, 2, 3 when it does not know, so that order says nothing about the file.
    chosen = len(set(shown)) == 3 and min(shown) > 0 and shown != (1, 2, 3)
    assigned = None if layer.crs() == layer.dataProvider().crs() else _wkt(layer.crs())
    nodata = next((each.min() for each in layer.dataProvider().userNoDataValues(1) if each.min() == each.max()), None)
    source = layer.dataProvider().dataSourceUri(True).partition("|")[0]
    return Raster(_absolute(source), shown if chosen else None, assigned, nodata)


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
        if option.name in ("area", "footprints") and (source := algorithm.parameterAsSource(*asked)):
            bounds.append(QgsReferencedRectangle(source.sourceExtent(), source.sourceCrs()))
        elif option.kind is Kind.RASTER and option.required:
            layer = algorithm.parameterAsRasterLayer(*asked)
            if layer.providerType() == "gdal":
                bounds.append(QgsReferencedRectangle(layer.extent(), layer.crs()))
    return Request(
        bounds, algorithm.parameterAsDouble(parameters, "RESOLUTION", context) or None, context.transformContext()
    )
