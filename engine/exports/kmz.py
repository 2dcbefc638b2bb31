"""Write a result as a KMZ: styled, named placemarks in a folder for each grade, over the ground not analysed."""

from __future__ import annotations

import html
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np
import shapely

from ...core.model_card import AFTER
from ...core.summary.totals import ROAD_COLOUR, STATUS_COLOURS
from ..vector.layers import polygon_parts
from .delivery import PHRASES, Delivery
from .imagery import encoded, tile_bounds
from .markup import DECLARATION, text_element

_MOST_FEATURES = 50_000  # Google Earth is slow well before this.


def write_kmz(path: Path, delivery: Delivery) -> None:
    delivery.refuse_over(_MOST_FEATURES, "a KMZ")
    pictures = {"dot.png": _dot()}
    about = _description([PHRASES.sentence(delivery.totals), *delivery.notes()])
    head = f"{text_element('name', delivery.title)}<open>1</open><Snippet/>{about}{''.join(_styles(delivery))}"
    folders = [*_features(delivery), *_impact(delivery), _ground(delivery), *_overlays(delivery, pictures)]
    document = f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{head}\n{"".join(folders)}</Document></kml>\n'
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("doc.kml", DECLARATION + document, zipfile.ZIP_DEFLATED)  # Readers take the first member.
        for name, content in pictures.items():
            archive.writestr(name, content)


def _dot() -> bytes:
    """Draw a white pin, which each style tints. Google's own would need the network."""
    picture = np.zeros((32, 32, 4), np.uint8)
    for radius, colour in ((14, (0, 0, 0, 255)), (11, (255, 255, 255, 255))):
        cv2.circle(picture, (16, 16), radius, colour, -1, cv2.LINE_AA)
    return cv2.imencode(".png", picture)[1].tobytes()


def _style(name: str, colour: str, opacity: int, width: float = 2) -> str:
    """Return a style whose label shows only under the pointer, since thousands would hide the map."""
    bgr = colour[5:7] + colour[3:5] + colour[1:3]
    states = (
        f'<Style id="{name}_{state}"><IconStyle><color>ff{bgr}</color><scale>0.5</scale>'
        f"<Icon><href>dot.png</href></Icon></IconStyle><LabelStyle><scale>{label}</scale></LabelStyle>"
        f"<LineStyle><color>ff{bgr}</color><width>{width}</width></LineStyle>"
        f"<PolyStyle><color>{opacity:02x}{bgr}</color></PolyStyle></Style>"
        for state, label in (("normal", 0), ("highlight", 1))
    )
    pairs = (
        f"<Pair><key>{state}</key><styleUrl>#{name}_{state}</styleUrl></Pair>" for state in ("normal", "highlight")
    )
    return f'{"".join(states)}<StyleMap id="{name}">{"".join(pairs)}</StyleMap>\n'


def _styles(delivery: Delivery) -> Iterator[str]:
    survey = delivery.summary.survey
    for number, grade in enumerate(survey.grades):
        yield _style(f"grade{number}", grade.colour, 150 if grade.flagged else 35)
    if not survey.grades:
        yield _style("grade0", survey.product.colour, 70)
    yield from (_style(f"status{number}", colour, 255) for number, colour in enumerate(STATUS_COLOURS.values()))
    yield from (_style("road", ROAD_COLOUR, 255, 6), _style("unseen", "#999999", 150), _style("zone", "#ffffff", 0))


def _description(lines: Iterable[str]) -> str:
    """Escape twice: a viewer reads the XML, and then shows the result as HTML."""
    return text_element("description", "<br>".join(html.escape(line, quote=False) for line in lines))


def _coordinates(shape: shapely.Geometry) -> str:
    return (
        f"<coordinates>{' '.join(f'{x:.7f},{y:.7f}' for x, y in shapely.get_coordinates(shape).tolist())}</coordinates>"
    )


def _geometry(shape: shapely.Geometry) -> str:
    if isinstance(shape, shapely.Polygon):
        rings = [("outer", shape.exterior), *(("inner", ring) for ring in shape.interiors)]
        edges = (
            f"<{side}BoundaryIs><LinearRing>{_coordinates(ring)}</LinearRing></{side}BoundaryIs>"
            for side, ring in rings
        )
        return f"<Polygon>{''.join(edges)}</Polygon>"
    if isinstance(shape, (shapely.Point, shapely.LineString)):
        return f"<{shape.geom_type}>{_coordinates(shape)}</{shape.geom_type}>"
    return f"<MultiGeometry>{''.join(map(_geometry, shape.geoms))}</MultiGeometry>"


