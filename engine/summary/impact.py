"""What a result's features hit: roads, buildings and facilities."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import shapely

from ...core.errors import InputError
from ...core.inputs.sources import file_name
from ...core.progress import Progress
from ...core.summary import totals as t
from ...core.summary.totals import HIT, POSSIBLY_HIT, STATUS, STATUSES, UNKNOWN
from ..vector.layers import Layer, mended_rows, read_layer
from ..vector.overlaps import dissolved
from .survey import Survey, inner_points, only_where, require_crs
from .zones import Zones

LENGTH, HIT_BY = "length_m", "hit_by"
_LEAST_OVERLAP_M2 = 1.0  # Neighbours that share a wall overlap by less.
_LEAST_LENGTH_M = 0.05
_POINT_TO_BUILDING_M = 15.0  # A facility's point is often beside its roof.


class Impact(NamedTuple):
    figures: dict[str, np.ndarray]  # by zone
    layers: dict[str, Layer]  # by the name of their output


def _read_assets(source: str, survey: Survey, progress: Progress) -> tuple[Layer, np.ndarray]:
    """Return a layer's rows that have a place, and their valid shapes on the plane."""
    layer = require_crs(read_layer(source), source, survey)
    shapes = survey.plane.bring(layer.geometries, layer.crs)
    polygons = shapely.get_dimensions(shapes) == 2
    shapes[polygons] = mended_rows(shapes[polygons])
    placed = ~shapely.is_missing(shapes)
    if not shapely.intersects(survey.analysed, shapes).any():
        progress.warn(f"Nothing in {file_name(source)} lies in the analysed area; check that layer and its CRS.")
    if not placed.all():
        progress.warn(f"{(~placed).sum():,} row(s) of {file_name(source)} have no place, and are not counted.")
    return layer.take(placed), shapes[placed]


def _where(survey: Survey, zones: Zones, points: np.ndarray) -> dict[str, np.ndarray]:
    longitudes, latitudes = survey.plane.degrees(points).T
    return {t.ZONE: np.array([*zones.names, None], object)[zones.locate(points)], "lon": longitudes, "lat": latitudes}


