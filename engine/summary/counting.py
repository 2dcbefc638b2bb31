"""Count a result. Every total that Aftermap shows of a finished result comes from `summarise`."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas
import shapely

from ...core.jobs.deliver import CountingOptions
from ...core.model_card import AFTER, BEFORE
from ...core.progress import Progress
from ...core.reviews import IMAGE_DATE
from ...core.summary import totals as t
from ...core.summary.totals import Case, Tally, Totals, Unit
from ..vector.layers import Layer, with_nulls
from .impact import cut_roads, facility_status, hit_buildings
from .population import affected_people
from .survey import Survey, only_where
from .zones import Zones, make_hexagons, read_districts, separate_areas

_CASES = 12
_SLIVER_M = 0.02  # What a change of CRS leaves between two edges that were one.
_SIZE_BOUNDS = [0, *(step * 10**power for power in range(2, 9) for step in (1, 3))]
_DECIMALS = {Unit.SQUARE_METRES: 1, Unit.METRES: 1, Unit.PERCENT: 4, Unit.DENSITY: 3}
_HITS, _SEEN = "hits", "seen"  # sums that only serve shares

Sums = dict[str, np.ndarray]


@dataclass(frozen=True)
class Summary:
    survey: Survey
    totals: Totals
    zones: Zones
    tallies: list[Tally]  # of every zone, in their order
    zone_names: np.ndarray  # of each feature, or None
    layers: dict[str, Layer]  # of what is hit, by the names of their outputs

    def totals_layer(self) -> Layer:
        """Return the zones with their figures, and a last row for whatever lies in none."""
        layer, tallies = self.zones.layer, self.tallies
        if outside := self.totals.outside:
            rest = shapely.difference(self.survey.analysed, shapely.union_all(self.zones.shapes))
            shape = self.survey.plane.send(np.array([rest if outside[t.ANALYSED] else None]), layer.crs)
            fields = {name: with_nulls(column, 1) for name, column in layer.fields.items()}
            layer, tallies = Layer(np.append(layer.geometries, shape), fields, layer.crs), [*tallies, outside]
        columns: dict[str, Any] = {t.ZONE: np.array([each.name for each in tallies], object)}
        for figure in t.figures_of(self.survey.product):
            if figure.name in self.totals.whole.figures:
                values = [each[figure] for each in tallies]
                columns[figure.column] = (
                    np.array(values, float) if figure.unit in _DECIMALS else pandas.array(values, "Int64")
                )
        return layer.with_fields(columns)


def summarise(survey: Survey, options: CountingOptions, progress: Progress) -> Summary:
    if options.districts:
        zones = read_districts(options.districts, options.district_name, survey, progress)
    else:
        zones = make_hexagons(survey, options.hexagon_size)
    places = zones.locate(survey.points)
    sums, boxes = _sums(survey, zones, places)
    progress.advance(0.4)
    layers: dict[str, Layer] = {}
    for source, find in (
        (options.roads, cut_roads),
        (options.buildings, hit_buildings),
        (options.facilities, facility_status),
    ):
        if source:
            impact = find(source, survey, zones, options.reach, progress)
            sums |= impact.figures
            layers |= impact.layers
            progress.check()
    if options.population:
        sums[t.PEOPLE.name] = affected_people(options.population, survey, zones, progress)
    progress.advance(0.9)

    elsewhere = t.OUTSIDE if options.districts else "Outside the map"
    *tallies, outside = _tallies(survey, [*zones.names, elsewhere], sums, [*boxes, []])
    reached = (sums[t.ANALYSED.name] + sums["count"]) > 0
    sums[t.NOT_ANALYSED.name] = sums[t.NOT_ANALYSED.name] * reached  # A national file is not all this map's business.
    whole = {name: values.sum(keepdims=True) for name, values in sums.items()}
    whole[t.ANALYSED.name] = np.array([survey.analysed.area])
    if not options.districts:  # Hexagons reach no further than the map, but for those around stray features.
        whole[t.NOT_ANALYSED.name] = np.array([max(0, survey.outline.area - survey.analysed.area)])
    zone_names = np.array([*zones.names, None], object)[places]
    totals = Totals(
        survey.product.name,
        _tallies(survey, ["Total"], whole, _boxes(survey, np.array([survey.outline])))[0],
        _worst_first(survey, [each for each, is_reached in zip(tallies, reached) if is_reached]),
        outside if any(outside.figures.values()) else None,
        [each.name for each, is_reached in zip(tallies, reached) if not is_reached],
        bool(options.districts),
        _separate_areas(survey),
        [] if survey.grades else _sizes(survey.areas),
        _cases(survey, zone_names),
        _dates(survey),
        survey.rejected,
        survey.is_part,
    )
    return Summary(survey, totals, zones, tallies, zone_names, layers)


def _sums(survey: Survey, zones: Zones, places: np.ndarray) -> tuple[Sums, list[list[float]]]:
    """Return by zone the figures that add up, and the box around each zone's analysed part."""
    marks = {"count": np.ones(len(survey)), t.REVIEWED.name: survey.result.reviewed}
    marks |= {_HITS: survey.hit, _SEEN: survey.seen}
    marks |= {grade.figure: survey.grade_numbers == number for number, grade in enumerate(survey.grades)}
    sums = {name: zones.add_up(places, marked) for name, marked in marks.items()}
    if not survey.grades:
        sums[t.COVERED.name] = zones.share_out(survey.shapes, shapely.area)
    parts = only_where(shapely.intersects(survey.analysed, zones.shapes), zones.shapes)
    cut = ~shapely.contains_properly(survey.analysed, parts)
    parts[cut] = shapely.intersection(parts[cut], survey.analysed)
    seen = _less_slivers(shapely.area(parts), parts)
    rest = _less_slivers(np.array([survey.analysed.area - seen.sum()]), np.array([survey.analysed]))
    sums[t.ANALYSED.name] = np.append(seen, rest)
    sums[t.NOT_ANALYSED.name] = np.append(_less_slivers(shapely.area(zones.shapes) - seen, zones.shapes), 0)
    return sums, _boxes(survey, only_where(seen > 0, parts))


