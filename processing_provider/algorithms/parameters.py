"""A job's options as Processing parameters."""

from __future__ import annotations

import html
from typing import Any

from qgis.core import (
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterEnum,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterFolderDestination,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterDestination,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
)

from ...core.options import Kind, Option, Options
from ..translation import tr
from ..web.layers import USUAL_METRES
from .inputs import FOOTPRINTS, download_of, is_delivery_path

_GEOMETRIES = {
    "polygon": QgsProcessing.SourceType.TypeVectorPolygon,
    "line": QgsProcessing.SourceType.TypeVectorLine,
    "point": QgsProcessing.SourceType.TypeVectorPoint,
    "any": QgsProcessing.SourceType.TypeVectorAnyGeometry,
}


class _Imagery(QgsProcessingParameterRasterLayer):
    """A raster layer, or the path of a folder or a product."""

    def checkValueIsAcceptable(self, value: Any, context: QgsProcessingContext | None = None) -> bool:
        return is_delivery_path(value) or super().checkValueIsAcceptable(value, context)


class _ImageryList(QgsProcessingParameterMultipleLayers):
    def checkValueIsAcceptable(self, value: Any, context: QgsProcessingContext | None = None) -> bool:
        listed = value if isinstance(value, list) else [value]
        if not any(map(is_delivery_path, listed)):
            return super().checkValueIsAcceptable(value, context)
        layers = [each for each in listed if not is_delivery_path(each)]
        return not layers or super().checkValueIsAcceptable(layers, context)


class _Features(QgsProcessingParameterFeatureSource):
    """A vector layer. Footprints may also be a download that only the engine reads."""

    def checkValueIsAcceptable(self, value: Any, context: QgsProcessingContext | None = None) -> bool:
        is_download = self.name() == FOOTPRINTS.upper() and download_of(value, context)
        return bool(is_download) or super().checkValueIsAcceptable(value, context)


def make_parameter(option: Option) -> QgsProcessingParameterDefinition:
    parameter = _by_kind(option)
    parameter.setHelp(html.escape(tr(option.help), quote=False))
    # A form fills a needed input with the first layer, which would then be both dates. The job still asks for it.
    if option.default in (None, ()) or option.name == "pre":
        parameter.setFlags(parameter.flags() | QgsProcessingParameterDefinition.Flag.FlagOptional)
    if option.advanced:
        parameter.setFlags(parameter.flags() | QgsProcessingParameterDefinition.Flag.FlagAdvanced)
    return parameter


def overwrite_parameter() -> QgsProcessingParameterDefinition:
    """Return the jobs' OVERWRITE, for an algorithm that writes and is not a job."""
    return make_parameter(*Options.declared())


def web_options(options: list[Option]) -> list[Option]:
    """Return the extra options of a job that takes imagery. They are for web layers, which only QGIS fetches."""
    if not any(option.kind is Kind.BANDS for option in options):
        return []
    resolution = Option(
        Kind.NUMBER,
        tr("Resolution of web layers"),
        tr(
            "Metres on the ground for one pixel. XYZ and WMTS layers take their nearest zoom level. "
            "Unless given, it is {metres} m, and a remote file keeps its own."
        ).format(metres=USUAL_METRES),
        None,
        minimum=0.01,
        maximum=1000,
        name="resolution",
    )
    extent = Option(Kind.EXTENT, tr("Extent of web layers"), tr("Fetch only this rectangle."), None, name="extent")
    return [resolution] if any(option.name == "extent" for option in options) else [extent, resolution]


def _file_filter(option: Option) -> str:
    return ";;".join(f"{suffix[1:].upper()} files (*{suffix})" for suffix in option.suffixes or (".html",))


def _by_kind(option: Option) -> QgsProcessingParameterDefinition:
    named = (option.name.upper(), tr(option.label))
    default = None if option.required else option.default
    if option.kind in (Kind.NUMBER, Kind.INTEGER):
        types = QgsProcessingParameterNumber.Type
        number = QgsProcessingParameterNumber(
            *named, types.Double if option.kind is Kind.NUMBER else types.Integer, default
        )
        if option.minimum is not None:
            number.setMinimum(option.minimum)
        if option.maximum is not None:
            number.setMaximum(option.maximum)
        return number
    return {
        Kind.RASTER: lambda: _Imagery(*named),
        Kind.RASTERS: lambda: _ImageryList(*named, QgsProcessing.SourceType.TypeRaster),
        Kind.POLYGONS: lambda: _Features(*named, [_GEOMETRIES[option.geometry]]),
        Kind.RESULT: lambda: QgsProcessingParameterFeatureSource(*named, [_GEOMETRIES["polygon"]]),
        Kind.RESULTS: lambda: QgsProcessingParameterMultipleLayers(*named, _GEOMETRIES["polygon"]),
        Kind.EXTENT: lambda: QgsProcessingParameterExtent(*named),
        Kind.BANDS: lambda: QgsProcessingParameterString(*named),
        Kind.TEXT: lambda: QgsProcessingParameterString(*named, default),
        Kind.BOOLEAN: lambda: QgsProcessingParameterBoolean(*named, default),
        Kind.CHOICE: lambda: QgsProcessingParameterEnum(
            *named, list(option.choices), False, default, usesStaticStrings=True
        ),
        Kind.FOLDER: lambda: QgsProcessingParameterFile(*named, QgsProcessingParameterFile.Behavior.Folder),
        Kind.NEW_LAYER: lambda: QgsProcessingParameterFeatureSink(*named, _GEOMETRIES[option.geometry]),
        Kind.NEW_RASTER: lambda: QgsProcessingParameterRasterDestination(*named, createByDefault=False),
        Kind.NEW_REPORT: lambda: QgsProcessingParameterFileDestination(*named, _file_filter(option)),
        Kind.NEW_FOLDER: lambda: QgsProcessingParameterFolderDestination(*named),
    }[option.kind]()
