"""The networks: Aftermap's own light one, and any of segmentation-models-pytorch's."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import timm
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

from ..card import LIGHT_FPN, NO_LEVELS, WEIGHTS_FILE, ModelCard
from ..errors import ModelError


class LightFPN(nn.Module):
    """A feature pyramid that narrows as it gets finer, so that no level costs much on a CPU.

    With an encoder that has no global pooling, a pixel's logit depends on its surroundings
    alone, and blocks with a halo join without seams.
    """

    WIDTHS = (128, 96, 48, 24, 16, 16)

    def __init__(self, encoder: str, pretrained: bool) -> None:
        super().__init__()
        backbone: Any = timm.create_model(encoder, pretrained=pretrained, features_only=True)
        self.encoder = backbone
        channels = backbone.feature_info.channels()[::-1]
        if backbone.feature_info.reduction() != [2, 4, 8, 16, 32]:
            raise ValueError(f"{LIGHT_FPN} needs features at strides 2 to 32")
        self.laterals = nn.ModuleList(nn.Conv2d(given, width, 1) for given, width in zip(channels, self.WIDTHS))
        self.mixers = nn.ModuleList(
            nn.Sequential(nn.Conv2d(width, finer, 3, padding=1, bias=False), nn.BatchNorm2d(finer), nn.ReLU())
            for width, finer in zip(self.WIDTHS, self.WIDTHS[1:])
        )
        self.head = nn.Conv2d(self.WIDTHS[-1], 1, 1)

    def forward(self, image: Tensor) -> Tensor:
        merged = None
        for features, lateral, mixer in zip(self.encoder(image)[::-1], self.laterals, self.mixers):
            level = lateral(features)
            merged = mixer(level if merged is None else level + functional.interpolate(merged, scale_factor=2.0))
        return functional.interpolate(self.head(merged), scale_factor=2.0, mode="bilinear")


class Segmenter(nn.Module):
    """RGB from 0 to 1 in, one logit a pixel out."""

    mean: Tensor
    std: Tensor

    def __init__(self, card: ModelCard, pretrained: bool = False) -> None:
        super().__init__()
        self.body = _build(card, pretrained)
        self.levels, self.boundary = card.levels, card.boundary
        self.half_size_view = card.half_size_view
        self.register_buffer("mean", torch.tensor(card.mean).view(1, 3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(card.std).view(1, 3, 1, 1), persistent=False)

    def forward(self, rgb: Tensor) -> Tensor:
        if self.levels != NO_LEVELS:
            gain, shift = torch.tensor(self.levels, device=rgb.device).view(2, 3, 1, 1)
            rgb = (rgb * gain - shift).clamp(0, 1)
        return self.body((rgb - self.mean) / self.std) - self.boundary

    def predict(self, rgb: Tensor) -> Tensor:
        """The logits that a map is made from. Two scales make different mistakes, and a quarter more work buys both."""
        if not self.half_size_view:
            return self(rgb)
        coarse = functional.interpolate(self(functional.avg_pool2d(rgb, 2)), scale_factor=2.0, mode="bilinear")
        return (self(rgb) + coarse) / 2


class OnPixels(nn.Module):
    """A segmenter that takes bytes as a scene holds them: count x rows x columns x 3."""

    def __init__(self, segmenter: Segmenter) -> None:
        super().__init__()
        self.segmenter = segmenter

    def forward(self, pixels: Tensor) -> Tensor:
        return self.segmenter.predict(pixels.permute(0, 3, 1, 2).float() / 255)


def _build(card: ModelCard, pretrained: bool) -> nn.Module:
    # timm reads "hf-hub:..." and "local-dir:..." as places to load from, which a model folder must not choose.
    if ":" in card.encoder:
        raise ModelError(f"'{card.encoder}' is not an encoder's name; use one such as resnet18.")
    try:
        if card.architecture == LIGHT_FPN:
            return LightFPN(card.encoder, pretrained)
        import segmentation_models_pytorch as smp  # Takes seconds, and the bundled model does without it.

        return smp.create_model(card.architecture, card.encoder, "imagenet" if pretrained else None)
    except (KeyError, ValueError, RuntimeError) as error:
        reason = str(error).split(". ")[0].strip("\"'")
        raise ModelError(
            f"{card.architecture} with encoder {card.encoder} cannot be built ({reason}); check both names."
        ) from error
    except OSError as error:
        raise ModelError(
            f"The ImageNet weights of {card.encoder} could not be downloaded; "
            "connect to the internet once, or start from an existing model."
        ) from error


def load_segmenter(folder: Path, card: ModelCard) -> Segmenter:
    segmenter = Segmenter(card)
    try:
        weights = load_file(folder / WEIGHTS_FILE)
        segmenter.load_state_dict(weights)
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise ValueError("weights are not finite")
    except (SafetensorError, RuntimeError, ValueError) as error:
        raise ModelError(
            f"{folder / WEIGHTS_FILE} is damaged or belongs to another network; copy the model folder again."
        ) from error
    return segmenter.eval()


def save_segmenter(folder: Path, card: ModelCard, segmenter: Segmenter) -> None:
    """Kernels go in half precision. Norm statistics span too wide a range for that, and are small."""
    weights = {name: (tensor.half() if tensor.ndim > 1 else tensor) for name, tensor in segmenter.state_dict().items()}
    folder.mkdir(parents=True, exist_ok=True)
    save_file({name: tensor.cpu().contiguous() for name, tensor in weights.items()}, folder / WEIGHTS_FILE)
    replace(card, levels=segmenter.levels, boundary=segmenter.boundary).write(folder)
