"""The two damage mapping jobs. They are one pipeline with different stages."""

from __future__ import annotations

from typing import Any

import numpy as np
import shapely

from ...core.jobs.damage import AssessOptions, MapOptions, UbddOptions
from ...core.products import AREA, BUILDINGS
from ...core.progress import Progress
from ...models.damage.siamese.adaptation import ADAPTATION_FIELDS, adapt
from ...models.damage.stages import DAMAGE, DESTRUCTION
from ...models.logits import probability
from ...models.runtime.devices import pick_device, uses_int8
from ..mapping import MappingRun
from ..raster.ground import reproject
from ..vector.layers import Layer
from .config import PAPER_CONFIG, DamageModel, PipelineConfig, with_choices
from .grades import grade
from .inputs import PipelineInputs, open_inputs
from .outlines import regularize_outlines
from .pipeline import Findings, Pipeline

SMALLEST_M2 = 10
_PIXELS_A_BUILDING, _BYTES_A_BUILDING = 10_000, 400


def assess_damage(options: AssessOptions, progress: Progress) -> dict[str, Any]:
    """Grade buildings with a trained model, and return the run's figures."""
    model = DamageModel.open(options.model)
    config = PipelineConfig() if model.is_pair_network else model.applied_to(PipelineConfig())
    return _map_damage(options, config, model, options.adapt, progress)


def detect_damage_ubdd(options: UbddOptions, progress: Progress) -> dict[str, Any]:
    """Flag buildings with public foundation models (U-BDD, section III), and return the run's figures."""
    model = DamageModel.open(options.model)
    config = PAPER_CONFIG if options.preset == "paper" else PipelineConfig(scorer="change")
    config = with_choices(model.applied_to(config) if options.model else config, options)
    return _map_damage(options, config, model, False, progress)


def _map_damage(
    options: MapOptions, config: PipelineConfig, model: DamageModel, adapts: bool, progress: Progress
) -> dict[str, Any]:
    with MappingRun(options, BUILDINGS, progress) as run:
        inputs = run.enter_context(open_inputs(options, model.card, config.refine, run.progress))
        pair, footprints = inputs.pair, inputs.footprints
        count = len(footprints.tree) if footprints else inputs.area.area / _PIXELS_A_BUILDING
        run.begin(pair, count * _BYTES_A_BUILDING)
        pipeline = Pipeline(config, inputs, model, options.device, run.progress.part(0, 0.05), options.exact)
        run.note(pipeline.facts)
        blocks = inputs.blocks(model.card.tiling, uses_int8(model.card, pick_device(options.device), options.exact))
        extra = ADAPTATION_FIELDS if adapts else ()
        findings, coverage = pipeline.run(blocks, run.runs, run.progress.part(0.05, 0.95), extra)
        pair.close()  # Frees GDAL's cache for the layers.
        if pair.aligns:
            run.record.facts["Alignment"] = _report_shifts(coverage.shifts, pair.grid.gsd, run.progress)
        if adapts:
            outcome = adapt(findings.scores, shapely.bounds(findings.buildings)[:, :2] * pair.grid.gsd)
            (run.progress.log if outcome.adapted else run.progress.warn)(outcome.verdict)
            run.record.facts["Adaptation"], findings.scores[DAMAGE] = outcome.verdict, outcome.logits
        figures = run.finish(_building_layer(inputs, findings, options.threshold, config.refine), coverage)
    counts = ", ".join(f"{figures[each.figure]:,} {each.name}" for each in BUILDINGS.grades)
    progress.log(f"{figures['count']:,} building(s): {counts}.")
    return figures


def _report_shifts(shifts: list[np.ndarray], gsd: float, progress: Progress) -> str:
    if not shifts:
        progress.warn(fact := "The two dates could not be matched, so no shift was corrected; check that they line up.")
        return fact
    metres = np.hypot(*np.transpose(shifts)) * gsd
    fact = f"Corrected a shift between the dates of {np.median(metres):.1f} m (at most {metres.max():.1f} m)."
    progress.log(fact)
    return fact


def _building_layer(inputs: PipelineInputs, findings: Findings, threshold: float, regularizes: bool) -> Layer:
    pair, given = inputs.pair, inputs.footprints.layer if inputs.footprints else None
    shapes = pair.to_map(regularize_outlines(findings.buildings) if regularizes and not given else findings.buildings)
    scores = probability(findings.scores[DAMAGE].astype(float))
    fields = {
        BUILDINGS.score_field: scores.round(5),
        BUILDINGS.grade_field: grade(scores, findings.scores[DESTRUCTION] > 0, threshold),
        AREA: pair.areas(shapes).round(1),
    }
    if given:
        return Layer(reproject(given.geometries, given.crs, pair.crs), given.fields, pair.crs).with_fields(fields)
    return Layer(shapes, fields, pair.crs).take(fields[AREA] >= SMALLEST_M2)
