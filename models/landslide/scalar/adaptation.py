"""SCALAR's self-training under the guard, from start to verdict."""

from __future__ import annotations

from functools import partial

from ....core.progress import Progress
from ...checks import first_failure
from ..network import Segmenter
from ..scoring import tile_logits
from .calibration import Retention, histogram, otsu_threshold
from .guard import Predictions, checks_after, checks_before
from .outcome import Outcome
from .self_training import AdaptationData, Epoch, Preset, self_train


def adapt(
    network: Segmenter,
    data: AdaptationData,
    so_far: Outcome,
    preset: Preset,
    method: str,
    seed: int,
    guard: bool,
    progress: Progress,
) -> Outcome:
    """Self-train `network` in place. The caller keeps it only if the outcome has one more step done."""
    start = so_far.after
    counts = histogram(start.logits)
    epochs = [Epoch(counts, Retention(otsu_threshold(counts)))]
    checks = checks_before(start, data.target) + so_far.checks
    if guard and first_failure(checks):
        return so_far._replace(checks=checks, epochs=epochs)
    if method == "otsu":
        network.logit_offset += epochs[0].rule.threshold_logit or 0
    else:
        epochs = self_train(network, data, preset, method, seed, progress)
    tried = Predictions.of(partial(tile_logits, network), data.target[: len(so_far.tiles)])
    outcome = so_far._replace(checks=checks + checks_after(start, tried), epochs=epochs)
    if guard and first_failure(outcome.checks):
        return outcome._replace(rejected=tried)
    step = "moved the threshold" if method == "otsu" else "self-trained the network"
    return outcome._replace(done=[*so_far.done, step], after=tried)
