"""Supervised training on anchored tiles, resumable from a checkpoint."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from ..chance import Chance
from ..progress import Progress
from .augment import disguise
from .mix_style import mixed_styles
from .network import Segmenter
from .optimiser import Learner, copy_weights, mixed_precision, section, segmentation_loss
from .sampler import Batch, CropSampler
from .scoring import pooled_iou
from .tiles import Tile, TileGroup

CHECKPOINT_SECONDS = 30
VALIDATIONS = 10


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch: int
    crop: int
    encoder_rate: float
    head_rate: float
    seed: int = 0
    restyle: bool = True  # painted scars, hidden joins between tiles, and MixStyle


class Batches:
    """Each step's disguised crops, from every tile at each anchor that it reaches."""

    def __init__(
        self, groups: Sequence[TileGroup], anchors: Sequence[float], schedule: Schedule, device: torch.device
    ) -> None:
        anchored = [
            TileGroup([copy for tile in group.tiles for copy in tile.at_anchors(anchors)], group.share)
            for group in groups
        ]
        self._sampler = CropSampler(anchored, device, schedule.seed)
        self.schedule, self._device = schedule, device

    def draw(self, step: int) -> Batch:
        chance = Chance(self.schedule.seed, step, self.schedule.batch, self._device)
        crops = self._sampler.draw(chance, self.schedule.crop, warp_share=0.7, zoom=1.6, mirror_share=0.3)
        rgb, labels = disguise(crops, chance, self.schedule.restyle)
        return Batch(rgb.contiguous(memory_format=torch.channels_last), labels)

    def refit_norms(self, network: Segmenter) -> None:
        """The average of batch-norm statistics is not the statistics of averaged weights."""
        steps = range(-1, -2 - min(60, self.schedule.steps // 50), -1)
        torch.optim.swa_utils.update_bn((self.draw(step).rgb for step in steps), network)


def train(
    network: Segmenter, batches: Batches, checkpoint: Path, progress: Progress, validation: Sequence[Tile] = ()
) -> float | None:
    """Train `network` in place, on its device, and return its validation IoU.

    It ends with the averaged weights that did best on `validation` (already anchored), or the last where there is none.
    The caller names `checkpoint` for the data and the schedule, and deletes it when done.
    """
    device, schedule = network.mean.device, batches.schedule
    steps = schedule.steps
    learner = Learner(
        network, schedule.encoder_rate, schedule.head_rate, steps, min(500, steps // 20), max(0, 1 - 12 / steps)
    )
    first, best_iou, best = 0, -1.0, copy_weights(network)
    if checkpoint.exists():
        saved = load_file(checkpoint)
        learner.restore(saved)
        first, best_iou, best = int(saved["done"]), float(saved["best_iou"]), section(saved, "best")
        progress.log(f"Resuming from step {first} of {steps}.")

    def save(done: int) -> None:
        state = learner.state() | {f"best/{name}": tensor for name, tensor in best.items()}
        state |= {"done": torch.tensor(done), "best_iou": torch.tensor(best_iou, dtype=torch.float64)}
        partial = checkpoint.with_suffix(".partial")
        save_file({name: tensor.cpu().contiguous() for name, tensor in state.items()}, partial)
        partial.replace(checkpoint)

    network.train()
    saved_at = time.monotonic()
    for step in range(first, steps):
        if progress.cancel.is_set() or time.monotonic() - saved_at > CHECKPOINT_SECONDS:
            save(step)
            saved_at = time.monotonic()
        progress.advance(step / steps)
        torch.manual_seed(schedule.seed + step)  # For dropout.
        batch, chance = batches.draw(step), Chance(schedule.seed + 1, step, schedule.batch, device)
        with mixed_precision(device), mixed_styles(network, chance) if schedule.restyle else nullcontext():
            loss = segmentation_loss(network(batch.rgb), batch.labels)
        learner.step(loss, step)
        if (step + 1) * VALIDATIONS // steps == step * VALIDATIONS // steps:
            continue
        report = f"Step {step + 1} of {steps}: loss {loss.item():.3f}"
        if validation or step + 1 == steps:
            batches.refit_norms(learner.average)
            iou = pooled_iou(learner.average, validation)
            report += f", validation IoU {iou:.3f}" if validation else ""
            if iou >= best_iou:
                best_iou, best = iou, copy_weights(learner.average)
        progress.log(f"{report}.")
    network.load_state_dict(best)
    network.eval()
    return best_iou if validation else None
