"""The landslide jobs and their options."""

from __future__ import annotations

from dataclasses import dataclass

from ..options import Extent, Job, Kind, Options, Raster, option
from . import common

BUNDLED_MODEL = common.RESOURCES / "models" / "landslide"
TERMS = (
    "The bundled model was trained on non-commercial data. Its weights are under CC BY-NC-SA 4.0, "
    "not the plugin's GPL: they are for non-commercial use only."
)


@dataclass(frozen=True)
class MapOptions(Options):
    input: Raster = option(Kind.RASTER, "Imagery", "A colour image taken after the event.", positional="IMAGE")
    extent: Extent | None = common.extent_option()
    area: str | None = common.area_option()
    threshold: float = option(
        Kind.NUMBER, "Threshold", "Lower finds more landslides, and more false alarms.", 0.5, minimum=0.01, maximum=0.99, advanced=True
    )
    min_area: float = option(Kind.NUMBER, "Smallest landslide", "In square metres. Smaller polygons are dropped.", 50.0, minimum=0, advanced=True)
    gsd: float | None = common.gsd_option()
    bands: tuple[int, ...] | None = common.bands_option()
    model: str | None = common.model_option()
    device: str = common.device_option()
    output: str = option(Kind.NEW_LAYER, "Landslides", "One polygon for each landslide.", layer="landslides")
    analysed_area: str | None = common.analysed_area_option()
    probability: str | None = option(Kind.NEW_RASTER, "Landslide probability", "From 0 to 1, as a cloud-optimised GeoTIFF.", None, layer="probability")


MAP = Job(
    "map_landslides",
    "landslides",
    "Map landslides",
    "Outlines fresh landslides in a colour image from a drone, an aircraft or a satellite, with pixels from "
    "centimetres to about 5 m.\n\n"
    "The map is automatic: check it against the imagery before acting on it. Quarries, river gravel and bare "
    f"rock can be taken for landslides, and slides under cloud, shadow or trees are missed.\n\n{TERMS}",
    MapOptions,
    "landslides.mapping:map_landslides",
    {"count": "Number of landslides", "landslide_m2": "Landslide area (m²)", "analysed_m2": "Analysed area (m²)"},
)
