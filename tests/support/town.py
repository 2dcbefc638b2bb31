"""Generated imagery for the demo and the tests: a town before and after a storm. No real place.

As a script, it writes pre.tif and post.tif into a folder.
"""

from __future__ import annotations

import itertools
import sys
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from .scenery import noise
from .synthetic import placed, write_raster

_PLOT, _STREET_EVERY = 52, 3
_ROOFS = np.array([(150, 146, 140), (120, 108, 98), (168, 112, 90), (186, 184, 178), (104, 106, 110)], np.float32)


class Town(NamedTuple):
    before: np.ndarray
    after: np.ndarray
    corners: np.ndarray  # houses x 4 x (column, row)
    ruined: np.ndarray


def _fill(shape: tuple[int, ...], corners: np.ndarray) -> np.ndarray:
    """Coverage from 0 to 1, with a channel axis."""
    canvas = np.zeros(shape[:2], np.uint8)
    for each in corners:
        cv2.fillConvexPoly(canvas, ((each - 0.5) * 16).round().astype(np.int32), 255, cv2.LINE_AA, 4)
    return canvas[..., None] / np.float32(255)


def _lay(picture: np.ndarray, colour: np.ndarray, cover: np.ndarray) -> np.ndarray:
    return picture + (colour - picture) * cover


def _houses(rng: np.random.Generator, size: int) -> np.ndarray:
    houses = []
    for row, column in itertools.product(range(size // _PLOT), repeat=2):
        if row % _STREET_EVERY and column % 7 and rng.random() < 0.9:
            middle = (np.array([column, row]) + 0.5) * _PLOT + rng.uniform(-3, 3, 2)
            houses.append(cv2.boxPoints((middle.tolist(), rng.uniform((26, 18), (36, 26)).tolist(), rng.normal(0, 4))))
    return np.array(houses, float)


def town_pair(size: int = 768, seed: int = 0) -> Town:
    """Looks like 0.5 m imagery. A storm's track runs across it from the top left."""
    rng = np.random.default_rng(seed)
    corners = _houses(rng, size)
    rows, columns = np.indices((size, size))
    streets = (np.abs(rows / _PLOT % _STREET_EVERY - 0.5) < 0.11) | (np.abs(columns / _PLOT % 7 - 0.5) < 0.11)
    ground = np.array([84, 98, 66], np.float32) * (1 + 0.05 * noise(rng, size, 3, 12, 70))[..., None]
    ground = _lay(
        ground,
        np.array([112, 110, 102], np.float32) * (1 + 0.05 * noise(rng, size, 3, 20))[..., None],
        cv2.blur(streets.astype(np.float32), (4, 4))[..., None],
    )
    trees = (noise(rng, size, 14, 30) > 0.8) & ~streets
    ground = _lay(
        ground, np.array([44, 62, 42], np.float32) * (1 + 0.2 * noise(rng, size, 4))[..., None], trees[..., None]
    )

    def with_houses(picture: np.ndarray, standing: np.ndarray) -> np.ndarray:
        picture = picture * (1 - 0.6 * _fill(picture.shape, corners[standing] - 3))
        for kind, colour in enumerate(_ROOFS):
            roofs = corners[standing & (np.arange(len(corners)) * 7 % len(_ROOFS) == kind)]
            slopes = (roofs + roofs[:, [0, 1, 1, 0]]) / 2
            picture = _lay(picture, colour, _fill(picture.shape, roofs)) * (1 - 0.16 * _fill(picture.shape, slopes))
        return picture

    middles = corners.mean(axis=1)
    ruined = np.abs(middles[:, 0] - middles[:, 1]) < size * rng.normal(0.17, 0.03, len(corners))
    heaps = cv2.GaussianBlur(_fill(ground.shape, corners[ruined]), (0, 0), 5) * (1.7 + 0.6 * noise(rng, size, 3, 7))
    rubble = np.array([138, 126, 112], np.float32) * (1 + 0.3 * noise(rng, size, 2, 4))[..., None]
    wrecked = _lay(ground * np.array([1.06, 0.98, 0.96], np.float32), rubble, (2 * heaps - 0.6).clip(0, 1)[..., None])
    before, after = (
        (cv2.GaussianBlur(picture, (0, 0), 0.9) + rng.normal(0, 1.5, picture.shape)).clip(8, 245).astype(np.uint8)
        for picture in (with_houses(ground, np.ones(len(corners), bool)), with_houses(wrecked, ~ruined))
    )
    return Town(before, after, corners, ruined)


if __name__ == "__main__":
    for name, rgb in zip(("pre.tif", "post.tif"), town_pair(256)):
        write_raster(Path(sys.argv[1], name), rgb, placed(0.5))
