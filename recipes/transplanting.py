"""The damage recipe's second stage, which keeps the network from judging a building by the look of its town.

Nearly all labelled collapses are in one sunlit city. Trained on that alone, a network misses plain rubble elsewhere.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from ..models.damage.siamese.network import Grading, Heads, PairNetwork
from ..models.damage.siamese.painting import spread_mask
from ..models.damage.siamese.sampler import PairBatch, PairSampler
from ..models.damage.siamese.training import PairTask, heads_loss
from ..models.damage.tiles import Kind, PairGroup
from ..models.training.batch_rng import BatchRng
from ..models.training.loop import Schedule
from ..models.training.photometric import grey, mean_colour
from .fine_tuning import in_bfloat16, joined, parted

_JOINED = 2  # crops each way. Eight make two pictures, so that even and odd crops stay apart


def _in_the_light_of(host: Tensor, donor: Tensor, cover: Tensor, rng: BatchRng) -> Tensor:
    """Return the donor's patch with about the host's colour, and often with less contrast, as in shade."""
    own, other = mean_colour(donor, cover), mean_colour(host, grey(host) > 0)
    wanted = torch.lerp(grey(other), other, rng.uniform(0, 0.6)) * rng.factor(0.85, 1.5)
    relit = torch.lerp(grey(donor / own), donor / own, rng.uniform(0.3, 1.2)) - 1
    return torch.where(rng.happens(0.8), (wanted * (1 + relit * rng.factor(0.6, 1.6))).clamp(0, 1), donor)


def transplant(host: PairBatch, donor: PairBatch, rng: BatchRng) -> PairBatch:
    """Paste the donor's ruins or, if it has none, a patch of its standing town, so that a join means nothing."""
    ruins = donor.kinds == Kind.DESTROYED
    standing = (rng.field(ruins.shape[-1], (5, 10)) > 0.9) & (donor.kinds == Kind.UNHARMED)
    patch = torch.where(ruins.flatten(1).any(1).view(-1, 1, 1, 1), ruins, standing)
    seen = (host.kinds != Kind.NODATA) & (donor.kinds != Kind.NODATA)
    cover = (spread_mask(patch, 17) * 3).clamp(max=1) * (rng.happens(0.55) & seen)
    before, after = (
        torch.lerp(own, _in_the_light_of(own, other, cover, rng), cover) for own, other in zip(host[:2], donor[:2])
    )
    return host.where(cover > 0.4, donor.donor(0))._replace(before=before, after=after)


class TransplantedPairs(PairTask):
    frozen_norms = True

    def __init__(
        self, groups: Sequence[PairGroup], donors: PairGroup, schedule: Schedule, device: torch.device
    ) -> None:
        super().__init__(groups, schedule, device)
        self._donors = PairSampler([donors], device, schedule.seed)

    def crops(self, rng: BatchRng) -> PairBatch:
        return transplant(super().crops(rng), self._donors.draw(rng, self.schedule.crop), rng)

    def loss(self, network: PairNetwork, step: int) -> Tensor:
        batch = self.draw(step)[1]
        with in_bfloat16(self.device):
            roofs, *gradings, changes = network.heads(joined(batch.pair, _JOINED))
        compared, alone = (Grading(parted(logits, _JOINED), features) for logits, features in filter(None, gradings))
        return heads_loss(Heads(parted(roofs, _JOINED), compared, alone, changes), batch)
