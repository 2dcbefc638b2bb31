"""Grade a result's buildings again, from the grades that a person gave some of them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas

from ...core.jobs.damage import AssessOptions
from ...core.jobs.results import RefineOptions
from ...core.products import Grade
from ...core.progress import Progress
from ...core.reviews import DRAWN, METHOD, MODEL_GRADE
from ...models.damage.verdicts import Buildings, correct, standardised
from ...models.logits import logit, probability
from ..damage.grades import grade
from ..results.map_result import DESTRUCTION, FEATURES, FIRST_SCORE, SOURCE, MapResult
from ..results.measures import centres_in_metres
from .job import Refinement
from .recorded import recorded_model, recorded_raster, recorded_settings
from .undoing import with_grades

FEWEST_VERDICTS = 5


def refine_buildings(result: MapResult, options: RefineOptions, progress: Progress) -> Refinement:
    """Correct which buildings are flagged, and which of those are destroyed. Each stands only if it tests better."""
    product, threshold, places = result.product, result.record.threshold, centres_in_metres(result.layer)
    scored = np.flatnonzero(np.isfinite(result.stored[FIRST_SCORE] + places[:, 0]))
    if len(given := _checked_grades(result.take(scored))) < FEWEST_VERDICTS:
        return Refinement(result, False, f"The map was kept. Grade at least {FEWEST_VERDICTS} of the scored buildings.")
    if pandas.isna(result.stored[FEATURES]).all():
        result = _with_features(result, options, progress)
    rows, known = result.take(scored), np.array(list(given))
    first = rows.stored[FIRST_SCORE].clip(1e-5, 1 - 1e-5)
    buildings = Buildings(np.log(first / (1 - first)) - logit(threshold), _features(rows), places[scored])
    is_flagged, is_worst = np.array([(each.flagged, each is product.grades[0]) for each in given.values()]).T
    damage = correct(buildings, known, is_flagged)
    ruin = correct(buildings._replace(logits=_destruction(rows)), known[is_flagged], is_worst[is_flagged])
    tested = ruin if ruin.is_better and not damage.is_better else damage
    errors = (tested.errors_before, tested.errors_after)
    figures = f"Of the held-out verdicts, it has {errors[1]:.0%} wrong, and the model's own map {errors[0]:.0%}."
    if not tested.is_better:
        return Refinement(
            result, False, f"The map was kept, since the new one is not clearly better. {figures}", errors
        )
    new = probability(damage.logits + logit(threshold)).round(5)
    scores, is_open = new if damage.is_better else rows.layer.fields[product.score_field], ~rows.reviewed
    refined = with_grades(result, scored[is_open], scores[is_open], grade(scores, ruin.logits > 0, threshold)[is_open])
    what = "The unreviewed buildings were graded again" if damage.is_better else "Destroyed was told from Damaged again"
    return Refinement(refined, True, f"{what}, from {len(known):,} verdicts. {figures}", errors)


def _checked_grades(result: MapResult) -> dict[int, Grade]:
    """Return the grades that a person gave, by row. To mend an outline is not to check the grade."""
    product, fields = result.product, result.layer.fields
    names = fields[product.grade_field]
    is_checked = result.reviewed & ((fields[METHOD] != DRAWN[METHOD]) | (names != fields[MODEL_GRADE]))
    grades = {row: product.grade_named(names[row]) for row in np.flatnonzero(is_checked).tolist()}
    return {row: each for row, each in grades.items() if each and each.analysed}


def _destruction(result: MapResult) -> np.ndarray:
    """Return the network's logit of the worst grade. Where that is not stored, its grade says which way it leant."""
    leaning = np.where(result.layer.fields[MODEL_GRADE] == result.product.grades[0].name, 2.0, -2.0)
    return np.where(np.isnan(result.stored[DESTRUCTION]), leaning, result.stored[DESTRUCTION])


def _features(result: MapResult) -> np.ndarray:
    """Return the stored features. Those of each model get columns of their own, and a row without any gets zeros."""
    sources, blocks = result.stored[SOURCE], [np.empty((len(result), 0), np.float32)]
    for source in sorted(set(sources.tolist()) - {None}):
        rows = sources == source
        own = standardised(np.frombuffer(b"".join(result.stored[FEATURES][rows]), "<f2").reshape(rows.sum(), -1))
        blocks.append(np.zeros((len(result), own.shape[1]), np.float32))
        blocks[-1][rows] = own
    return np.hstack(blocks)


def _with_features(result: MapResult, options: RefineOptions, progress: Progress) -> MapResult:
    """Return a result with features from its imagery. One of release 0.3.0, or in another format, stores none."""
    post, pre = (
        recorded_raster(result, *each, options.input) for each in (("post", options.imagery), ("pre", options.before))
    )
    if not post or (result.record.options.get("pre") and not pre):
        progress.warn(
            "This result does not store what its buildings look like, so only their scores and places were used. "
            "Give its imagery, and more can be learnt."
        )
        return result
    from ..damage.mapping import features_of

    values: dict[str, Any] = recorded_settings(result, AssessOptions) | {
        "pre": pre,
        "post": post,
        "device": options.device,
    }
    assessing = AssessOptions(**values, model=recorded_model(result, options), output=options.input)
    return replace(result, stored=result.stored | features_of(result.layer, assessing, progress))
