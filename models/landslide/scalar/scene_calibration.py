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

LEAST_SURE_PIXELS = 300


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
    """Give the card a colour model, if the network is unsure of the scene and has shown it some landslides."""
    start = so_far.after
    checks = [
        Check(
            "Pixels that are surely landslide",
            int((start.logits > SURE).sum()),
            LEAST_SURE_PIXELS,
            math.inf,
            "it sees too few landslides here to learn from, and adapting would invent some",
        ),
        Check("Agreement between two views (IoU)", start.tta_iou, 0, 0.8, "it is already steady on this imagery"),
        Check(
            "Near misses for each flagged pixel",
            start.near_misses,
            _least_near_misses(so_far.tiles[0].gsd, start.logits.size),
            math.inf,
            "it shows no sign of missing landslides here",
        ),
    ]
    if first_failure(checks):
        return card, so_far._replace(checks=checks)
    pictures = [correct_colours(tile.rgb, card.colour_correction) for tile in so_far.tiles]
    model = fit_colour_model(pictures, start.maps)
    tried = start.with_maps([add_colour_logits(logits.copy(), rgb, model) for rgb, logits in zip(pictures, start.maps)])
    growth = tried.flagged.sum() / start.flagged.sum()
    checks.append(Check("Growth of the flagged area", growth, 0, 5, "its landslides' colours are too common here"))
    if first_failure(checks):
        return card, so_far._replace(checks=checks, rejected=tried)
    done = [*so_far.done, "learnt the colours of its landslides"]
    return replace(card, colour_model=model), so_far._replace(done=done, checks=checks, after=tried)


def _least_near_misses(gsd: float, pixels: int) -> float:
    """Return the sign of missed landslides that a sample must show. docs/adaptation.md says how it was chosen.

    A colour model widens each scar by about a pixel, which costs most at a coarse anchor. Small samples swing.
    """
    if gsd > 6:
        return 2.0
    return 0.45 if gsd < 2 and pixels >= 250_000 else 1.1


def is_unsure(outcome: Outcome) -> bool:
    """Tell whether the model, as adapted, flags some ground and does not agree with itself about it."""
    return outcome.after.flagged.mean() > 0.002 and outcome.after.tta_iou < 0.6
