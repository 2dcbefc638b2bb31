"""Graded buildings against a reference."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import shapely

from ...core.errors import InputError
from ...core.jobs.evaluate import DAMAGE_FIGURES, EvaluateOptions
from ...core.products import BUILDINGS
from ...core.progress import Progress
from ...models.damage.measures import auc, f1
from ...models.damage.tiles import Kind
from ..output.html_report import page, table, tag
from ..raster.ground import Ground, reproject
from ..vector.layers import Layer, mended_rows, read_polygon_layer
from ..vector.overlaps import MappedArea, areas_in_common, dissolved, ratio, shown
from .grades import field, read_kinds


class Graded(NamedTuple):
    polygons: np.ndarray  # valid, in metres
    kinds: np.ndarray
    scores: np.ndarray

    def take(self, chosen: np.ndarray) -> Graded:
        return Graded(*(part[chosen] for part in self))


class Tally(NamedTuple):
    """What the figures are made from. Tallies of several places can be pooled."""

    true_kinds: np.ndarray  # of the graded reference buildings
    kinds: np.ndarray  # of each one's match; UNGRADED if there is none
    scores: np.ndarray
    # Each of these is: in both, in the result, in the reference.
    buildings: np.ndarray
    building_areas: np.ndarray
    damaged_areas: np.ndarray

    @classmethod
    def pooled(cls, tallies: list[Tally]) -> Tally:
        parts = list(zip(*tallies))
        return cls(*map(np.concatenate, parts[:3]), *(np.sum(part, axis=0) for part in parts[3:]))

    @property
    def figures(self) -> dict[str, Any]:
        compared = self.kinds != Kind.UNGRADED
        true_kinds, kinds = self.true_kinds[compared], self.kinds[compared]
        damaged, flagged = true_kinds > Kind.INTACT, kinds > Kind.INTACT
        totals = {
            "building_f1": self.building_areas,
            "building_count_f1": self.buildings,
            "damaged_area_f1": self.damaged_areas,
        }
        return {name: ratio(2 * both, found + true) for name, (both, found, true) in totals.items()} | {
            "damaged_f1": f1(flagged, damaged),
            "destroyed_f1": f1(kinds == Kind.DESTROYED, true_kinds == Kind.DESTROYED),
            "auc": auc(self.scores[compared], damaged),
            "intact_flagged": ratio((flagged & ~damaged).sum(), (~damaged).sum()),
            "compared": int(compared.sum()),
            "uncompared": int((~compared).sum()),
        }


def evaluate_damage(
    options: EvaluateOptions, mapped_area: MappedArea, progress: Progress
) -> tuple[dict[str, Any], str]:
    """Compare graded buildings with a reference, and return the figures and the report."""
    reference = read_polygon_layer(options.reference, "buildings")
    mapped = mapped_area(reference.crs)
    result = read_polygon_layer(options.result, "buildings")
    progress.advance(0.3)
    figures = tally(*in_common_metres(result, reference, options.grade_field, mapped)).figures
    rows = [
        (label, shown(figures[name], "," if "compared" in name else ".3f")) for name, label in DAMAGE_FIGURES.items()
    ]
    progress.log("\n".join(f"{label}: {value}" for label, value in rows))
    note = (
        "Possibly damaged counts as damaged. A reference building is compared with the result's building that fits "
        "it best, if that covers a quarter of it. Missed buildings lower the figures by area only."
    )
    return figures, page("Evaluation", table(["Measure", "Value"], rows), tag("p", note, class_="note"))


def in_common_metres(
    result: Layer, reference: Layer, grade_field: str | None = None, mapped: shapely.Geometry | None = None
) -> tuple[Graded, Graded]:
    places = shapely.get_coordinates(reference.geometries)
    if not len(places):
        raise InputError("The reference has no polygons; choose a layer of graded buildings.")
    ground = Ground(reference.crs, *places[0])

    def graded(layer: Layer, name: str | None, role: str) -> Graded:
        kinds = read_kinds(layer, name, role)
        if kinds is None:
            raise InputError(f"The {role} has no field of grades; name it in 'Grade field' (--grade-field).")
        scores = field(layer, BUILDINGS.score_field)
        polygons = mended_rows(reproject(layer.geometries, layer.crs, reference.crs))
        counted = shapely.area(polygons) > 0
        if mapped is not None:
            shapely.prepare(mapped)
            counted &= shapely.intersects(mapped, shapely.point_on_surface(polygons))
        has_scores = scores is not None and scores.dtype.kind == "f"
        # A building that a reviewer graded may have had no score.
        ranks = np.where(np.isnan(scores), kinds > Kind.INTACT, scores) if scores is not None and has_scores else kinds
        return Graded(shapely.make_valid(ground.in_metres(polygons[counted])), kinds[counted], ranks[counted])

    found, true = graded(result, BUILDINGS.grade_field, "result"), graded(reference, grade_field, "reference")
    if not len(true.kinds):
        raise InputError("No reference building lies in the mapped area; check both layers and their CRSs.")
    return found, true


def tally(found: Graded, true: Graded) -> Tally:
    """Match each reference building with the found one that fits it best, and count."""
    rows, matches = shapely.STRtree(found.polygons).query(true.polygons, "intersects")
    shared = shapely.area(shapely.intersection(true.polygons[rows], found.polygons[matches]))
    true_areas = shapely.area(true.polygons[rows])
    fits = shared / (true_areas + shapely.area(found.polygons[matches]) - shared)
    by_fit = np.argsort(-fits, kind="stable")
    best = by_fit[np.unique(rows[by_fit], return_index=True)[1]]
    best = best[shared[best] >= true_areas[best] / 4]
    kinds, scores = np.full(len(true.kinds), Kind.UNGRADED), np.zeros(len(true.kinds))
    kinds[rows[best]], scores[rows[best]] = found.kinds[matches[best]], found.scores[matches[best]]
    graded = true.kinds != Kind.UNGRADED
    flagged = found.kinds > Kind.INTACT
    flagged[matches[best][~graded[rows[best]] & (fits[best] >= 0.5)]] = False
    return Tally(
        true.kinds[graded],
        kinds[graded],
        scores[graded],
        np.array([len(np.unique(matches[best][fits[best] >= 0.5])), len(found.kinds), len(true.kinds)]),
        areas_in_common(dissolved(found.polygons), dissolved(true.polygons)),
        areas_in_common(dissolved(found.polygons[flagged]), dissolved(true.polygons[true.kinds > Kind.INTACT])),
    )
