"""A network's logits, loss and IoU, while it is in torch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from ...core.model_card import STRIDE
from ...core.progress import Progress
from ..training.losses import mask_loss
from ..training.optimiser import mixed_precision
from .network import Segmenter
from .tiles import Label, Tile


def segmentation_loss(logits: torch.Tensor, labels: torch.Tensor, miss_cost: float = 1.0) -> torch.Tensor:
    return mask_loss(logits, labels == Label.LANDSLIDE, labels < Label.UNMAPPED, miss_cost)


def tile_logits(network: Segmenter, rgb: np.ndarray) -> np.ndarray:
    rows, columns = rgb.shape[:2]
    padded = np.pad(rgb, ((0, -rows % STRIDE), (0, -columns % STRIDE), (0, 0)))
    device = network.mean.device
    with torch.no_grad(), mixed_precision(device):
        logits = network.predict(torch.from_numpy(padded)[None].to(device).permute(0, 3, 1, 2) / 255)
    return logits[0, 0, :rows, :columns].float().cpu().numpy()


def valid_logits(network: Segmenter, tiles: Sequence[Tile], progress: Progress) -> Iterator[np.ndarray]:
    """Yield each tile's logits where it has data."""
    for tile in tiles:
        progress.check()
        yield tile_logits(network, tile.rgb)[tile.labels != Label.NODATA]


def pooled_iou(network: Segmenter, tiles: Sequence[Tile]) -> float:
    both = either = 0.0
    for tile in tiles:
        flagged = (tile_logits(network, tile.rgb) > 0) & (tile.labels < Label.UNMAPPED)
        both += (flagged & (tile.labels == Label.LANDSLIDE)).sum()
        either += (flagged | (tile.labels == Label.LANDSLIDE)).sum()
    return float(both / max(either, 1))
