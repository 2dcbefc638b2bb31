"""The two damage mapping jobs. They are one pipeline with different stages."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from ...core.jobs.damage import AssessOptions, MapOptions, UbddOptions
from ...core.model_card import BEFORE
from ...core.products import AREA, BUILDINGS
from ...core.progress import Progress
from ...models.damage.siamese.adaptation import ADAPTATION_FIELDS, adapt
from ...models.damage.stages import DAMAGE, DESTRUCTION
from ...models.logits import probability
from ...models.runtime.devices import pick_device, uses_int8
from ..mapping import MappingRun
from ..raster.ground import reproject
from ..results import map_result
from ..tiling.block_runs import BlockRuns
from ..vector.layers import Layer, mended_rows, polygon_parts, with_nulls
from .config import PAPER_CONFIG, DamageModel, PipelineConfig, with_choices
from .finders import FOOTPRINT, RUBBLE, Footprints
from .grades import grade
from .inputs import PipelineInputs, open_inputs
from .outlines import regularize_outlines
from .pipeline import STORED_FEATURES, Findings, Pipeline
from .updating import ORIGIN, carried_forward, earlier_result

SMALLEST_M2 = 10
ONE_DATE = (
    "Only one image was used, from after the event. It cannot show a building that is gone and left no rubble. "
    "Flood and roof damage are often missed, and so is rubble in a dim image. "
    "Older ruins and building sites can be taken for new damage."
)
# Ground this near a building that the footprints lack is not analysed. It is wide enough to take in the street.
_UNMAPPED_METRES = 25
_PIXELS_A_BUILDING, _BYTES_A_BUILDING = 10_000, 400


def assess_damage(options: AssessOptions, progress: Progress) -> dict[str, Any]:
    """Grade buildings with a trained model, and return the run's figures."""
    model = DamageModel.open(options.model)
    config = PipelineConfig(maps_rubble=True) if model.is_pair_network else model.applied_to(PipelineConfig())
    return _map_damage(options, config, model, options.adapt, progress)


def detect_damage_ubdd(options: UbddOptions, progress: Progress) -> dict[str, Any]:
    """Flag buildings with public foundation models (U-BDD, section III), and return the run's figures."""
    model = DamageModel.open(options.model)
    config = PAPER_CONFIG if options.preset == "paper" else PipelineConfig(scorer="change")
    config = with_choices(model.applied_to(config) if options.model else config, options)
    return _map_damage(options, config, model, False, progress)


def features_of(buildings: Layer, options: MapOptions, progress: Progress) -> dict[str, np.ndarray]:
    """Return the stored features that a run with these options would give some buildings. It writes nothing."""
    model, config = DamageModel.open(options.model), PipelineConfig(finder="none")
    with open_inputs(options, model.card, config.refine, progress) as inputs, BlockRuns(options.device) as runs:
        shapes = mended_rows(inputs.pair.to_grid(buildings.geometries, buildings.crs))
        inputs = replace(inputs, footprints=Footprints(shapely.STRtree(shapes)))
        pipeline = Pipeline(config, inputs, model, options.device, progress.part(0, 0.05), options.exact)
        findings, _ = pipeline.run(inputs.blocks(model.card.tiling), runs, progress.part(0.05, 1), [STORED_FEATURES])
    stored = stored_scores(findings, pipeline.feature_source)
    return {name: stored[name] for name in (map_result.SOURCE, map_result.FEATURES)}


def _map_damage(
    options: MapOptions, config: PipelineConfig, model: DamageModel, adapts: bool, progress: Progress
) -> dict[str, Any]:
    with MappingRun(options, BUILDINGS, progress) as run:
        inputs = run.enter_context(open_inputs(options, model.card, config.refine, run.progress))
        pair, footprints = inputs.pair, inputs.footprints
        everywhere = not footprints or (options.add_missing and config.finder != "none")
        count = max(len(footprints.tree) if footprints else 0, everywhere * inputs.area.area / _PIXELS_A_BUILDING)
        run.begin(pair, count * _BYTES_A_BUILDING)
        loading = run.progress.part(0, 0.05)
        pipeline = Pipeline(config, inputs, model, options.device, loading, options.exact, options.add_missing)
        run.note(pipeline.facts)
        if BEFORE not in pair.scenes:
            run.progress.warn(ONE_DATE)
        int8 = uses_int8(model.card, pick_device(options.device), options.exact)
        blocks = inputs.blocks(model.card.tiling, int8, everywhere)
        extra = (STORED_FEATURES, *(ADAPTATION_FIELDS if adapts else ()))
        findings, coverage = pipeline.run(blocks, run.runs, run.progress.part(0.05, 0.95), extra)
        pair.close()  # Frees GDAL's cache for the layers.
        if pair.aligns:
            run.record.facts["Alignment"] = _report_shifts(coverage.shifts, pair.grid.gsd, run.progress)
        if config.finder == "none":  # Nothing is known of the ground between the footprints.
            analysed = _cut(coverage.analysed, findings.buildings, shapely.intersection)
            coverage = coverage._replace(analysed=analysed)
        elif not everywhere:
            coverage = coverage._replace(
                analysed=_without_gaps(coverage.analysed, findings, pair.grid.gsd, run.progress)
            )
            findings = findings.take(findings.origins == FOOTPRINT)
        if adapts:
            run.record.facts["Adaptation"] = _adapt(findings, pair.grid.gsd, run.progress)
        if earlier := earlier_result(options.footprints, inputs):  # Its fields come back with its verdicts.
            assert footprints and footprints.layer  # nosec B101
            footprints.layer.fields.clear()
        layer, kept = _building_layer(inputs, findings, options.threshold, config.refine)
        if footprints and (added := np.count_nonzero(layer.fields[ORIGIN] != FOOTPRINT)):
            run.note({"Footprints": f"They lack {added:,} building(s), which were added and marked in '{ORIGIN}'."})
        result = run.result(layer, coverage, stored_scores(findings.take(kept), pipeline.feature_source))
        figures = run.write(carried_forward(earlier, result, progress) if earlier else result)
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


