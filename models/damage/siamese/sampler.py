"""Random crops of pair tiles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...training.batch_rng import BatchRng
from ...training.crops import CENTRES, CropCutter, draw_centres
from ..tiles import KINDS, NUMBERS, Kind, PairGroup, PairTile


class PairBatch(NamedTuple):
    """Each is count x channels x size x size."""

    before: Tensor
    after: Tensor
    kinds: Tensor
    numbers: Tensor
    same_date: Tensor  # both pictures are the later one, so its ruins are no change

    @property
    def pair(self) -> Tensor:
        return torch.cat([self.before, self.after], 1)

    def where(self, mask: Tensor, other: PairBatch) -> PairBatch:
        """Return `other` inside the mask, and this batch outside it."""
        return PairBatch(*(torch.where(mask, theirs, ours) for ours, theirs in zip(self, other)))

    def donor(self, offset: int) -> PairBatch:
        """Return the crops in another order, with building numbers that differ from this batch's."""
        moved = PairBatch(*(part.roll(offset, 0) for part in self))
        return moved._replace(numbers=torch.where(moved.numbers > 0, (moved.numbers + 337) % (NUMBERS - 1) + 1, 0))

    def by_building(self, rng: BatchRng) -> Tensor:
        """Return a random number from 0 to 1 for each building, on all of its pixels."""
        return rng.uniform(channels=NUMBERS).flatten(1).gather(1, self.numbers.flatten(1)).view_as(self.numbers)


class PairSampler:
    def __init__(self, groups: Sequence[PairGroup], device: torch.device, seed: int) -> None:
        rng = np.random.default_rng(seed)
        tiles: list[PairTile] = []
        centres = []
        for group in groups:
            count = CENTRES * group.share / sum(other.share for other in groups)
            kinds = [tile.kinds for tile in group.tiles]
            drawn = 0
            for least, share in ((Kind.DESTROYED, 0.1), (Kind.SLIGHT, 0.2), (Kind.INTACT, 0.25), (Kind.UNGRADED, 0.15)):
                # Where only the ruins have outlines, unharmed ground stands in for the intact buildings.
                wanted = [(each >= least) | ((each == Kind.UNHARMED) & (least <= Kind.INTACT)) for each in kinds]
                centres.append(draw_centres(wanted, len(tiles), round(count * share), rng))
                drawn += len(centres[-1])
            centres.append(draw_centres([each != Kind.NODATA for each in kinds], len(tiles), int(count) - drawn, rng))
            tiles += group.tiles
        self._cutter = CropCutter(
            [tile.pair for tile in tiles], [tile.labels for tile in tiles], np.concatenate(centres), device
        )

    def draw(self, rng: BatchRng, size: int, mirror_share: float = 0.6) -> PairBatch:
        pair, labels, outside = self._cutter.cut(rng, size, warp_share=0.7, zoom=1.35, mirror_share=mirror_share)
        codes = (labels[:, :1].long() + 256 * labels[:, 1:].long()).masked_fill(outside, Kind.NODATA)
        return PairBatch(pair[:, :3], pair[:, 3:], codes % KINDS, codes // KINDS, torch.zeros_like(outside))
