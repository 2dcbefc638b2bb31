"""Write what is hit as GPX waypoints, the worst first, and the edges of the analysed area as tracks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import shapely

from ...core.summary.totals import HIT, POSSIBLY_HIT
from .delivery import PHRASES, Delivery
from .markup import DECLARATION, text_element

_TRACK_TOLERANCE_M = 2.0


def write_waypoints(path: Path, delivery: Delivery) -> None:
    about = text_element("name", delivery.title)
    about += text_element("desc", " ".join([PHRASES.sentence(delivery.totals), *delivery.notes()]))
    with path.open("w", encoding="utf-8") as file:
        file.write(f'{DECLARATION}<gpx version="1.1" creator="Aftermap" xmlns="http://www.topografix.com/GPX/1/1">\n')
        file.write(f"<metadata>{about}</metadata>\n")
        file.writelines(_waypoints(delivery))
        file.writelines(_tracks(delivery))
        file.write("</gpx>\n")


def _waypoint(place: Sequence[float], name: str, description: str, symbol: str, kind: str) -> str:
    texts = {"name": name, "desc": description, "sym": symbol, "type": kind}
    return f'<wpt lat="{place[1]:.6f}" lon="{place[0]:.6f}">{"".join(map(text_element, texts, texts.values()))}</wpt>\n'


def _waypoints(delivery: Delivery) -> Iterator[str]:
    is_sure = delivery.summary.survey.hit[delivery.rows]
    for place, name, lines, sure, kind in zip(
        delivery.degrees, delivery.names(), delivery.descriptions(), is_sure, delivery.kinds
    ):
        if np.isfinite(place).all():
            yield _waypoint(place, name, "; ".join(lines), "Flag, Red" if sure else "Flag, Blue", kind)
    for each in delivery.places("roads_cut"):
        yield _waypoint(each.degrees, f"Road cut: {each.name}", each.status, "Danger Area", "Road cut")
    for each in delivery.places("facility_status"):
        if each.status in (HIT, POSSIBLY_HIT):
            yield _waypoint(each.degrees, f"{each.status}: {each.name}", each.status, "Building", "Facility")


def _tracks(delivery: Delivery) -> Iterator[str]:
    parts = shapely.get_parts(shapely.simplify(delivery.summary.survey.analysed, _TRACK_TOLERANCE_M))
    parts = delivery.in_degrees(parts)
    edges = {
        "Edge of the analysed area": [each.exterior for each in parts],
        "Not analysed, inside these lines": [ring for each in parts for ring in each.interiors],
    }
    for name, rings in edges.items():
        segments = ("".join(f'<trkpt lat="{y:.6f}" lon="{x:.6f}"/>' for x, y in ring.coords) for ring in rings)
        if rings:
            yield f"<trk><name>{name}</name>{''.join(f'<trkseg>{each}</trkseg>' for each in segments)}</trk>\n"
