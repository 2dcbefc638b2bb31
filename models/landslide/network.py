"""The networks: Aftermap's own light one, and any of segmentation-models-pytorch's."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..card import LIGHT_FPN, NO_LEVELS, ModelCard
from ..pyramid import Pyramid, building, make_encoder
from ..weights import load_weights, save_weights


class LightFPN(Pyramid):
    def __init__(self, encoder: str, pretrained: bool) -> None:
        backbone = make_encoder(encoder, pretrained)
        super().__init__(backbone.feature_info.channels()[::-1], (128, 96, 48, 24, 16, 16), 1)
        self.encoder = backbone

    def forward(self, image: Tensor) -> Tensor:
        """At half size."""
        return self.head(self.merge(self.encoder(image)[::-1]))


class Segmenter(nn.Module):
    """RGB from 0 to 1 in, one logit a pixel out."""

    mean: Tensor
    std: Tensor
    halving: Tensor

    def __init__(self, card: ModelCard, pretrained: bool = False) -> None:
        super().__init__()
        self.body = _build(card, pretrained)
        self.levels, self.boundary = card.levels, card.boundary
        self.half_size_view = card.half_size_view
        self.register_buffer("mean", torch.tensor(card.mean).view(1, 3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(card.std).view(1, 3, 1, 1), persistent=False)
        self.register_buffer("halving", torch.eye(3).view(3, 3, 1, 1).repeat(1, 1, 2, 2) / 4, persistent=False)

    def forward(self, rgb: Tensor) -> Tensor:
        return self._full_size(self._logits(rgb))

    def predict(self, rgb: Tensor) -> Tensor:
        """The logits that a map is made from."""
        return self._full_size(self.predict_at_own_size(rgb))

    def predict_at_own_size(self, rgb: Tensor) -> Tensor:
        """Two scales make different mistakes, and a quarter more work buys both."""
        if not self.half_size_view:
            return self._logits(rgb)
        # An average, but as a convolution, which OpenVINO runs far faster on three channels.
        halved = functional.conv2d(rgb, self.halving, stride=2)
        return (self._logits(rgb) + _doubled(self._logits(halved))) / 2

    def _logits(self, rgb: Tensor) -> Tensor:
        if self.levels != NO_LEVELS:
            gain, shift = torch.tensor(self.levels, device=rgb.device).view(2, 3, 1, 1)
            rgb = (rgb * gain - shift).clamp(0, 1)
        return self.body((rgb - self.mean) / self.std) - self.boundary

    def _full_size(self, logits: Tensor) -> Tensor:
        return _doubled(logits) if isinstance(self.body, LightFPN) else logits


def _doubled(logits: Tensor) -> Tensor:
    return functional.interpolate(logits, scale_factor=2.0, mode="bilinear")


class OnPixels(nn.Module):
    """A segmenter that takes bytes as a scene holds them: count x rows x columns x 3. Logits may be half-size."""

    def __init__(self, segmenter: Segmenter) -> None:
        super().__init__()
        self.segmenter = segmenter

    def forward(self, pixels: Tensor) -> tuple[Tensor]:
        return (self.segmenter.predict_at_own_size(pixels.permute(0, 3, 1, 2).float() / 255)[:, 0],)


def _build(card: ModelCard, pretrained: bool) -> nn.Module:
    with building(card):
        if card.architecture == LIGHT_FPN:
            return LightFPN(card.encoder, pretrained)
        import segmentation_models_pytorch as smp  # Takes seconds, and the bundled model does without it.

        return smp.create_model(card.architecture, card.encoder, "imagenet" if pretrained else None)


def load_segmenter(folder: Path, card: ModelCard) -> Segmenter:
    return load_weights(folder, Segmenter(card))


def save_segmenter(folder: Path, card: ModelCard, segmenter: Segmenter) -> None:
    save_weights(folder, segmenter)
    replace(card, levels=segmenter.levels, boundary=segmenter.boundary).write(folder)