def _without_gaps(analysed: np.ndarray, findings: Findings, gsd: float, progress: Progress) -> np.ndarray:
    """Return the analysed area less the ground around the buildings that the footprints lack."""
    given = findings.origins == FOOTPRINT
    if given.all():
        return analysed
    progress.warn(
        f"The footprints lack at least {np.count_nonzero(~given):,} building(s). "
        "They were not graded, and the ground around them is left out of the analysed area."
    )
    around = shapely.buffer(shapely.convex_hull(findings.buildings[~given]), _UNMAPPED_METRES / gsd, quad_segs=2)
    return _cut(analysed, _cut(around, findings.buildings[given], shapely.difference), shapely.difference)


def _cut(polygons: np.ndarray, others: np.ndarray, operation: Callable[..., shapely.Geometry]) -> np.ndarray:
    """Apply a set operation to each polygon and all the others that touch it."""
    tree = shapely.STRtree(others)
    cut = [operation(each, shapely.union_all(others[tree.query(each, "intersects")])) for each in polygons]
    return polygon_parts(np.array(cut, object))


def _adapt(findings: Findings, gsd: float, progress: Progress) -> str:
    """Reorder the buildings' scores in place, and return the verdict. Rubble is no building, and keeps its score."""
    rows = findings.origins != RUBBLE
    outcome = adapt(findings.take(rows).scores, shapely.bounds(findings.buildings[rows])[:, :2] * gsd)
    (progress.log if outcome.adapted else progress.warn)(outcome.verdict)
    findings.scores[DAMAGE][rows] = outcome.logits
    return outcome.verdict


def _building_layer(
    inputs: PipelineInputs, findings: Findings, threshold: float, regularizes: bool
) -> tuple[Layer, np.ndarray]:
    """Return the footprints as they were given and then what was found, and which of the findings those are.

    Specks, and rubble that is not flagged, are left out.
    """
    pair, given = inputs.pair, inputs.footprints.layer if inputs.footprints else None
    outlines, found = findings.buildings.copy(), findings.origins != FOOTPRINT
    if regularizes:
        outlines[found] = regularize_outlines(outlines[found])
    # Rounding, on the way to map coordinates, can make a ring cross one that it touched.
    shapes, scores = mended_rows(pair.to_map(outlines)), probability(findings.scores[DAMAGE].astype(float))
    fields = {
        BUILDINGS.score_field: scores.round(5),
        BUILDINGS.grade_field: grade(scores, findings.scores[DESTRUCTION] > 0, threshold),
        AREA: pair.areas(shapes).round(1),
        ORIGIN: findings.origins,
    }
    if given:
        shapes[~found] = reproject(given.geometries, given.crs, pair.crs)
    theirs = {name: with_nulls(column, int(found.sum())) for name, column in (given.fields if given else {}).items()}
    kept = ~found | (fields[AREA] >= SMALLEST_M2) & ((findings.origins != RUBBLE) | (scores >= threshold))
    return Layer(shapes, theirs, pair.crs).with_fields(fields).take(kept), kept


def stored_scores(findings: Findings, source: str) -> dict[str, np.ndarray]:
    """Return what refining needs of each building, as columns of `MapResult.stored`."""
    seen = np.isfinite(findings.scores[DAMAGE])
    features = np.full(len(seen), None, object)
    if seen.any():
        features[seen] = [row.tobytes() for row in findings.scores[STORED_FEATURES][seen].clip(-6e4, 6e4).astype("<f2")]
    return {
        map_result.DESTRUCTION: findings.scores[DESTRUCTION].astype(float),
        map_result.SOURCE: map_result.nulled(np.array(source, object), ~seen),
        map_result.FEATURES: features,
    }
