"""Seeded random tensors, one value or one field for each image of a batch."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional


class BatchRng:
    """Seeded by (seed, step), so a resumed training draws what an unbroken one would."""

    def __init__(self, seed: int, step: int, count: int, device: torch.device) -> None:
        self.step, self.count = step, count
        self.device = device
        self.generator = torch.Generator(device).manual_seed(seed * 1_000_003 + step)

    def uniform(self, low: float = 0, high: float = 1, channels: int = 1) -> Tensor:
        unit = torch.rand(self.count, channels, 1, 1, generator=self.generator, device=self.device)
        return low + (high - low) * unit

    def factor(self, low: float, high: float, channels: int = 1) -> Tensor:
        return self.uniform(math.log(low), math.log(high), channels).exp()

    def happens(self, probability: float) -> Tensor:
        return self.uniform() < probability

    def changed(self, pictures: Tensor, share: float, change: Callable[[Tensor, BatchRng], Tensor]) -> Tensor:
        """Return the pictures with about `share` of them changed. The others cost nothing."""
        rows, part = self.happens(share).flatten().nonzero()[:, 0], copy.copy(self)
        part.count = len(rows)
        return pictures.index_copy(0, rows, change(pictures[rows], part).to(pictures.dtype)) if len(rows) else pictures

    def indices(self, length: int) -> Tensor:
        return torch.randint(length, (self.count,), generator=self.generator, device=self.device)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(self.count, *shape, generator=self.generator, device=self.device)

    def field(self, size: int, cells: tuple[int, ...]) -> Tensor:
        """Return smooth noise of about unit spread, with an octave for each count of cells."""
        total = self.normal(1, cells[0], cells[0])
        for finer in cells[1:]:
            total = functional.interpolate(total, finer, mode="bicubic")
            total = total + self.normal(1, finer, finer) * (cells[0] / finer) ** 0.8
        return functional.interpolate(total, size, mode="bilinear")