def _lines(shapes: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the lines of what an overlay left, and the rows that they came from."""
    lines = shapely.line_merge(shapes)
    real = shapely.length(lines) > _LEAST_LENGTH_M
    return lines[real], rows[real]


def cut_roads(source: str, survey: Survey, zones: Zones, reach: float, progress: Progress) -> Impact:
    """Return one cut for each road and each patch that it crosses, however often a ragged outline meets it."""
    layer, roads = _read_assets(source, survey, progress)
    is_line = shapely.get_dimensions(roads) == 1
    if len(roads) and not is_line.any():
        raise InputError(f"The roads of {file_name(source)} are points or polygons; choose a layer of lines.")
    layer, roads = layer.take(is_line), roads[is_line]
    tree, hit_rows = shapely.STRtree(roads), np.flatnonzero(survey.hit)
    hits = survey.shapes_of(hit_rows)
    near = np.unique(tree.query(hits, "dwithin", reach)[0])
    blockages = dissolved(shapely.buffer(hits[near], reach) if reach else hits[near])
    blocking, crossed = tree.query(blockages, "intersects")
    cuts, rows = _lines(shapely.intersection(roads[crossed], blockages[blocking]), crossed)
    longest_first = np.argsort(-shapely.length(cuts), kind="stable")
    cuts, rows = cuts[longest_first], rows[longest_first]
    middles = shapely.line_interpolate_point(cuts, 0.5, normalized=True)
    causes = hit_rows[near[shapely.STRtree(hits[near]).nearest(middles)]] if len(cuts) else rows
    fields = {LENGTH: shapely.length(cuts).round(1), HIT_BY: survey.result.ids[causes]} | _where(survey, zones, middles)

    leaving = np.flatnonzero(~shapely.covers(survey.analysed, roads))
    beyond = roads[leaving]
    crossing = shapely.intersects(survey.analysed, beyond)
    beyond[crossing] = shapely.difference(beyond[crossing], survey.analysed)
    unseen, unseen_rows = _lines(beyond, leaving)

    def as_layer(lines: np.ndarray, of_rows: np.ndarray, ours: dict[str, np.ndarray]) -> Layer:
        return layer.take(of_rows)._replace(geometries=survey.plane.send(lines, layer.crs)).with_fields(ours)

    figures = {
        t.ROAD_CUT.name: zones.share_out(cuts, shapely.length),
        t.ROAD_CUTS.name: zones.add_up(zones.locate(middles), np.ones(len(cuts))),
        t.ROAD_UNSEEN.name: zones.share_out(unseen, shapely.length),
    }
    not_analysed = as_layer(unseen, unseen_rows, {LENGTH: shapely.length(unseen).round(1)})
    return Impact(figures, {"roads_cut": as_layer(cuts, rows, fields), "roads_not_analysed": not_analysed})


def _statuses(shapes: np.ndarray, survey: Survey, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """Return each shape's place in `STATUSES`, and the ID of the worst feature that hits it, or may."""
    tree = shapely.STRtree(survey.shapes)
    assets, features = tree.query(shapes, "intersects")
    overlap = shapely.area(shapely.intersection(shapes[assets], survey.shapes[features]))
    real = overlap >= np.minimum(_LEAST_OVERLAP_M2, shapely.area(shapes[assets]) / 2)
    pairs = [np.array([assets[real], features[real]])]
    if survey.grades:
        points = np.flatnonzero(shapely.get_dimensions(shapes) == 0)
        beside, nearest = tree.query_nearest(shapes[points], _POINT_TO_BUILDING_M)
        pairs.append(np.array([points[beside], nearest]))
    if reach:
        within = tree.query(shapes, "dwithin", reach)
        pairs.append(within[:, survey.hit[within[1]]])
    assets, features = np.concatenate(pairs, axis=1)
    # Later pairs overwrite earlier ones, so the worst goes last.
    order = np.argsort(-np.argsort(survey.worst_first)[features], kind="stable")
    given = np.select([survey.hit, survey.flagged, ~survey.seen], range(3), 3)
    order = order[np.argsort(-given[features[order]], kind="stable")]
    assets, features = assets[order], features[order]
    statuses = np.where(shapely.intersects(survey.analysed, inner_points(shapes)), 3, 2)
    statuses[assets] = given[features]
    causes = np.full(len(shapes), None, object)
    causes[assets] = survey.result.ids[features]
    return statuses, only_where(statuses < 2, causes)


def hit_buildings(source: str, survey: Survey, zones: Zones, reach: float, progress: Progress) -> Impact:
    layer, shapes = _read_assets(source, survey, progress)
    points = inner_points(shapes)
    (statuses, causes), places = _statuses(shapes, survey, reach), zones.locate(points)
    if (shapely.get_dimensions(shapes) < 2).any():  # A layer holds one kind of shape.
        layer = layer._replace(geometries=survey.plane.send(points, layer.crs))
    hit = statuses == STATUSES.index(HIT)
    figures = {
        t.BUILDINGS_HIT.name: zones.add_up(places, hit),
        t.BUILDINGS_UNSEEN.name: zones.add_up(places, statuses == STATUSES.index(UNKNOWN)),
    }
    fields = {HIT_BY: causes[hit]} | _where(survey, zones, points[hit])
    return Impact(figures, {"buildings_hit": layer.take(hit).with_fields(fields)})


def facility_status(source: str, survey: Survey, zones: Zones, reach: float, progress: Progress) -> Impact:
    layer, shapes = _read_assets(source, survey, progress)
    points = inner_points(shapes)
    (statuses, causes), places = _statuses(shapes, survey, reach), zones.locate(points)
    counted = {t.FACILITIES_HIT: HIT, t.FACILITIES_UNSEEN: UNKNOWN}
    counted |= {t.FACILITIES_MAYBE: POSSIBLY_HIT} if survey.grades else {}
    figures = {each.name: zones.add_up(places, statuses == STATUSES.index(name)) for each, name in counted.items()}
    fields = {STATUS: np.array(STATUSES, object)[statuses], HIT_BY: causes} | _where(survey, zones, points)
    layer = layer._replace(geometries=survey.plane.send(points, layer.crs)).with_fields(fields)
    return Impact(figures, {"facility_status": layer.take(np.argsort(statuses, kind="stable"))})
