"""Random crops of labelled tiles, cut on the training device so that a GPU never waits for a loader."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .batch_rng import BatchRng

CENTRES = 200_000


class Crops(NamedTuple):
    """Each is count x channels x size x size."""

    colours: Tensor  # 0 to 1, black outside the tile
    labels: Tensor  # bytes
    outside: Tensor


def draw_centres(wanted: Sequence[np.ndarray], first: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw rows of (tile, row, column) on wanted pixels. Square-root weights favour small tiles and objects."""
    weights = np.sqrt([np.count_nonzero(mask) for mask in wanted])
    centres = [np.empty((0, 3), np.int64)]
    if weights.any():
        for index, draws in enumerate(rng.multinomial(count, weights / weights.sum())):
            places = np.unravel_index(rng.choice(np.flatnonzero(wanted[index]), draws), wanted[index].shape)
            centres.append(np.column_stack([np.full(draws, first + index), *places]))
    return np.concatenate(centres)


class CropCutter:
    """Holds every tile in one flat tensor. A pixel's colour and label bytes, four or eight in all, are one integer."""

    def __init__(
        self, colours: Sequence[np.ndarray], labels: Sequence[np.ndarray], centres: np.ndarray, device: torch.device
    ) -> None:
        shapes = np.array([each.shape for each in labels])
        ends = shapes.prod(axis=1).cumsum()
        starts = ends - shapes.prod(axis=1)
        self._colours = colours[0].shape[2]
        pixels = np.empty((ends[-1], self._colours + labels[0].itemsize), np.uint8)
        for colour, label, start, end in zip(colours, labels, starts, ends):
            pixels[start:end, : self._colours] = colour.reshape(end - start, -1)
            pixels[start:end, self._colours :] = label.ravel().view(np.uint8).reshape(end - start, -1)
        self._pixels = torch.from_numpy(pixels.view(f"i{pixels.shape[1]}").ravel()).to(device)
        self._layout = torch.from_numpy(np.column_stack([starts, shapes])).to(device)
        self._centres = torch.from_numpy(centres).to(device)

    def cut(self, rng: BatchRng, size: int, warp_share: float, zoom: float, mirror_share: float) -> Crops:
        """Cut random crops, flipped and turned by quarters.

        `warp_share` of them turn by any angle and zoom by up to `zoom` either way. Past its tile's
        edge a crop is outside, except in the `mirror_share` that see the tile reflected.
        """
        tile, row, column = self._centres[rng.indices(len(self._centres))].T
        start, height, width = (part.view(-1, 1, 1, 1) for part in self._layout[tile].T)
        warped = rng.happens(warp_share)
        quarters = rng.uniform(0, 4)
        angle = torch.where(warped, quarters, quarters.floor()) * (math.pi / 2)
        step = torch.where(warped, rng.factor(1 / zoom, zoom), 1.0)
        along = torch.arange(size, device=rng.device) - size // 2
        down = (along.view(1, 1, -1, 1) + rng.uniform(-0.35 * size, 0.35 * size).round()) * step
        across = (along.view(1, 1, 1, -1) + rng.uniform(-0.35 * size, 0.35 * size).round()) * step
        across = torch.where(rng.happens(0.5), across, -across)
        y = row.view(-1, 1, 1, 1) + down * angle.cos() + across * angle.sin()
        x = column.view(-1, 1, 1, 1) + across * angle.cos() - down * angle.sin()

        def reflect(position: Tensor, length: Tensor) -> Tensor:
            folded = position.long() % (2 * length)
            return torch.minimum(folded, 2 * length - 1 - folded)

        def fetch(rows: Tensor, columns: Tensor) -> Tensor:
            packed = self._pixels[start + reflect(rows, height) * width + reflect(columns, width)]
            return packed.view(torch.uint8).view(rng.count, size, size, -1).permute(0, 3, 1, 2)

        nearest = fetch(y.round(), x.round())
        rgb = nearest[:, : self._colours].float()
        if warp_share:
            top, left = y.floor(), x.floor()
            upper, lower = (
                torch.lerp(
                    fetch(line, left)[:, : self._colours].float(),
                    fetch(line, left + 1)[:, : self._colours].float(),
                    x - left,
                )
                for line in (top, top + 1)
            )
            rgb = torch.lerp(upper, lower, y - top)
        outside = (y < -0.5) | (y > height - 0.5) | (x < -0.5) | (x > width - 0.5)
        outside &= ~rng.happens(mirror_share)
        return Crops(rgb.masked_fill(outside, 0) / 255, nearest[:, self._colours :], outside)
