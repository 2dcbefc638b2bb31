"""The small bank of labelled crops that a trained model carries, as the source for adaptation."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from ....core.errors import ModelError
from ....core.model_card import CHIPS_FILE
from ...training.batch_rng import BatchRng
from ..sampler import CropSampler
from ..tiles import Tile, TileGroup

COUNT, SIZE = 64, 192


def save_chips(folder: Path, anchored: Sequence[Tile]) -> None:
    cpu = torch.device("cpu")
    crops = CropSampler([TileGroup(anchored)], cpu, 0, landslide_share=0.5).draw(BatchRng(0, 0, COUNT, cpu), SIZE)
    rgb = (crops.rgb * 255).round().byte().permute(0, 2, 3, 1)
    save_file({"rgb": rgb.contiguous().numpy(), "labels": crops.labels[:, 0].contiguous().numpy()}, folder / CHIPS_FILE)


def load_chips(folder: Path, anchor: float) -> list[Tile]:
    if not (folder / CHIPS_FILE).exists():
        return []
    try:
        bank = load_file(folder / CHIPS_FILE)
        if bank["rgb"].shape != (*bank["labels"].shape, 3) or bank["rgb"].dtype != np.uint8:
            raise ValueError("not pictures with labels")
    except (SafetensorError, KeyError, ValueError) as error:
        raise ModelError(f"{folder / CHIPS_FILE} is damaged; copy the model folder again.") from error
    return [Tile(rgb, labels, anchor) for rgb, labels in zip(bank["rgb"], bank["labels"])]
