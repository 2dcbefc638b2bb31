"""Write one HTML file that holds a map, its library, its data and its imagery, and asks the network for nothing.

The totals are plain HTML, so that a phone's preview, which runs no script, still shows them.
"""

from __future__ import annotations

import base64
import json
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from ...core.jobs.common import RESOURCES
from ...core.summary import totals as t
from ...core.summary.totals import ROAD_COLOUR, STATUS_COLOURS
from ..output.html_report import Html, tag
from ..summary.survey import inner_points
from .delivery import PHRASES, Column, Delivery
from .imagery import TILE, Pyramid, encoded, to_world

_FOLDER = RESOURCES / "web_map"
_MOST_FEATURES = 250_000
_ZOOM = 21  # Coordinates are whole pixels of this zoom, which are at most 8 cm.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'"


def write_web_map(path: Path, delivery: Delivery) -> None:
    delivery.refuse_over(_MOST_FEATURES, "a web map")
    # No "<" is left that could end the script.
    data = json.dumps(_map_data(delivery), separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name_="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("title", delivery.title),
        tag("style", _resource("leaflet/leaflet.css"), _resource("map.css")),
    )
    body = tag(
        "body",
        tag("header", tag("h1", delivery.title), tag("p", _headline(delivery))),
        tag("main", tag("div", tag("noscript", "To see the map, open this file in a web browser."), id="map")),
        tag(
            "aside",
            tag("section", id="details", hidden=""),
            *_legend(delivery),
            *_worst(delivery),
            *_zone_table(delivery),
            *_notes(delivery),
        ),
        tag("script", Html(data), type="application/json", id="data"),
        tag("script", Html(f"/* Leaflet\n{_resource('leaflet/LICENSE')}*/\n"), _resource("leaflet/leaflet.js")),
        tag("script", _resource("map.js")),
    )
    path.write_text("<!DOCTYPE html>\n" + tag("html", head, body, lang="en"), encoding="utf-8")


def _resource(name: str) -> Html:
    return Html((_FOLDER / name).read_text(encoding="utf-8"))


def _headline(delivery: Delivery) -> str:
    totals = delivery.totals
    reviewed, count = (PHRASES.number(totals.whole[each] or 0) for each in (t.REVIEWED, t.count_figure(totals.product)))
    checked = f"{reviewed} of {count} reviewed by a person." if totals.whole[t.REVIEWED] else "Automatic, not reviewed."
    return " ".join([checked, PHRASES.dates(totals), *(["See the warnings."] if delivery.warnings else [])])


def _key(label: str, text: str = "", swatch: Html | None = None, box: Html | None = None) -> Html:
    parts = [box or tag("span"), swatch or tag("span"), tag("span", label, class_="name"), tag("b", text)]
    return tag("label" if box else "div", *parts, class_="key")


def _swatch(colour: str, shape: str = "") -> Html:
    return tag("i", style=f"--colour:{colour}", class_=shape)


def _legend(delivery: Delivery) -> list[Html]:
    """Return the totals, which are also the legend and the filter."""
    totals = delivery.totals
    grades = [each.name for each in delivery.summary.survey.grades] or [totals.product.wording.plural]
    listed = set(delivery.summary.survey.grade_numbers[delivery.rows].tolist())
    keys = []
    for label, text, colour in (each for each in PHRASES.headlines(totals) if each.label != t.FACILITIES_HIT.label):
        can_hide = label in grades and grades.index(label) in listed
        box = tag("input", type="checkbox", checked="", data_grade=grades.index(label)) if can_hide else None
        swatch = _swatch(ROAD_COLOUR, "line") if label == t.ROAD_CUT.label else _swatch(colour) if colour else None
        keys.append(_key(label, text, swatch, box))
    for status, count in Counter(each.status for each in delivery.places("facility_status")).items():
        keys.append(_key(f"Facilities {status.lower()}", PHRASES.number(count), _swatch(STATUS_COLOURS[status], "pin")))
    keys.append(_key("Ground not analysed", swatch=tag("i", class_="unseen")))
    choices = {"": "Reviewed or not", "1": "Only reviewed", "0": "Only automatic"}
    filters = [
        tag(
            "select", *(tag("option", text, value=key) for key, text in choices.items()), id="check", aria_label="Check"
        )
    ]
    if totals.sizes:
        sizes = (tag("option", f"From {PHRASES.area(low)}", value=low) for low, _, _ in totals.sizes[1:])
        filters.append(tag("select", tag("option", "All sizes", value=0), *sizes, id="size", aria_label="Size"))
    return [tag("section", *keys, tag("div", *filters, class_="filters"), tag("p", id="shown"), id="totals")]


def _worst(delivery: Delivery) -> list[Html]:
    rows = {number: row for row, number in enumerate(delivery.numbers[:1000].tolist())}
    buttons = (
        tag("button", PHRASES.case(delivery.totals, each), data_feature=rows[each.number])
        for each in delivery.totals.cases
        if each.number in rows
    )
    return [tag("section", tag("h2", "The worst cases"), *buttons, id="worst")] if delivery.totals.cases else []


