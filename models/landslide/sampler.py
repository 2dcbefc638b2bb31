"""Random crops of landslide tiles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..training.batch_rng import BatchRng
from ..training.crops import CENTRES, CropCutter, draw_centres
from .tiles import Label, Tile, TileGroup


class Batch(NamedTuple):
    rgb: Tensor  # float, 0 to 1, count x 3 x size x size
    labels: Tensor  # uint8, count x 1 x size x size

    def where(self, mask: Tensor, other: Batch) -> Batch:
        """`other` inside the mask, this batch outside it."""
        return Batch(torch.where(mask, other.rgb, self.rgb), torch.where(mask, other.labels, self.labels))

    def rolled(self, images: int, pixels: int = 0) -> Batch:
        return Batch(*(part.roll((images, pixels, pixels), (0, 2, 3)) for part in self))


class CropSampler:
    def __init__(
        self, groups: Sequence[TileGroup], device: torch.device, seed: int, landslide_share: float = 0.35
    ) -> None:
        rng = np.random.default_rng(seed)
        tiles: list[Tile] = []
        centres = []
        for group in groups:
            count = CENTRES * group.share / sum(other.share for other in groups)
            scars = [tile.labels == Label.LANDSLIDE for tile in group.tiles]
            on_scars = draw_centres(scars, len(tiles), round(count * landslide_share), rng)
            labelled = [tile.labels < Label.UNMAPPED for tile in group.tiles]
            centres += [on_scars, draw_centres(labelled, len(tiles), round(count) - len(on_scars), rng)]
            tiles += group.tiles
        self._cutter = CropCutter(
            [tile.rgb for tile in tiles], [tile.labels for tile in tiles], np.concatenate(centres), device
        )

    def draw(
        self, rng: BatchRng, size: int, warp_share: float = 0.0, zoom: float = 1.0, mirror_share: float = 0.0
    ) -> Batch:
        rgb, labels, outside = self._cutter.cut(rng, size, warp_share, zoom, mirror_share)
        return Batch(rgb, labels.masked_fill(outside, Label.NODATA))
