"""The networks: Aftermap's own light one, and any of segmentation-models-pytorch's."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...core.model_card import LIGHT_FPN, LIGHT_UNET, ModelCard
from ..pyramid import Pyramid, build_errors, make_encoder
from ..weights import load_weights, save_weights

# Half of smp's widths.
LIGHT_DECODER = (128, 64, 32, 16, 8)


class LightFPN(Pyramid):
    def __init__(self, encoder: str, pretrained: bool) -> None:
        backbone = make_encoder(encoder, pretrained)
        super().__init__(backbone.feature_info.channels()[::-1], (128, 96, 48, 24, 16, 16), 1)
        self.encoder = backbone

    def forward(self, image: Tensor) -> Tensor:
        """Return landslide logits at half the input's resolution."""
        return self.head(self.merge(self.encoder(image)[::-1]))


class Segmenter(nn.Module):
    """RGB from 0 to 1 in, one logit a pixel out."""

    mean: Tensor
    std: Tensor

    def __init__(self, card: ModelCard, pretrained: bool = False) -> None:
        super().__init__()
        self.body = _build(card, pretrained)
        self.logit_offset = card.logit_offset
        self.half_size_view = card.half_size_view
        self.register_buffer("mean", torch.tensor(card.mean).view(1, 3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(card.std).view(1, 3, 1, 1), persistent=False)

    def forward(self, rgb: Tensor) -> Tensor:
        return self._full_size(self.one_view(rgb))

    def predict(self, rgb: Tensor) -> Tensor:
        """Return the logits that a map is made from. The mean of two scales is better, for a quarter more work."""
        if not self.half_size_view:
            return self(rgb)
        return self._full_size((self.one_view(rgb) + _doubled(self.one_view(functional.avg_pool2d(rgb, 2)))) / 2)

    def one_view(self, rgb: Tensor) -> Tensor:
        """Return the logits of a single scale, at the resolution that the network gives them."""
        return self.body((rgb - self.mean) / self.std) - self.logit_offset

    def _full_size(self, logits: Tensor) -> Tensor:
        return _doubled(logits) if isinstance(self.body, LightFPN) else logits


def _doubled(logits: Tensor) -> Tensor:
    return functional.interpolate(logits, scale_factor=2.0, mode="bilinear")


class OnPixels(nn.Module):
    """A segmenter that takes bytes as a scene holds them: count x rows x columns x 3.

    Unless the size of its windows is fixed, it gives one view, which the runner combines with others.
    """

    def __init__(self, segmenter: Segmenter, fixed: bool = False) -> None:
        super().__init__()
        self.segmenter, self.fixed = segmenter, fixed

    def forward(self, pixels: Tensor) -> tuple[Tensor]:
        view = self.segmenter.predict if self.fixed else self.segmenter.one_view
        return (view(pixels.permute(0, 3, 1, 2).float() / 255)[:, 0],)


def _build(card: ModelCard, pretrained: bool) -> nn.Module:
    with build_errors(card):
        if card.architecture == LIGHT_FPN:
            return LightFPN(card.encoder, pretrained)
        import segmentation_models_pytorch as smp  # Takes seconds, and the bundled model does without it.

        # timm's encoders name their weights themselves.
        weights = (card.encoder.startswith("tu-") or "imagenet") if pretrained else None
        if card.architecture == LIGHT_UNET:
            return smp.Unet(card.encoder, encoder_weights=weights, decoder_channels=LIGHT_DECODER)
        return smp.create_model(card.architecture, card.encoder, weights)


def load_segmenter(folder: Path, card: ModelCard) -> Segmenter:
    return load_weights(folder, Segmenter(card))


def save_segmenter(folder: Path, card: ModelCard, segmenter: Segmenter) -> None:
    save_weights(folder, segmenter)
    replace(card, logit_offset=segmenter.logit_offset).write(folder)
