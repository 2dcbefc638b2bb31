"""Label-free adaptation from start to verdict."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ....core.model_card import NO_CORRECTION
from ....core.progress import Progress
from ...checks import Check, first_failure
from ...training.optimiser import copy_weights
from ..network import Segmenter
from ..tiles import Tile
from .calibration import Retention, histogram, otsu_threshold
from .colour import fit_colour_correction
from .guard import Predictions, checks_after, checks_before
from .self_training import AdaptationData, Epoch, Preset, self_train


class Outcome(NamedTuple):
    adapted: bool
    verdict: str
    checks: list[Check]
    epochs: list[Epoch]
    tiles: Sequence[Tile]
    before: Predictions
    tried: Predictions | None

    @property
    def flagged_before(self) -> float:
        return float(self.before.flagged.mean())

    @property
    def flagged_after(self) -> float:
        return float(self.tried.flagged.mean()) if self.adapted and self.tried else self.flagged_before


def adapt(
    network: Segmenter, data: AdaptationData, preset: Preset, method: str, seed: int, guard: bool, progress: Progress
) -> Outcome:
    """Correct the colours, then self-train, and undo each step that the guard rejects. Changes `network` in place."""
    tiles = data.target[: preset.calibration_tiles]
    before = Predictions.of(network, tiles)
    start = _correct_colours(network, data.target, tiles, before) if guard else before
    counts = histogram(start.logits)
    epochs, checks, tried = [Epoch(counts, Retention(otsu_threshold(counts)))], checks_before(start, data.target), None
    weights, logit_offset = copy_weights(network), network.logit_offset
    if not (guard and first_failure(checks)):
        if method == "otsu":
            network.logit_offset += epochs[0].rule.threshold_logit or 0
        else:
            epochs = self_train(network, data, preset, method, seed, progress)
        tried = Predictions.of(network, tiles)
        checks += checks_after(start, tried)

    def outcome(done: str, after: Predictions) -> Outcome:
        change = f"It flags {after.flagged.mean():.1%} of the sample, where it flagged {before.flagged.mean():.1%}."
        return Outcome(True, f"{done}. {change}", checks, epochs, tiles, before, after)

    failure = first_failure(checks)
    if tried and not (guard and failure):
        return outcome("Adapted the model", tried)
    network.load_state_dict(weights)
    network.logit_offset = logit_offset
    if start is not before:
        return outcome(f"Corrected the imagery's colours, but kept the starting weights: {failure}", start)
    return Outcome(False, f"Kept the starting model: {failure}.", checks, epochs, tiles, before, tried)


def _correct_colours(
    network: Segmenter, target: Sequence[Tile], tiles: Sequence[Tile], before: Predictions
) -> Predictions:
    """Give the network a colour correction, if that steadies it. Return its predictions, which are `before` if not."""
    earlier, correction = network.colour_correction, fit_colour_correction(target)
    if correction != NO_CORRECTION:
        network.colour_correction = correction
        corrected = Predictions.of(network, tiles)
        if corrected.flagged.mean() >= 0.01 and corrected.tta_iou > max(0.5, before.tta_iou + 0.02):
            return corrected
        network.colour_correction = earlier
    return before
