"""The jobs that deliver a result: its totals, its files for people with no GIS, and an inventory's measures."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..options import Extent, Job, Kind, Options, Raster, option
from ..products import LANDSLIDES, PRODUCTS
from ..summary.totals import HIT_SHARE, figures_of
from . import common

EXPORT_SUFFIXES = (".html", ".xlsx", ".kmz", ".gpx")


def _impact_layer(name: str, label: str, text: str, needs: str, geometry: str) -> Any:
    text = f"{text} Written beside the totals unless given."
    return option(Kind.NEW_LAYER, label, text, None, layer=name, needs=needs, geometry=geometry)


@dataclass(frozen=True)
class CountingOptions(Options):
    input: str = option(Kind.RESULT, "Result", "A layer that Aftermap mapped, reviewed or not.", positional="RESULT")
    districts: str | None = option(
        Kind.POLYGONS, "Districts", "Boundaries to add up by. Without them, hexagons are used.", None
    )
    district_name: str | None = option(
        Kind.TEXT, "District name", "The field with the districts' names. Guessed unless given.", None, advanced=True
    )
    roads: str | None = option(Kind.POLYGONS, "Roads", "Lines, to find where they are cut.", None, geometry="line")
    buildings: str | None = option(
        Kind.POLYGONS, "Buildings", "Footprints or points, to find those that are hit.", None, geometry="any"
    )
    facilities: str | None = option(
        Kind.POLYGONS, "Facilities", "Such as clinics, schools and bridges. Each gets a status.", None, geometry="any"
    )
    population: Raster | None = option(
        Kind.RASTER, "Population", "People in each cell, as in WorldPop or GHS-POP. Not a density.", None
    )
    reach: float = option(
        Kind.NUMBER,
        "Reach",
        "In metres. A road, building or facility this near to a landslide or a damaged building is hit.",
        0.0,
        minimum=0,
        maximum=1000,
        advanced=True,
    )
    hexagon_size: float | None = option(
        Kind.NUMBER,
        "Hexagon size",
        "In metres across. Chosen to suit the analysed area unless given.",
        None,
        minimum=10,
        maximum=1e6,
        advanced=True,
    )
    analysed_area: str | None = option(
        Kind.POLYGONS,
        "Analysed area",
        "The layer that was made with the result. Found beside it unless given.",
        None,
        advanced=True,
    )


@dataclass(frozen=True)
class SummariseOptions(CountingOptions):
    output: str = option(Kind.NEW_LAYER, "Totals", "One row for each district or hexagon.", layer="totals")
    table: str | None = option(Kind.NEW_REPORT, "Table", "The totals as a spreadsheet.", None, suffixes=(".xlsx",))
    roads_cut: str | None = _impact_layer("roads_cut", "Roads cut", "One row for each place.", "roads", "line")
    roads_not_analysed: str | None = _impact_layer(
        "roads_not_analysed", "Roads not analysed", "Nothing is known about these.", "roads", "line"
    )
    buildings_hit: str | None = _impact_layer(
        "buildings_hit", "Buildings hit", "With what hit each.", "buildings", "any"
    )
    facility_status: str | None = _impact_layer(
        "facility_status", "Status of facilities", "One point for each facility.", "facilities", "point"
    )


@dataclass(frozen=True)
class ExportOptions(CountingOptions):
    title: str | None = option(Kind.TEXT, "Event", "The name of the event and the place.", None)
    after: Raster | None = option(
        Kind.RASTER,
        "Imagery after, to include",
        "Copied into a web map or a KMZ. Give it only if its terms let you share it.",
        None,
    )
    before: Raster | None = option(Kind.RASTER, "Imagery before, to include", "The same, for the swipe.", None)
    credit: str | None = option(Kind.TEXT, "Imagery credit", "Who took the imagery.", None)
    only_hit: bool = option(
        Kind.BOOLEAN,
        "Only what is hit, or may be",
        "Leave out intact buildings and those not analysed. The totals still count them. A GPX always does this.",
        False,
    )
    extent: Extent | None = option(Kind.EXTENT, "Extent", "Export and count only this rectangle.", None, advanced=True)
    bands: tuple[int, ...] | None = common.bands_option("Red, green and blue bands of the imagery after")
    before_bands: tuple[int, ...] | None = common.bands_option("Red, green and blue bands of the imagery before")
    output: str = option(
        Kind.NEW_REPORT,
        "File",
        "A web map (.html), a spreadsheet (.xlsx), a Google Earth file (.kmz) or GPS waypoints (.gpx).",
        suffixes=EXPORT_SUFFIXES,
    )


@dataclass(frozen=True)
class MeasureOptions(Options):
    input: str = option(Kind.RESULT, "Result", "Landslides that Aftermap mapped, reviewed or not.", positional="RESULT")
    dem: Raster = option(Kind.RASTER, "Elevation (DEM)", "In metres, in any CRS.")
    output: str = option(
        Kind.NEW_LAYER, "Landslides", "The same landslides, with their measures.", layer=LANDSLIDES.name
    )
    analysed_area: str | None = common.analysed_area_option()


_FIGURES = {each.name: each.label for product in PRODUCTS.values() for each in figures_of(product)}
_FIGURES |= {"count": "Number of features", HIT_SHARE.name: HIT_SHARE.label}

SUMMARISE = Job(
    "summarise_result",
    "summarise",
    "Summarise a result",
    "Adds up a result by district or, with no districts, by hexagon: counts, shares, density, and the part that was "
    "not analysed. Reviews count, saved or not.\n\n"
    "With roads, buildings or facilities, it also finds what is hit, and where. With a population raster, it "
    "estimates the people in the affected area.\n\n"
    "Where nothing was analysed, a figure is empty, not zero.",
    SummariseOptions,
    "summary.job:summarise_result",
    _FIGURES,
)

EXPORT = Job(
    "export_result",
    "export",
    "Export a result",
    "Writes a result for people with no GIS. The file's ending chooses the format:\n\n"
    ".html is one web map that opens with no network, on a phone too. .xlsx is a spreadsheet with the totals and "
    "coordinates. .kmz opens in Google Earth and most map apps. .gpx has waypoints for a GPS, the worst first.\n\n"
    "Imagery is included only if you give it. Check first that its terms let you share it.",
    ExportOptions,
    "exports.job:export_result",
    _FIGURES | {"exported": "Number of features in the file"},
)

MEASURE = Job(
    "measure_landslides",
    "measure",
    "Measure landslides on a DEM",
    "Gives each landslide of a result its crown and toe, fall height, reach angle, slope and aspect. "
    "No landslide is dropped, and reviews are kept.\n\n"
    "Use it when the DEM arrives after the map. 'Map landslides' gives the same measures if it has a DEM.",
    MeasureOptions,
    "results.measuring:measure_landslides",
    {"count": "Number of landslides", "measured": "Number measured on the DEM"},
)
