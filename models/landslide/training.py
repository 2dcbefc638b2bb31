"""Supervised training on anchored tiles, resumable from a checkpoint."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from ..chance import Chance
from ..progress import Progress
from .anchors import nearest_anchor
from .augment import disguise
from .network import Segmenter
from .optimiser import Learner, mixed_precision, section, segmentation_loss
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


def train(
    network: Segmenter,
    groups: Sequence[TileGroup],
    anchors: Sequence[float],
    schedule: Schedule,
    checkpoint: Path,
    progress: Progress,
    validation: Sequence[Tile] = (),
) -> float | None:
    """Train `network` in place, on its device, and return its validation IoU.

    It ends with the averaged weights that did best on `validation`, or the last where there is none.
    The caller names `checkpoint` for the data and the schedule, and deletes it when done.
    """
    device = network.mean.device
    anchored = [TileGroup([copy for tile in group.tiles for copy in tile.at_anchors(anchors)], group.share) for group in groups]
    sampler = CropSampler(anchored, device, schedule.seed)
    validation = [tile.at_anchor(nearest_anchor(tile.gsd, anchors)) for tile in validation]
    steps = schedule.steps
    learner = Learner(network, schedule.encoder_rate, schedule.head_rate, steps, min(500, steps // 20), max(0, 1 - 12 / steps))
    first, best_iou = 0, -1.0
    best = {name: tensor.clone() for name, tensor in network.state_dict().items()}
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

    def draw(step: int) -> Batch:
        chance = Chance(schedule.seed, step, schedule.batch, device)
        batch = disguise(sampler.draw(chance, schedule.crop, warp_share=0.7, zoom=1.6, mirror_share=0.3), chance)
        return Batch(batch.rgb.contiguous(memory_format=torch.channels_last), batch.labels)

    network.train()
    torch.manual_seed(schedule.seed)
    saved_at = time.monotonic()
    for step in range(first, steps):
        if progress.cancel.is_set() or time.monotonic() - saved_at > CHECKPOINT_SECONDS:
            save(step)
            saved_at = time.monotonic()
        progress.advance(step / steps)
        batch = draw(step)
        with mixed_precision(device):
            loss = segmentation_loss(network(batch.rgb), batch.labels)
        learner.step(loss, step)
        if (step + 1) * VALIDATIONS // steps == step * VALIDATIONS // steps:
            continue
        report = f"Step {step + 1} of {steps}: loss {loss.item():.3f}"
        if validation or step + 1 == steps:
            # The average of batch-norm statistics is not the statistics of the averaged weights.
            torch.optim.swa_utils.update_bn((draw(-more).rgb for more in range(1, 2 + min(60, steps // 50))), learner.average)
            iou = pooled_iou(learner.average, validation)
            report += f", validation IoU {iou:.3f}" if validation else ""
            if iou >= best_iou:
                best_iou, best = iou, {name: tensor.clone() for name, tensor in learner.average.state_dict().items()}
        progress.log(f"{report}.")
    network.load_state_dict(best)
    network.eval()
    return best_iou if validation else None
