"""Supervised training on anchored tiles."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from ...core.progress import Progress
from ..training.batch_rng import BatchRng
from ..training.loop import Schedule, TrainingTask, fit
from .augment import compose, photometric
from .mix_style import mixed_styles
from .network import Segmenter
from .sampler import Batch, CropSampler, EpochSampler, weak_view
from .scoring import pooled_iou, segmentation_loss
from .tiles import Tile, TileGroup


class Batches(TrainingTask[Segmenter]):
    """Each step's augmented crops, from every tile at each anchor that it reaches."""

    def __init__(
        self, groups: Sequence[TileGroup], anchors: Sequence[float], schedule: Schedule, device: torch.device
    ) -> None:
        anchored = [
            TileGroup([copy for tile in group.tiles for copy in tile.at_anchors(anchors)], group.share)
            for group in groups
        ]
        self._sampler = CropSampler(anchored, device, schedule.seed)
        self.schedule, self.device = schedule, device

    def draw(self, step: int) -> tuple[Batch, Batch]:
        """Return the step's crops before and after their photometric changes."""
        rng = BatchRng(self.schedule.seed, step, self.schedule.batch, self.device)
        crops = self._sampler.draw(rng, self.schedule.crop, warp_share=0.7, zoom=1.6, mirror_share=0.3)
        plain = compose(crops, rng, self.schedule.restyle)
        rgb, labels = photometric(plain, rng)
        return plain, Batch(rgb.contiguous(memory_format=torch.channels_last), labels)

    def pictures(self, step: int) -> Tensor:
        return self.draw(step)[1].rgb

    def loss(self, network: Segmenter, step: int) -> Tensor:
        batch = self.draw(step)[1]
        rng = BatchRng(self.schedule.seed + 1, step, self.schedule.batch, self.device)
        with mixed_styles(network, rng) if self.schedule.restyle else nullcontext():
            return segmentation_loss(network(batch.rgb), batch.labels, self.schedule.miss_cost)


class PaperBatches(TrainingTask[Segmenter]):
    """SCALAR's source training (its appendix C.1): weak views at one anchor, and no averaging of weights."""

    EPOCHS = validations = 30

    def __init__(self, tiles: Sequence[Tile], anchor: float, schedule: Schedule, device: torch.device) -> None:
        self._sampler = EpochSampler(tiles, schedule.seed, anchor)
        self.schedule, self.device = schedule, device

    def warm_up(self) -> int:
        return 500

    def average_decay(self) -> float:
        return 0

    def refit_norms(self, network: Segmenter) -> None:
        """Do nothing: weights that are not averaged keep their own batch-norm statistics."""

    def draw(self, step: int) -> Batch:
        rng = BatchRng(self.schedule.seed, step, self.schedule.batch, self.device)
        return weak_view(self._sampler.draw(rng, self.schedule.crop), rng)

    def pictures(self, step: int) -> Tensor:
        return self.draw(step).rgb

    def loss(self, network: Segmenter, step: int) -> Tensor:
        rgb, labels = self.draw(step)
        return segmentation_loss(network(rgb), labels)


def train(
    network: Segmenter,
    batches: TrainingTask[Segmenter],
    checkpoint: Path,
    progress: Progress,
    validation: Sequence[Tile] = (),
) -> float | None:
    """Train `network` in place, and return its IoU on `validation`, which is already anchored."""
    return fit(
        network, batches, checkpoint, progress, partial(pooled_iou, tiles=validation) if validation else None, "IoU"
    )