def _placemark(name: str, lines: Iterable[str], style: str, shape: shapely.Geometry | None) -> str:
    about = f"{text_element('name', name)}<Snippet/>{_description(lines)}<styleUrl>#{style}</styleUrl>"
    return f"<Placemark>{about}{_geometry(shape) if shape else ''}</Placemark>\n"


def _folder(name: str, contents: Iterable[str]) -> str:
    return f"<Folder>{text_element('name', name)}\n{''.join(contents)}</Folder>\n"


def _features(delivery: Delivery) -> Iterator[str]:
    survey, rows = delivery.summary.survey, delivery.rows
    shapes = delivery.in_degrees(shapely.orient_polygons(survey.shapes_of(rows)))
    for row in np.flatnonzero(survey.flagged[rows] & ~shapely.is_missing(shapes)):  # A pin shows from far away.
        shapes[row] = shapely.GeometryCollection(
            [shapely.Point(delivery.degrees[row]), *shapely.get_parts(shapes[row])]
        )
    names, descriptions, numbers = delivery.names(), delivery.descriptions(), survey.grade_numbers[rows]
    for number, kind in enumerate([each.name for each in survey.grades] or [survey.product.wording.plural]):
        if len(members := np.flatnonzero(numbers == number)):
            marks = (_placemark(names[row], descriptions[row], f"grade{number}", shapes[row]) for row in members)
            yield _folder(f"{kind} ({len(members):,})", marks)


def _impact(delivery: Delivery) -> Iterator[str]:
    if roads := delivery.places("roads_cut"):
        yield _folder("Roads cut", (_placemark(each.name, [each.status], "road", each.shape) for each in roads))
    if facilities := delivery.places("facility_status"):
        styles = {status: f"status{number}" for number, status in enumerate(STATUS_COLOURS)}
        marks = (_placemark(f"{status}: {name}", [], styles[status], shape) for name, status, shape, _ in facilities)
        yield _folder("Facilities", marks)


def _ground(delivery: Delivery) -> str:
    """Return the districts' outlines, and a grey veil over what was not analysed, as far again as the map is wide."""
    summary, totals = delivery.summary, delivery.totals
    around = shapely.envelope(summary.survey.analysed)
    veil = polygon_parts(np.array([around.buffer(around.length / 4, join_style="mitre") - summary.survey.analysed]))
    note = "Nothing is known about this ground, or about any beyond it."
    marks = [_placemark("Not analysed", [note], "unseen", shapely.multipolygons(delivery.in_degrees(veil)))]
    if totals.by_district:
        edges = delivery.in_degrees(shapely.boundary(summary.zones.shapes))
        reached = ((tally, edge) for tally, edge in zip(summary.tallies, edges) if tally.box)
        marks += [_placemark(tally.name, [PHRASES.sentence(totals, tally)], "zone", edge) for tally, edge in reached]
    return _folder("Ground", marks)


def _overlays(delivery: Delivery, pictures: dict[str, bytes]) -> Iterator[str]:
    """Return a folder of tiles for each date, and add their files to `pictures`. Only the last date starts visible."""
    for side, pyramid in delivery.imagery.items():
        overlays, is_shown = [], side == AFTER or len(delivery.imagery) == 1
        for (column, row), tile in pyramid.levels[pyramid.zoom].items():
            kind, content = encoded(tile, "png")
            pictures[name := f"{side}/{column}_{row}.{kind}"] = content
            west, south, east, north = tile_bounds(pyramid.zoom, column, row)
            sides = {"north": north, "south": south, "east": east, "west": west}
            box = "".join(f"<{edge}>{value:.9f}</{edge}>" for edge, value in sides.items())
            overlays.append(
                f"<GroundOverlay><visibility>{is_shown:d}</visibility><drawOrder>{is_shown:d}</drawOrder>"
                f"<Icon><href>{name}</href></Icon><LatLonBox>{box}</LatLonBox></GroundOverlay>\n"
            )
        one_item = "<Style><ListStyle><listItemType>checkHideChildren</listItemType></ListStyle></Style>"
        yield _folder(f"Imagery {side}", [f"<visibility>{is_shown:d}</visibility>", one_item, *overlays])
