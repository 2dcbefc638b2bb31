"""The two damage mapping jobs. They are one pipeline with different stages."""

from __future__ import annotations

from typing import Any

import numpy as np
import shapely

from ...core.jobs.damage import AssessOptions, MapOptions, UbddOptions
from ...core.progress import Progress
from ...core.provenance import Provenance
from ...core.reviews import UNREVIEWED
from ...models.damage.siamese.adaptation import adapt
from ...models.damage.stages import DAMAGE, DESTRUCTION
from ...models.logits import probability
from ...models.runtime.devices import pick_device, uses_int8
from ..output.outputs import Result, plan_outputs, write_results
from ..raster.ground import reproject
from ..tiling.block_runs import BlockRuns
from ..vector.layers import Layer
from .assessor import Assessor, Findings
from .grades import GRADES, grade
from .outlines import regularize_outlines
from .plan import PAPER_PLAN, DamageModel, Plan, with_choices
from .site import Site, open_site
from .staging import StageLoader

SMALLEST_M2 = 10
_PIXELS_A_BUILDING, _BYTES_A_BUILDING = 10_000, 400


def assess_damage(options: AssessOptions, progress: Progress) -> dict[str, Any]:
    model = DamageModel.open(options.model)
    plan = Plan() if model.is_pair_network else model.applied_to(Plan())
    return _map_damage(options, plan, model, options.adapt, progress)


def detect_damage_ubdd(options: UbddOptions, progress: Progress) -> dict[str, Any]:
    model = DamageModel.open(options.model)
    plan = PAPER_PLAN if options.preset == "paper" else Plan(scorer="change")
    return _map_damage(
        options, with_choices(model.applied_to(plan) if options.model else plan, options), model, False, progress
    )


def _map_damage(
    options: MapOptions, plan: Plan, model: DamageModel, adapts: bool, progress: Progress
) -> dict[str, Any]:
    record = Provenance.begin("buildings", options)
    progress = record.keeping_warnings(progress)
    with (
        open_site(options, model.card, plan.refine, progress) as site,
        BlockRuns(options.device, options.scheduler) as runs,
    ):
        finds = site.layer is None
        count = site.area.area / _PIXELS_A_BUILDING if site.layer is None else len(site.layer.geometries)
        places = plan_outputs(options, count * _BYTES_A_BUILDING)
        loader = StageLoader(plan, model, finds, options.device, progress.part(0, 0.05), options.exact)
        blocks = site.blocks(uses_int8(model.card, pick_device(options.device), options.exact))
        findings = Assessor(site, loader, None if adapts else 2, progress.part(0.05, 0.95)).assess(blocks, runs)
        site.pair.close()  # Frees GDAL's cache for the layers.
        record.facts.update(fact.partition(": ")[::2] for fact in (site.description, *loader.facts))
        if plan.refine:
            record.facts["Alignment"] = _report_shift(findings, site, progress)
        if adapts:
            record.facts["Adaptation"] = _adapt(findings, site, progress)
        buildings = _building_layer(site, findings, options.threshold, plan.refine)
        seen = site.pair.to_map(findings.analysed)
        analysed = Layer(seen, {"area_m2": _areas(site, findings.analysed)}, buildings.crs)
        provenance = record.to_text()
        progress.advance(0.98)
        results = [
            Result(buildings, places["output"], "buildings"),
            Result(analysed, places["analysed_area"], "analysed_area"),
        ]
        write_results(results, provenance)
    return _summarise(buildings, analysed, progress) | {"provenance": provenance}


def _adapt(findings: Findings, site: Site, progress: Progress) -> str:
    outcome = adapt(findings.values, shapely.bounds(findings.buildings)[:, :2] * site.pair.grid.gsd)
    (progress.log if outcome.adapted else progress.warn)(outcome.verdict)
    findings.values[:, DAMAGE] = outcome.logits
    return outcome.verdict


def _summarise(buildings: Layer, analysed: Layer, progress: Progress) -> dict[str, Any]:
    counts = {name: int((buildings.fields["damage_gra"] == name).sum()) for name in GRADES}
    total = len(buildings.geometries)
    progress.log(f"{total:,} building(s): {', '.join(f'{count:,} {name}' for name, count in counts.items())}.")
    progress.on_percent(100)
    figures = {name.lower().replace(" ", "_"): count for name, count in counts.items()}
    return figures | {"count": total, "analysed_m2": round(float(analysed.fields["area_m2"].sum()), 1)}


def _report_shift(findings: Findings, site: Site, progress: Progress) -> str:
    if not findings.shifts:
        fact = "The two dates could not be matched, so no shift was corrected; check that they line up."
        progress.warn(fact)
        return fact
    metres = np.hypot(*np.transpose(findings.shifts)) * site.pair.grid.gsd
    fact = f"Corrected a shift between the dates of {np.median(metres):.1f} m (at most {metres.max():.1f} m)."
    progress.log(fact)
    return fact


def _areas(site: Site, shapes: np.ndarray) -> np.ndarray:
    """A few at a time: each step copies the geometries, and a city's take a tenth of a gigabyte."""
    parts = np.array_split(shapes, len(shapes) // 10_000 + 1)
    return np.concatenate(
        [shapely.area(site.pair.after.ground.in_metres(site.pair.to_map(part))) for part in parts]
    ).round(1)


def _building_layer(site: Site, findings: Findings, threshold: float, tidies: bool) -> Layer:
    crs, shapes = site.pair.after.crs, findings.buildings
    if site.layer is None:
        shapes = regularize_outlines(shapes) if tidies else shapes
        layer = Layer(site.pair.to_map(shapes), {}, crs)
    else:
        layer = Layer(reproject(site.layer.geometries, site.layer.crs, crs), site.layer.fields, crs)
    scores = probability(findings.values[:, DAMAGE].astype(float))
    fields = {
        "dmg_score": scores.round(5),
        "damage_gra": grade(scores, findings.values[:, DESTRUCTION] > 0, threshold),
        "area_m2": _areas(site, shapes),
        **{
            name: np.full(len(scores), value, object if isinstance(value, str) else bool)
            for name, value in UNREVIEWED.items()
        },
    }
    layer = layer.with_fields(fields)
    return layer.take(fields["area_m2"] >= SMALLEST_M2) if site.layer is None else layer
