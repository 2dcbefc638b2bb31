"""The Siamese network: one encoder for both dates, and heads that find buildings, compare the dates and grade one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ....core.model_card import PAIR_FPN, ModelCard
from ...pyramid import Pyramid, build_errors, conv_bn_relu, make_encoder


class Grading(NamedTuple):
    logits: Tensor  # damaged or worse, and destroyed
    features: Tensor  # what the logits are a linear function of


class Heads(NamedTuple):
    roofs: Tensor
    compared: Grading  # at a stride of 4
    after_only: Grading | None  # at a stride of 8
    changes: Tensor


class PairLogits(NamedTuple):
    roofs: Tensor  # building, and building less its rim, at a stride of 2
    damage: Tensor  # damaged or worse, and destroyed
    features: Tensor
    changes: Tensor  # at a stride of 16: how much the surroundings differ, and then how the place itself does


class PairNetwork(nn.Module):
    """Takes RGB before and RGB after, from 0 to 1. With an after-only head, it also takes the after image alone."""

    COMPARED = (96, 64, 40, 24)
    mean: Tensor
    std: Tensor

    def __init__(self, card: ModelCard, pretrained: bool = False) -> None:
        super().__init__()
        with build_errors(card):
            if card.architecture != PAIR_FPN:
                raise ValueError("it is not a pair network")
            self.encoder = make_encoder(card.encoder, pretrained)
        channels = self.encoder.feature_info.channels()[::-1]
        self.finder = Pyramid(channels, (128, 96, 64, 32, 16, 16), 2)
        self.reducers = nn.ModuleList(
            nn.Sequential(nn.Conv2d(given, width, 1, bias=False), nn.BatchNorm2d(width))
            for given, width in zip(channels, self.COMPARED)
        )
        # A flood shows in the streets around a house, not on its roof.
        self.surroundings = nn.Sequential(conv_bn_relu(3 * self.COMPARED[0], 96), conv_bn_relu(96, 96, dilation=2))
        self.comparer = Pyramid([96, *(3 * width for width in self.COMPARED[1:])], (96, 96, 64, 48, 32), 2)
        self.after_only_weight = card.after_only_weight
        if card.after_only_weight is not None:
            self.grader = Pyramid(channels[:3], (192, 160, 128, 96), 2)
        self.register_buffer("mean", torch.tensor(card.mean).view(1, 3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(card.std).view(1, 3, 1, 1), persistent=False)

    def forward(self, pixels: Tensor) -> PairLogits:
        if pixels.shape[1] == 3:
            levels = self._encode(pixels)
            graded = _grade(self.grader, levels)
            # With one date nothing has changed, and all that can be compared is one building with another.
            looks = self.reducers[1](levels[1])
            return PairLogits(self._find(levels), *graded, torch.cat([looks[:, :1] * 0, looks], 1))
        roofs, (logits, features), after_only, changes = self.heads(pixels, finds_on_both_dates=self.training)
        if after_only and self.after_only_weight:
            alone = functional.interpolate(after_only.logits, scale_factor=2.0, mode="bilinear")
            logits = logits * (1 - self.after_only_weight) + alone * self.after_only_weight
        return PairLogits(roofs, logits, features, changes)

    def heads(self, pair: Tensor, finds_on_both_dates: bool = True) -> Heads:
        """Return each head's own answer. For training, every second crop's roofs are found on its later date."""
        if self.training:  # One batch, or batch norm would level the two dates apart.
            both = self._encode(torch.cat(pair.chunk(2, 1)).contiguous(memory_format=torch.channels_last))
            before, after = zip(*(level.chunk(2) for level in both))
            reduced = [reduce(level).chunk(2) for reduce, level in zip(self.reducers, both)]
        else:  # One date at a time takes half the memory.
            before, after = (self._encode(date) for date in (pair[:, :3], pair[:, 3:]))
            reduced = [(reduce(old), reduce(new)) for reduce, old, new in zip(self.reducers, before, after)]
        levels = [torch.cat([old, new, (old - new).abs()], 1) for old, new in reduced]
        compared = _grade(self.comparer, [self.surroundings(levels[0]), *levels[1:]])
        if finds_on_both_dates:
            even = (torch.arange(len(pair), device=pair.device) % 2 == 0).view(-1, 1, 1, 1)
            before = tuple(torch.where(even, old, new) for old, new in zip(before, after))
        wider = functional.interpolate((reduced[0][0] - reduced[0][1]).abs().mean(1, keepdim=True), scale_factor=2.0)
        return Heads(
            self._find(before),
            compared,
            None if self.after_only_weight is None else _grade(self.grader, after),
            torch.cat([wider, reduced[1][1] - reduced[1][0]], 1),
        )

    def _encode(self, rgb: Tensor) -> tuple[Tensor, ...]:
        """Return the encoder's levels, the coarsest first."""
        return tuple(self.encoder((rgb - self.mean) / self.std)[::-1])

    def _find(self, levels: Sequence[Tensor]) -> Tensor:
        return self.finder.head(self.finder.merge(levels))


def _grade(pyramid: Pyramid, levels: Sequence[Tensor]) -> Grading:
    features = pyramid.merge(levels)
    return Grading(pyramid.head(features), features)


class PairOnPixels(nn.Module):
    """A pair network that takes bytes as a scene holds them: count x rows x columns x 3 or 6."""

    def __init__(self, network: PairNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.network(pixels.permute(0, 3, 1, 2).float() / 255))
