"""Calibration to a scene: what a default run does instead of self-training. It needs no torch."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ....core.model_card import NO_CORRECTION, ModelCard
from ...checks import Check, first_failure
from ..tiles import Tile
from .colour import add_colour_logits, correct_colours, fit_colour_correction, fit_colour_model
from .guard import SURE, Predict, Predictions
from .outcome import Outcome

# docs/adaptation.md says how the limits in this module were chosen.
LEAST_SURE_PIXELS, _LARGE_SAMPLE = 300, 300_000
_FINE_GSD, _COARSE_GSD = 2, 6
_UNSURE_IOU, _STEADY_IOU = 0.6, 0.8
_FINE_FILLING_GROWTH, _FILLING_GROWTH, _FILLING_LIFT = 1.15, 1.5, 3.5


def try_colour_correction(
    card: ModelCard, predictor: Callable[[ModelCard], Predict], tiles: Sequence[Tile], known: Sequence[np.ndarray] = ()
) -> tuple[ModelCard, Outcome]:
    """Give the card a colour correction, if the tiles need one and it steadies the network."""
    before = Predictions.of(predictor(card), tiles, known)
    corrected = replace(card, colour_correction=fit_colour_correction(tiles))
    if corrected.colour_correction != NO_CORRECTION:
        after = Predictions.of(predictor(corrected), tiles)
        if after.flagged.mean() >= 0.01 and after.tta_iou > max(0.5, before.tta_iou + 0.02):
            return corrected, Outcome(["corrected its colours"], [], tiles, before, after)
    return card, Outcome([], [], tiles, before, before)


def try_colour_model(card: ModelCard, so_far: Outcome) -> tuple[ModelCard, Outcome]:
    """Give the card a colour model, if the network has shown it some landslides and seems to miss others."""
    start, gsd = so_far.after, so_far.tiles[0].gsd
    sure = Check(
        "Pixels that are surely landslide",
        int((start.logits > SURE).sum()),
        LEAST_SURE_PIXELS,
        math.inf,
        "it sees too few landslides here to learn from, and adapting would invent some",
    )
    checks = [sure, *_signs_of_doubt(start, gsd)]
    # A network can be sure of itself, and still leave out whole parts of its landslides.
    may_fill_in = sure.passed and gsd < _COARSE_GSD and start.logits.size >= _LARGE_SAMPLE
    if first_failure(checks) and not may_fill_in:
        return card, so_far._replace(checks=checks)
    pictures = [correct_colours(tile.rgb, card.colour_correction) for tile in so_far.tiles]
    model = fit_colour_model(pictures, start.maps)
    tried = start.with_maps([add_colour_logits(logits.copy(), rgb, model) for rgb, logits in zip(pictures, start.maps)])
    growth = tried.flagged.sum() / start.flagged.sum()
    lift = float((tried.logits - start.logits)[start.flagged].mean())
    filling_growth = _FINE_FILLING_GROWTH if gsd < _FINE_GSD else _FILLING_GROWTH
    if may_fill_in and growth >= filling_growth and lift >= _FILLING_LIFT:
        checks = [sure]
    common = "its landslides' colours are too common here"
    checks += [
        Check("Mean logit added to the flagged pixels", lift, 2, math.inf, common),
        Check("Growth of the flagged area", growth, 0, 5, common),
    ]
    if first_failure(checks):
        return card, so_far._replace(checks=checks, rejected=tried)
    done = [*so_far.done, "learnt the colours of its landslides"]
    return replace(card, colour_model=model), so_far._replace(done=done, checks=checks, after=tried)


def _signs_of_doubt(start: Predictions, gsd: float) -> list[Check]:
    """Return the checks that the network is unsure of the imagery, and errs towards missing landslides.

    A colour model widens each scar by about a pixel, which costs most at a coarse anchor. Small samples swing.
    """
    least = 2.0 if gsd > _COARSE_GSD else 0.55 if start.logits.size >= _LARGE_SAMPLE else 1.1
    return [
        Check(
            "Agreement between two views (IoU)", start.tta_iou, 0, _STEADY_IOU, "it is already steady on this imagery"
        ),
        Check("Near misses for each flagged pixel", start.near_misses, least, math.inf, "it seems to miss little here"),
    ]


def saw_too_few(outcome: Outcome) -> bool:
    """Tell whether the sample showed too little landslide to calibrate on."""
    return bool((outcome.after.logits > SURE).sum() < LEAST_SURE_PIXELS)


def learnt_from_clear_finds(outcome: Outcome) -> bool:
    """Tell whether a sample that was picked for its landslides shows plain ones. Any large map has some false ones."""
    start = outcome.before
    return bool((start.logits > SURE).sum() >= 10 * LEAST_SURE_PIXELS and start.tta_iou >= _UNSURE_IOU)


def is_steady(outcome: Outcome) -> bool:
    """Tell whether the model agreed with itself from the start, so that a second look would change little."""
    return outcome.before.logits.size >= _LARGE_SAMPLE and outcome.before.tta_iou > _STEADY_IOU


def is_unsure(outcome: Outcome) -> bool:
    """Tell whether the model, as adapted, flags some ground and does not agree with itself about it."""
    return outcome.after.flagged.mean() > 0.002 and outcome.after.tta_iou < _UNSURE_IOU
