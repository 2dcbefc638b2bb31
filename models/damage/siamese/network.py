"""The pair network: one encoder for both dates, a head that finds buildings, and a head that compares."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ....core.model_card import PAIR_FPN, ModelCard
from ...pyramid import Pyramid, build_errors, conv_bn_relu, make_encoder


class PairLogits(NamedTuple):
    roofs: Tensor  # building, and building less its rim, at a stride of 2
    damage: Tensor  # damaged or worse, and destroyed, at a stride of 4
    features: Tensor  # what the damage logits are a linear function of
    changes: Tensor  # at a stride of 16: how much the surroundings differ, and then how the place itself does


class PairNetwork(nn.Module):
    """Six bands from 0 to 1 in: RGB before, then RGB after."""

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
        self.register_buffer("mean", torch.tensor(card.mean).view(1, 3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(card.std).view(1, 3, 1, 1), persistent=False)

    def forward(self, pair: Tensor) -> PairLogits:
        dates = [(rgb - self.mean) / self.std for rgb in (pair[:, :3], pair[:, 3:])]
        if self.training:  # One batch, or batch norm would level the two dates apart.
            both = self.encoder(torch.cat(dates).contiguous(memory_format=torch.channels_last))[::-1]
            before = [level.chunk(2)[0] for level in both]
            reduced = [reduce(level).chunk(2) for reduce, level in zip(self.reducers, both)]
        else:  # One date at a time takes half the memory.
            before, after = (self.encoder(date)[::-1] for date in dates)
            reduced = [(reduce(old), reduce(new)) for reduce, old, new in zip(self.reducers, before, after)]
        levels = [torch.cat([old, new, (old - new).abs()], 1) for old, new in reduced]
        features = self.comparer.merge([self.surroundings(levels[0]), *levels[1:]])
        roofs = self.finder.head(self.finder.merge(before))
        wider = functional.interpolate((reduced[0][0] - reduced[0][1]).abs().mean(1, keepdim=True), scale_factor=2.0)
        changes = torch.cat([wider, reduced[1][1] - reduced[1][0]], 1)
        return PairLogits(roofs, self.comparer.head(features), features, changes)


class PairOnPixels(nn.Module):
    """A pair network that takes bytes as a scene holds them: count x rows x columns x 6."""

    def __init__(self, network: PairNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.network(pixels.permute(0, 3, 1, 2).float() / 255))
