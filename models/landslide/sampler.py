"""Random crops of tiles, cut on the training device so that a GPU never waits for a loader."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..chance import Chance
from .tiles import LANDSLIDE, NODATA, UNMAPPED, Tile, TileGroup

CENTRES = 200_000


class Batch(NamedTuple):
    rgb: Tensor  # float, 0 to 1, count x 3 x size x size
    labels: Tensor  # uint8, count x 1 x size x size

    def where(self, mask: Tensor, other: Batch) -> Batch:
        """`other` inside the mask, this batch outside it."""
        return Batch(torch.where(mask, other.rgb, self.rgb), torch.where(mask, other.labels, self.labels))

    def rolled(self, images: int, pixels: int = 0) -> Batch:
        return Batch(*(part.roll((images, pixels, pixels), (0, 2, 3)) for part in self))


def _draw_centres(
    tiles: Sequence[Tile], wanted: Sequence[np.ndarray], count: int, rng: np.random.Generator
) -> np.ndarray:
    """Rows of (tile, row, column) on wanted pixels. The square root keeps small tiles and scars in play."""
    weights = np.sqrt([np.count_nonzero(mask) for mask in wanted])
    centres = [np.empty((0, 3), np.int64)]
    if weights.any():
        for index, draws in enumerate(rng.multinomial(count, weights / weights.sum())):
            places = np.unravel_index(rng.choice(np.flatnonzero(wanted[index]), draws), tiles[index].labels.shape)
            centres.append(np.column_stack([np.full(draws, index), *places]))
    return np.concatenate(centres)


class CropSampler:
    """Holds every tile in one flat tensor, four bytes a pixel."""

    def __init__(
        self, groups: Sequence[TileGroup], device: torch.device, seed: int, landslide_share: float = 0.35
    ) -> None:
        rng = np.random.default_rng(seed)
        tiles: list[Tile] = []
        centres = []
        for group in groups:
            count = CENTRES * group.share / sum(other.share for other in groups)
            scars = [tile.labels == LANDSLIDE for tile in group.tiles]
            on_scars = _draw_centres(group.tiles, scars, round(count * landslide_share), rng)
            labelled = [tile.labels < UNMAPPED for tile in group.tiles]
            anywhere = _draw_centres(group.tiles, labelled, round(count) - len(on_scars), rng)
            centres.append(np.concatenate([on_scars, anywhere]) + np.array([len(tiles), 0, 0]))
            tiles += group.tiles
        shapes = np.array([tile.labels.shape for tile in tiles])
        ends = shapes.prod(axis=1).cumsum()
        starts = ends - shapes.prod(axis=1)
        pixels = np.empty((ends[-1], 4), np.uint8)
        for tile, start, end in zip(tiles, starts, ends):
            pixels[start:end, :3] = tile.rgb.reshape(-1, 3)
            pixels[start:end, 3] = tile.labels.ravel()
        self._pixels = torch.from_numpy(pixels.view(np.int32).ravel()).to(device)
        self._layout = torch.from_numpy(np.column_stack([starts, shapes])).to(device)
        self._centres = torch.from_numpy(np.concatenate(centres)).to(device)

    def draw(
        self, chance: Chance, size: int, warp_share: float = 0.0, zoom: float = 1.0, mirror_share: float = 0.0
    ) -> Batch:
        """Crops, flipped and turned by quarters.

        `warp_share` of them turn by any angle and zoom by up to `zoom` either way. Past its tile's
        edge a crop is nodata, except in the `mirror_share` that see the tile reflected.
        """
        tile, row, column = self._centres[chance.indices(len(self._centres))].T
        start, height, width = (part.view(-1, 1, 1, 1) for part in self._layout[tile].T)
        warped = chance.happens(warp_share)
        quarters = chance.uniform(0, 4)
        angle = torch.where(warped, quarters, quarters.floor()) * (math.pi / 2)
        step = torch.where(warped, chance.factor(1 / zoom, zoom), 1.0)
        along = torch.arange(size, device=chance.device) - size // 2
        down = (along.view(1, 1, -1, 1) + chance.uniform(-0.35 * size, 0.35 * size).round()) * step
        across = (along.view(1, 1, 1, -1) + chance.uniform(-0.35 * size, 0.35 * size).round()) * step
        across = torch.where(chance.happens(0.5), across, -across)
        y = row.view(-1, 1, 1, 1) + down * angle.cos() + across * angle.sin()
        x = column.view(-1, 1, 1, 1) + across * angle.cos() - down * angle.sin()

        def reflect(position: Tensor, length: Tensor) -> Tensor:
            folded = position.long() % (2 * length)
            return torch.minimum(folded, 2 * length - 1 - folded)

        def fetch(rows: Tensor, columns: Tensor) -> Tensor:
            packed = self._pixels[start + reflect(rows, height) * width + reflect(columns, width)]
            return packed.view(torch.uint8).view(-1, size, size, 4).permute(0, 3, 1, 2)

        nearest = fetch(y.round(), x.round())
        rgb = nearest[:, :3].float()
        if warp_share:
            top, left = y.floor(), x.floor()
            upper, lower = (
                torch.lerp(fetch(line, left)[:, :3].float(), fetch(line, left + 1)[:, :3].float(), x - left)
                for line in (top, top + 1)
            )
            rgb = torch.lerp(upper, lower, y - top)
        outside = (y < -0.5) | (y > height - 0.5) | (x < -0.5) | (x > width - 0.5)
        outside &= ~chance.happens(mirror_share)
        return Batch(rgb.masked_fill(outside, 0) / 255, nearest[:, 3:].masked_fill(outside, NODATA))