def _zone_table(delivery: Delivery) -> list[Html]:
    totals, plane = delivery.totals, delivery.summary.survey.plane
    headings, *rows = PHRASES.table(totals)
    lines = [tag("tr", *(tag("th", text) for text in headings))]
    for (name, *texts), tally in zip(rows, [totals.whole, *totals.zones, totals.outside]):
        label: object = name
        if tally and tally.box:
            box = _pixels(plane.bring(np.array([shapely.box(*tally.box)]), plane.crs), delivery)[0]
            label = tag("button", name, data_box=json.dumps([round(each) for each in box.bounds]))
        lines.append(tag("tr", tag("th", label), *(tag("td", text) for text in texts)))
    title = tag("h2", f"By {headings[0].lower()}, the worst first")
    return [tag("section", title, tag("div", tag("table", *lines)), id="zones")]


def _notes(delivery: Delivery) -> list[Html]:
    notes = (tag("p", text, class_="warning" * text.startswith("Warning:")) for text in delivery.notes())
    return [tag("section", tag("h2", "About this map"), *notes, id="notes")]


def _pixels(shapes: np.ndarray, delivery: Delivery) -> np.ndarray:
    return shapely.transform(to_world(shapes, delivery.summary.survey), lambda points: points * 256 * 2**_ZOOM)


def _packed(shapes: np.ndarray, delivery: Delivery) -> dict[str, list[int]]:
    """Return polygons as each one's number of rings, each ring's number of points, and the steps between points."""
    parts, owners = shapely.get_parts(_pixels(shapes, delivery), return_index=True)
    rings, of_part = shapely.get_rings(parts, return_index=True)
    lengths = shapely.get_num_points(rings)
    points = np.delete(shapely.get_coordinates(rings), np.cumsum(lengths) - 1, axis=0).round().astype(np.int64)
    return {
        "rings": np.bincount(owners[of_part], minlength=len(shapes)).tolist(),
        "points": (lengths - 1).tolist(),
        "steps": np.diff(points, axis=0, prepend=0).ravel().tolist(),
    }


def _packed_column(column: Column) -> dict[str, Any]:
    """Store a repeated text once."""
    distinct = list(dict.fromkeys(column.values))
    if len(distinct) > len(column.values) / 4:
        return {"heading": column.heading, "values": column.values}
    codes = {value: code for code, value in enumerate(distinct)}
    return {"heading": column.heading, "values": distinct, "codes": [codes[value] for value in column.values]}


def _packed_imagery(pyramid: Pyramid, dates: list[str]) -> dict[str, Any]:
    tiles = {}
    for zoom, level in pyramid.levels.items():
        for (column, row), tile in level.items():
            kind, content = encoded(tile, "webp")
            tiles[f"{zoom}/{column}/{row}"] = f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
    return {"tiles": tiles, "size": TILE, "zooms": [min(pyramid.levels), pyramid.zoom], "dates": sorted(set(dates))}


def _map_data(delivery: Delivery) -> dict[str, Any]:
    summary, totals, rows = delivery.summary, delivery.totals, delivery.rows
    survey = summary.survey
    reached = [number for number, tally in enumerate(summary.tallies) if tally.box and totals.by_district]
    anchors = _pixels(inner_points(shapely.intersection(summary.zones.shapes[reached], survey.outline)), delivery)
    styles = [(each.name, each.colour, each.flagged) for each in survey.grades]
    columns = (each for each in delivery.brief_columns if each.heading not in ("Grade", "Check"))
    middle = survey.plane.degrees(np.array([survey.analysed.representative_point()]))[0, 0]

    def latitudes_first(shape: shapely.Geometry) -> list[list[float]]:
        longitudes, latitudes = shapely.get_coordinates(shape).T
        return np.column_stack([latitudes, (longitudes - middle + 180) % 360 + middle - 180]).round(6).tolist()

    def places(name: str) -> list[dict[str, Any]]:
        return [
            {"name": each.name, "status": each.status, "colour": STATUS_COLOURS.get(each.status, ROAD_COLOUR)}
            | {"lines": [*map(latitudes_first, shapely.get_parts(each.shape))], "place": each.degrees[::-1]}
            for each in delivery.places(name)
        ]

    return {
        "zoom": _ZOOM,
        "styles": styles or [(survey.product.wording.singular, survey.product.colour, True)],
        "features": _packed(survey.shapes[rows], delivery),
        "grades": survey.grade_numbers[rows].tolist(),
        "reviewed": survey.result.reviewed[rows].astype(int).tolist(),
        "areas": [] if survey.grades else survey.areas[rows].round(1).tolist(),
        "columns": [*map(_packed_column, columns)],
        "analysed": _packed(shapely.get_parts(survey.analysed), delivery),
        "districts": _packed(shapely.simplify(summary.zones.shapes[reached], 0.5), delivery),
        "names": [
            [summary.zones.names[at], *xy] for at, xy in zip(reached, shapely.get_coordinates(anchors).round().tolist())
        ],
        "roads": places("roads_cut"),
        "facilities": places("facility_status"),
        "imagery": {side: _packed_imagery(each, totals.dates.get(side, [])) for side, each in delivery.imagery.items()},
        "credit": delivery.credit if delivery.imagery else "",
    }