def _less_slivers(areas: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    return np.where(areas > _SLIVER_M * shapely.length(shapes), areas, 0)


def _boxes(survey: Survey, shapes: np.ndarray) -> list[list[float]]:
    boxes = shapely.bounds(survey.plane.send(shapely.convex_hull(shapes), survey.plane.crs))
    return [box.tolist() if np.isfinite(box).all() else [] for box in boxes]


def _tallies(survey: Survey, names: list[str], sums: Sums, boxes: list[list[float]]) -> list[Tally]:
    """Add the shares to the sums, and round them. Where nothing was analysed, a zero becomes None."""
    analysed, not_analysed = sums[t.ANALYSED.name], sums[t.NOT_ANALYSED.name]
    with np.errstate(divide="ignore", invalid="ignore"):
        hit_share = sums[_HITS] / sums[_SEEN] if survey.grades else np.minimum(sums[t.COVERED.name] / analysed, 1)
        columns = sums | {
            t.HIT_SHARE.name: 100
            * np.where(analysed > 0, np.nan_to_num(hit_share), hit_share if survey.grades else np.nan),
            t.DENSITY.name: 1e6 * sums[_HITS] / analysed,
            t.ANALYSED_SHARE.name: 100 * analysed / (analysed + not_analysed),
            t.NOT_ANALYSED_SHARE.name: 100 * not_analysed / (analysed + not_analysed),
        }
    unseen = (analysed == 0) & (sums[_SEEN] == 0)
    rows: list[dict[str, Any]] = [{} for _ in names]
    for figure in (each for each in t.figures_of(survey.product) if each.name in columns):
        values = columns[figure.name]
        unknown = ~np.isfinite(values) | (unseen & (values == 0) & (figure not in (*t.GROUND, *t.UNSEEN)))
        for row, value, is_unknown in zip(rows, values.tolist(), unknown):
            row[figure.name] = None if is_unknown else _rounded(value, figure.unit)
    return [Tally(*each) for each in zip(names, rows, boxes)]


def _rounded(value: float, unit: Unit) -> float:
    if unit is Unit.ESTIMATE and value >= 100:  # More than two figures would claim too much.
        value = round(value, 1 - math.floor(math.log10(value)))
    return round(value, _DECIMALS.get(unit))


def _worst_first(survey: Survey, tallies: list[Tally]) -> list[Tally]:
    """Sort by the area covered, or by the number affected and then the number in each grade."""
    affected = [each.figure for each in survey.product.grades if each.affected]
    then = [t.COVERED.name, *(each.figure for each in survey.product.grades if each.flagged), t.ANALYSED.name]

    def severity(tally: Tally) -> tuple[float, ...]:
        return sum(tally.figures[name] or 0 for name in affected), *(tally.figures.get(name) or 0 for name in then)

    return sorted(tallies, key=severity, reverse=True)


def _separate_areas(survey: Survey) -> list[Tally]:
    areas = separate_areas(survey)
    if len(areas) < 2:
        return []
    tallies = _tallies(survey, areas.names, *_sums(survey, areas, areas.locate(survey.points)))
    return [replace(each, name=name) for name, each in zip(areas.names, _worst_first(survey, tallies))]


def _sizes(areas: np.ndarray) -> list[list[float]]:
    """Count the features in classes of size, from the first that holds one to the last."""
    counts = np.histogram(np.minimum(areas.round(1), _SIZE_BOUNDS[-1]), _SIZE_BOUNDS)[0].tolist()
    held = np.flatnonzero(counts)
    return [[*_SIZE_BOUNDS[at : at + 2], counts[at]] for at in range(held[0], held[-1] + 1)] if len(held) else []


def _cases(survey: Survey, zone_names: np.ndarray) -> list[Case]:
    order = survey.worst_first
    numbers = np.flatnonzero((survey.flagged & ~shapely.is_missing(survey.points))[order])[:_CASES]
    rows = order[numbers]
    areas, degrees = np.nan_to_num(shapely.area(survey.shapes_of(rows))), survey.plane.degrees(survey.points[rows])
    return [
        Case(
            int(number) + 1,
            survey.grades[survey.grade_numbers[row]].name if survey.grades else "",
            bool(survey.result.reviewed[row]),
            round(float(area), 1),
            zone_names[row] or "",
            place.tolist() if survey.plane.is_on_earth else [],
            shapely.to_wkt(survey.result.layer.geometries[row], rounding_precision=-1),
        )
        for number, row, area, place in zip(numbers, rows, areas, degrees)
    ]


def _dates(survey: Survey) -> dict[str, list[str]]:
    """Return the first and last date of each side's imagery. A merged result's rows have several."""
    days = {side: {str(day)} if (day := survey.result.record.image_date(side)) else set() for side in (BEFORE, AFTER)}
    days[AFTER] |= set(filter(None, survey.result.layer.fields[IMAGE_DATE].tolist()))
    return {side: [min(known), max(known)] for side, known in days.items() if known}
