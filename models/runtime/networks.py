"""The network of a model folder, whatever its task, ready to take a scene's bytes."""

from __future__ import annotations

from pathlib import Path

from torch import nn

from ...core.model_card import ModelCard
from ..damage.siamese.network import PairNetwork, PairOnPixels
from ..landslide.network import OnPixels, load_segmenter
from ..weights import load_weights


def load_on_pixels(folder: Path, card: ModelCard) -> nn.Module:
    if card.task == "damage":
        return PairOnPixels(load_weights(folder, PairNetwork(card))).eval()
    return OnPixels(load_segmenter(folder, card), card.tiling.fixed).eval()
