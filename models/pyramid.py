"""The parts that Aftermap's own networks are made of."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import timm
from torch import Tensor, nn
from torch.nn import functional

from ..core.errors import ModelError
from ..core.model_card import ModelCard


@contextmanager
def build_errors(card: ModelCard) -> Iterator[None]:
    """Turn a failure to build a card's network into a `ModelError` that names the remedy."""
    # timm reads "hf-hub:..." and "local-dir:..." as places to load from, which a model folder must not choose.
    if ":" in card.encoder:
        raise ModelError(f"'{card.encoder}' is not an encoder's name; use one such as resnet18.")
    try:
        yield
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


def make_encoder(name: str, pretrained: bool) -> Any:
    encoder: Any = timm.create_model(name, pretrained=pretrained, features_only=True)
    if encoder.feature_info.reduction() != [2, 4, 8, 16, 32]:
        raise ValueError("it needs features at strides 2 to 32")
    return encoder


def conv_bn_relu(given: int, made: int, dilation: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(given, made, 3, padding=dilation, dilation=dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(made), nn.ReLU())


class Pyramid(nn.Module):
    """A feature pyramid that narrows as it gets finer, so that no level costs much on a CPU.

    With an encoder that has no global pooling, a pixel's logit depends on its surroundings
    alone, and blocks with a halo join without seams.
    """

    def __init__(self, channels: Sequence[int], widths: Sequence[int], outputs: int) -> None:
        """Build the layers. `channels` and `widths` go from the coarsest level to the finest."""
        super().__init__()
        self.laterals = nn.ModuleList(nn.Conv2d(given, width, 1) for given, width in zip(channels, widths))
        self.mixers = nn.ModuleList(conv_bn_relu(width, finer) for width, finer in zip(widths, widths[1:]))
        self.head = nn.Conv2d(widths[-1], outputs, 1)

    def merge(self, levels: Sequence[Tensor]) -> Tensor:
        """Return the features that the head reads, at the finest level's stride."""
        merged = self.mixers[0](self.laterals[0](levels[0]))
        for features, lateral, mix in list(zip(levels, self.laterals, self.mixers))[1:]:
            merged = mix(lateral(features) + functional.interpolate(merged, scale_factor=2.0))
        return merged
