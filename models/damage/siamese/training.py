"""What the pair network learns from."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from ...training.batch_rng import BatchRng
from ...training.loop import Schedule, TrainingTask
from ...training.losses import mask_loss
from ..tiles import DESTROYED, GROUND, INTACT, NODATA, NUMBERS, SLIGHT, UNGRADED, UNMAPPED, PairGroup
from .augment import augment
from .network import PairLogits, PairNetwork
from .sampler import PairBatch, PairSampler

RIM = 2  # pixels


def roof_loss(logits: Tensor, batch: PairBatch) -> Tensor:
    """The second output leaves out each building's rim, which is what parts touching roofs."""
    logits, numbers = functional.interpolate(logits, scale_factor=2.0, mode="bilinear"), batch.numbers.float()
    highest, lowest = (sign * functional.max_pool2d(sign * numbers, 2 * RIM + 1, 1, RIM) for sign in (1, -1))
    buildings = batch.kinds >= UNGRADED
    # With no ground to set them against, buildings alone would teach that everything is one.
    mapped = (batch.kinds == GROUND).flatten(1).any(1).view(-1, 1, 1, 1)
    counted = mapped & (batch.kinds != UNMAPPED) & (batch.kinds != NODATA)
    return mask_loss(logits[:, :1], buildings, counted) + mask_loss(
        logits[:, 1:], buildings & (highest == lowest), counted
    )


def damage_loss(logits: Tensor, batch: PairBatch) -> Tensor:
    """Mostly on each building's mean logit, as it is graded; a little on each pixel, for ill-fitting footprints."""
    logits = functional.interpolate(logits.float(), scale_factor=2.0, mode="bilinear").flatten(2)
    kinds, numbers = (part[..., ::2, ::2].flatten(2) for part in (batch.kinds, batch.numbers))
    graded = (kinds >= INTACT).float()
    truth = torch.cat([kinds >= SLIGHT, kinds == DESTROYED], 1).float()
    by_pixel = functional.binary_cross_entropy_with_logits(logits, truth, graded, reduction="sum")
    values = torch.cat([logits, truth, torch.ones_like(graded)], 1) * graded
    sums = values.new_zeros(*values.shape[:2], NUMBERS).scatter_add(2, numbers.expand_as(values), values)
    means = sums[:, :4] / sums[:, 4:].clamp(min=1)
    # A shed counts nearly as much as a warehouse, but a sliver at the crop's edge does not.
    weights = (sums[:, 4:].detach() / 40).clamp(max=1)
    by_building = functional.binary_cross_entropy_with_logits(means[:, :2], means[:, 2:], weights, reduction="sum")
    return by_building / weights.sum().clamp(min=1) + 0.3 * by_pixel / graded.sum().clamp(min=1)


class PairTask(TrainingTask[PairNetwork]):
    def __init__(self, groups: Sequence[PairGroup], schedule: Schedule, device: torch.device) -> None:
        self._sampler = PairSampler(groups, device, schedule.seed)
        self.schedule, self.device = schedule, device

    def draw(self, step: int) -> PairBatch:
        rng = BatchRng(self.schedule.seed, step, self.schedule.batch, self.device)
        return augment(self._sampler.draw(rng, self.schedule.crop), rng, self.schedule.restyle)

    def pictures(self, step: int) -> Tensor:
        return self.draw(step).pair

    def loss(self, network: PairNetwork, step: int) -> Tensor:
        batch = self.draw(step)
        logits: PairLogits = network(batch.pair)
        return roof_loss(logits.roofs, batch) + damage_loss(logits.damage, batch)
