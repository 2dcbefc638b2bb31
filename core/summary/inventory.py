"""The fields of a landslide inventory. docs/deliver.md defines each measure."""

from __future__ import annotations

LONGITUDE, LATITUDE, LENGTH, WIDTH, AT_EDGE = OUTLINE_FIELDS = ("lon", "lat", "length_m", "width_m", "at_edge")
# An outline this near to ground that was not analysed may go on beyond it.
EDGE_METRES = 2.0

RELIEF_LABELS = {
    "fall_m": "Fall height (m)",
    "travel_m": "Travel distance (m)",
    "reach_deg": "Reach angle (°)",
    "slope_deg": "Mean slope (°)",
    "slope_max": "Steepest slope (°)",
    "aspect_deg": "Aspect (° from north)",
    "crown_lon": "Crown longitude",
    "crown_lat": "Crown latitude",
    "crown_m": "Crown elevation (m)",
    "toe_lon": "Toe longitude",
    "toe_lat": "Toe latitude",
    "toe_m": "Toe elevation (m)",
    "elev_min": "Lowest elevation (m)",
    "elev_max": "Highest elevation (m)",
}
LABELS = {
    "perim_m": "Perimeter (m)",
    LENGTH: "Length (m)",
    WIDTH: "Width (m)",
    AT_EDGE: "Cut by the edge of the analysed area",
    **RELIEF_LABELS,
}
