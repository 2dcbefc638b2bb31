"""Label-free adaptation from start to verdict."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....core.progress import Progress
from ...checks import Check
from ...training.optimiser import copy_weights
from ..network import Segmenter
from ..tiles import NODATA, Tile
from .calibration import Retention, histogram, otsu_boundary
from .guard import Reading, checks_after, checks_before
from .self_training import AdaptationData, Epoch, Preset, calibration_tiles, self_train


class Outcome(NamedTuple):
    adapted: bool
    verdict: str
    checks: list[Check]
    epochs: list[Epoch]
    tiles: Sequence[Tile]
    before: Reading
    tried: Reading | None

    @property
    def flagged_before(self) -> float:
        return float(self.before.flagged.mean())

    @property
    def flagged_after(self) -> float:
        return float(self.tried.flagged.mean()) if self.adapted and self.tried else self.flagged_before


def adapt(
    network: Segmenter,
    material: AdaptationData,
    preset: Preset,
    method: str,
    seed: int,
    guard: bool,
    progress: Progress,
) -> Outcome:
    """Changes `network` in place. The caller keeps it only if the outcome says so."""
    tiles = calibration_tiles(material.target, preset.calibration_pixels)
    before = Reading.take(network, tiles)
    levelled = _restore_levels(network, material.target, tiles, before) if guard else None
    start = levelled or before
    counts = histogram(start.logits)
    epochs, checks, tried = (
        [Epoch(counts, Retention(otsu_boundary(counts)))],
        checks_before(start, material.target),
        None,
    )
    if not guard or all(check.passed for check in checks):
        fallback = copy_weights(network), network.logit_offset
        if method == "otsu":
            network.logit_offset += epochs[0].rule.boundary or 0
        else:
            epochs = self_train(network, material, preset, method, seed, progress)
        tried = Reading.take(network, tiles)
        checks += checks_after(start, tried)
    failure = next((check.failure for check in checks if guard and not check.passed), None)
    if failure and not levelled:
        return Outcome(False, f"Kept the starting model: {failure}.", checks, epochs, tiles, before, tried)
    if failure and tried:
        network.load_state_dict(fallback[0])
        network.logit_offset = fallback[1]
    after = start if failure or not tried else tried
    done = (
        f"Corrected the imagery's colours, but kept the starting weights: {failure}" if failure else "Adapted the model"
    )
    verdict = (
        f"{done}. It flags {after.flagged.mean():.1%} of the sample, where it flagged {before.flagged.mean():.1%}."
    )
    return Outcome(True, verdict, checks, epochs, tiles, before, after)


def _restore_levels(
    network: Segmenter, target: Sequence[Tile], tiles: Sequence[Tile], before: Reading
) -> Reading | None:
    """Undo deep haze, darkness or a colour cast, which no self-training can see through. None if there is none."""
    pixels = np.concatenate([tile.rgb[::3, ::3][tile.labels[::3, ::3] != NODATA] for tile in target]) / 255
    if not len(pixels):
        return None
    dark, middle, bright = np.percentile(pixels, (1, 50, 99), axis=0)
    # Plain fields and lakes span a fifth of the range, and stretching those invents landslides.
    if (bright - dark).max() > 0.17 and middle.max() < 2.5 * middle.min():
        return None
    gain = np.minimum(0.24 / np.maximum(middle - dark, 0.01), 0.8 / np.maximum(bright - dark, 0.02))
    # A shift upwards would lift nodata from black.
    shift = np.maximum(gain * dark - 0.08, 0)
    earlier, network.colour_correction = (
        network.colour_correction,
        [round(float(value), 4) for value in (*gain, *shift)],
    )
    levelled = Reading.take(network, tiles)
    if levelled.flagged.mean() >= 0.01 and levelled.steadiness > max(0.5, before.steadiness + 0.02):
        return levelled
    network.colour_correction = earlier
    return None
