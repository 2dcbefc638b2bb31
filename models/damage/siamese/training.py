"""The Siamese network's losses, and the crops that it learns from."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from ...training.batch_rng import BatchRng
from ...training.loop import Schedule, TrainingTask
from ...training.losses import mask_loss
from ...training.photometric import spread_mask
from ..tiles import NUMBERS, Kind, PairGroup
from .augment import compose, photometric
from .network import Heads, PairNetwork
from .sampler import PairBatch, PairSampler

RIM = 2  # pixels
_SEAM_WEIGHT = 5


def roof_loss(logits: Tensor, batch: PairBatch) -> Tensor:
    """Return the loss on roofs and on their cores. A core leaves out the rim, which is what parts touching roofs."""
    logits, numbers = functional.interpolate(logits, scale_factor=2.0, mode="bilinear"), batch.numbers.float()

    def highest(values: Tensor) -> Tensor:
        return functional.max_pool2d(values, 2 * RIM + 1, 1, RIM)

    buildings, top = batch.kinds >= Kind.UNGRADED, highest(numbers)
    cores = buildings & (top == -highest(-numbers))
    seams = top > -highest(-numbers.masked_fill(numbers == 0, NUMBERS))
    # With no ground to set them against, buildings alone would teach that everything is one.
    mapped = (batch.kinds == Kind.GROUND).flatten(1).any(1).view(-1, 1, 1, 1)
    counted = mapped & (buildings | (batch.kinds == Kind.GROUND))
    return mask_loss(logits[:, :1], buildings, counted) + mask_loss(
        logits[:, 1:], cores, counted * (1 + (_SEAM_WEIGHT - 1) * seams)
    )


def damage_loss(logits: Tensor, kinds: Tensor, numbers: Tensor) -> Tensor:
    """Return the loss on the damaged and destroyed logits.

    It is mostly on each building's mean logit, as it is graded. The rest is on pixels: for ill-fitting footprints,
    for ground that is known to be unharmed but has no outlines, and so that rubble can be mapped with no outline.
    """
    kinds, numbers = (part[..., ::2, ::2] for part in (kinds, numbers))
    logits = functional.interpolate(logits.float(), kinds.shape[2:], mode="bilinear")
    graded, unharmed = kinds >= Kind.INTACT, kinds == Kind.UNHARMED
    truth = torch.cat([kinds >= Kind.SLIGHT, kinds == Kind.DESTROYED], 1).float()
    clear_ground = (kinds == Kind.GROUND) & (spread_mask(kinds >= Kind.SLIGHT, 25) == 0)
    rubble = mask_loss(logits[:, 1:], truth[:, 1:], graded | unharmed | clear_ground)
    by_pixel = functional.binary_cross_entropy_with_logits(logits, truth, reduction="none")

    values = (torch.cat([logits, truth, torch.ones_like(graded)], 1) * graded).flatten(2)
    sums = values.new_zeros(*values.shape[:2], NUMBERS).scatter_add(2, numbers.flatten(2).expand_as(values), values)
    means = sums[:, :4] / sums[:, 4:].clamp(min=1)
    # A shed counts nearly as much as a warehouse, but a sliver at the crop's edge does not. A crowded crop does not
    # drown one with a few ruins.
    weights = (sums[:, 4:].detach() / 40).clamp(max=1)
    weights = weights / (weights.sum(2, keepdim=True) + 8)
    by_building = functional.binary_cross_entropy_with_logits(means[:, :2], means[:, 2:], weights, reduction="sum")
    return (
        2 * by_building / len(logits)
        + 3 * (by_pixel * unharmed).mean()
        + 0.3 * (by_pixel * graded).sum() / graded.sum().clamp(min=1)
        + 0.3 * rubble
    )


def heads_loss(heads: Heads, batch: PairBatch) -> Tensor:
    """Return the loss on every head of the network."""
    unchanged = batch.kinds.masked_fill(batch.kinds >= Kind.UNGRADED, Kind.INTACT).masked_fill(
        batch.kinds == Kind.UNMAPPED, Kind.UNHARMED
    )
    changes = torch.where(batch.same_date, unchanged, batch.kinds)
    loss = roof_loss(heads.roofs, batch) + damage_loss(heads.compared.logits, changes, batch.numbers)
    return loss + damage_loss(heads.after_only.logits, batch.kinds, batch.numbers) if heads.after_only else loss


class PairTask(TrainingTask[PairNetwork]):
    def __init__(self, groups: Sequence[PairGroup], schedule: Schedule, device: torch.device) -> None:
        self._sampler = PairSampler(groups, device, schedule.seed)
        self.schedule, self.device = schedule, device

    def draw(self, step: int) -> tuple[PairBatch, PairBatch]:
        """Return the step's crops before and after their photometric changes."""
        rng = BatchRng(self.schedule.seed, step, self.schedule.batch, self.device)
        plain = compose(self._sampler.draw(rng, self.schedule.crop), rng, self.schedule.restyle)
        return plain, photometric(plain, rng)

    def pictures(self, step: int) -> Tensor:
        return self.draw(step)[1].pair

    def loss(self, network: PairNetwork, step: int) -> Tensor:
        batch = self.draw(step)[1]
        return heads_loss(network.heads(batch.pair), batch)
