"""Random crops of landslide tiles: around chosen pixels, or tile by tile as SCALAR's loader cuts them."""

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
        """Return `other` inside the mask, and this batch outside it."""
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


class EpochSampler:
    """One crop of each tile an epoch, flipped and turned by quarters. A small tile's reflection has no labels.

    With an `anchor`, tiles are resized as they are drawn, so that an enlarged set need not fit in memory.
    """

    def __init__(self, tiles: Sequence[Tile], seed: int, anchor: float | None = None) -> None:
        self._tiles, self._seed, self._anchor = tiles, seed, anchor

    def draw(self, rng: BatchRng, size: int) -> Batch:
        crops = [self._crop(rng.step * rng.count + index, size) for index in range(rng.count)]
        rgb, labels = (torch.from_numpy(np.stack(part)).to(rng.device) for part in zip(*crops))
        return Batch(rgb.permute(0, 3, 1, 2) / 255, labels[:, None])

    def _crop(self, number: int, size: int) -> list[np.ndarray]:
        epoch, place = divmod(number, len(self._tiles))
        tile = self._tiles[np.random.default_rng([self._seed, 0, epoch]).permutation(len(self._tiles))[place]]
        tile = tile.at_anchor(self._anchor, "paper") if self._anchor else tile
        rng = np.random.default_rng([self._seed, 1, number])
        top, left, turns, flip = rng.integers([*(max(0, side - size) + 1 for side in tile.labels.shape), 4, 2])
        rgb, labels = (part[top : top + size, left : left + size] for part in (tile.rgb, tile.labels))
        padding = [(0, size - side) for side in labels.shape]
        padded = np.pad(rgb, [*padding, (0, 0)], "reflect"), np.pad(labels, padding, constant_values=Label.UNMAPPED)
        return [np.rot90(part[::-1] if flip else part, turns) for part in padded]


def weak_view(batch: Batch, rng: BatchRng) -> Batch:
    """Return the crops with a mild change of brightness. The samplers have already flipped and turned them."""
    rgb = (batch.rgb * rng.factor(0.9, 1.1)).clamp(max=1)
    return Batch(rgb.contiguous(memory_format=torch.channels_last), batch.labels)
