"""From Processing's parameter values to a job's input options."""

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
    QgsProcessingFeedback,
    QgsRasterLayer,
    QgsVectorFileWriter,
)

from ..engine.options import Extent, Kind, Option, Raster
from ..engine.sources import unreadable_raster
from ..models.errors import InputError


def read_input(
    algorithm: QgsProcessingAlgorithm, option: Option, parameters: dict[str, Any], context: QgsProcessingContext
) -> Any:
    """On the main thread, where layers live. Polygons stay a feature source until `export_features`."""
    asked = (parameters, option.name.upper(), context)
    given = parameters.get(option.name.upper())
    if given in (None, ""):
        return None
    if option.kind is Kind.RASTER:
        layer = algorithm.parameterAsRasterLayer(*asked)
        if layer is None or not layer.isValid():
            raise unreadable_raster(layer.source() if layer else algorithm.parameterAsString(*asked))
        return _raster(layer)
    if option.kind is Kind.RASTERS:
        return [_raster(layer) for layer in algorithm.parameterAsLayerList(*asked)]
    if option.kind is Kind.POLYGONS:
        source = algorithm.parameterAsSource(*asked)
        if source is None:
            raise InputError(algorithm.invalidSourceError(parameters, option.name.upper()))
        source.setInvalidGeometryCheck(QgsFeatureRequest.InvalidGeometryCheck.GeometryNoCheck)  # The engine mends them.
        return source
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


def _absolute(source: str) -> str:
    """A warm worker keeps the working folder that it started in."""
    return str(Path(source).absolute()) if source and Path(source).exists() else source


def _wkt(crs: QgsCoordinateReferenceSystem) -> str | None:
    return crs.toWkt(QgsCoordinateReferenceSystem.WktVariant.WKT_PREFERRED) if crs.isValid() else None


def _raster(layer: QgsRasterLayer) -> Raster:
    if layer.providerType() != "gdal":
        raise InputError(
            f"{layer.name()} is a web or virtual layer, not a file; "
            "save the part that you need with Export > Save As, and map that."
        )
    renderer = layer.renderer()
    shown = (
        (renderer.redBand(), renderer.greenBand(), renderer.blueBand())
        if isinstance(renderer, QgsMultiBandColorRenderer)
        else ()
    )
    # QGIS shows 1, 2, 3 when it does not know, so that order says nothing about the file.
    chosen = len(set(shown)) == 3 and min(shown) > 0 and shown != (1, 2, 3)
    assigned = None if layer.crs() == layer.dataProvider().crs() else _wkt(layer.crs())
    return Raster(_absolute(layer.source().partition("|")[0]), shown if chosen else None, assigned)


def export_features(
    source: QgsProcessingFeatureSource, path: Path, context: QgsProcessingContext, feedback: QgsProcessingFeedback
) -> str:
    """A copy that the worker can read, with the layer's selection, filter and unsaved edits."""
    settings = QgsVectorFileWriter.SaveVectorOptions()
    settings.driverName = "GPKG"
    # A merged layer's own "fid" often repeats.
    settings.layerOptions = ["FID=aftermap_row", "SPATIAL_INDEX=NO"]
    writer = QgsVectorFileWriter.create(
        str(path), source.fields(), source.wkbType(), source.sourceCrs(), context.transformContext(), settings
    )
    for feature in source.getFeatures():
        if feedback.isCanceled():
            break
        if not writer.addFeature(feature):
            raise InputError(
                f"{source.sourceName()} cannot be copied for the engine ({writer.errorMessage()}); "
                "export it as a GeoPackage first."
            )
    del writer
    return str(path)
