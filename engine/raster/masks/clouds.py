"""Thick cloud, told from ground by colour alone.

Cloud is bright, grey and smooth, and so is a white roof or a burnt-out scar. But those end at a sharp edge,
and cloud fades out.
"""

from __future__ import annotations

import functools
import itertools
import threading
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from ....core.progress import Progress
from ..grid import Box, Grid

# Cloud is sought in cells of this many metres, or in the raster's pixels if those are larger.
CELL = 2.0
# Lengths are in cells, and levels are those of the darkest of the three bands.
_TILE, _MARGIN = 256, 96
_BRIGHT, _PALE = 175, 120
_MOST_TINT = 0.2
_SMOOTH, _VEILED = 5, 10
_NARROWEST = 15
_FRINGE = 20
_PUFF_LEVEL, _NARROWEST_PUFF = 190, 9

Picture = tuple[np.ndarray, np.ndarray]


def _disc(diameter: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (diameter, diameter))


def _grown(mask: np.ndarray, reach: int) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), _disc(2 * reach + 1)).view(bool)


def _levels(rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The darkest band, and where the others are close to it."""
    red, green, blue = cv2.split(rgb)
    darkest, brightest = np.minimum(np.minimum(red, green), blue), np.maximum(np.maximum(red, green), blue)
    return darkest, brightest - darkest <= _MOST_TINT * brightest


class _Patch(NamedTuple):
    """Something bright, grey and smooth. The last four are taken along its outline."""

    radius: float  # of the largest circle that fits in it
    squareness: float  # its share of the smallest rectangle around it, or 0 if the picture cuts it square
    level: float
    warmth: float  # red less blue
    step: float  # the largest change nearby from one cell to the next
    leap: float  # and to the next but one, since a sharp edge can cut a cell in half
    near_fall: float  # to the darkest cell within 4
    far_fall: float  # to the darkest ground within 12

    @property
    def is_cloud(self) -> bool:
        if self.warmth > 20:
            return False
        # Wider than any roof, or wide and with no edge at all. Fog that the ground shows through is darker.
        if self.level >= 200 and (self.radius >= 75 or (self.radius >= 30 and self.step <= 12)):
            return True
        # Soil is warmer than cloud. In a blurred image, a roof or a small patch may only look soft.
        steepest = min(0.25 if self.squareness > 0.9 else 0.55, self.radius * (0.033 if self.warmth <= 3 else 0.02))
        fades = self.step < steepest * self.near_fall and self.leap < 0.8 * self.near_fall
        return fades and self.level >= 185 and self.far_fall >= 40


def _largest_change(level: np.ndarray, known: np.ndarray, apart: int) -> np.ndarray:
    padded = np.pad(level, (0, apart), "edge")
    down, across = cv2.absdiff(level, padded[apart:, :-apart]), cv2.absdiff(level, padded[:-apart, apart:])
    return cv2.dilate(np.maximum(down, across) * known, _disc(9))


def _rectangle_around(rim: np.ndarray) -> float:
    width, height = cv2.minAreaRect(cv2.findNonZero(rim.view(np.uint8)))[1]
    return (width + 1) * (height + 1)


def _cloud_cores(cores: np.ndarray, rgb: np.ndarray, level: np.ndarray, known: np.ndarray) -> np.ndarray:
    count, patches, boxes, _ = cv2.connectedComponentsWithStats(cores.view(np.uint8))
    radius = cv2.distanceTransform(np.pad(cores, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    step, leap = (_largest_change(level, known, apart) for apart in (1, 2))
    near = cv2.erode(np.where(known, level, 255), _disc(9))
    far = cv2.erode(np.where(known, cv2.blur(level, (5, 5)), 255), _disc(25))
    outline = cores & _grown(~cores & known, 1)
    border = _grown(np.pad(~known, 1, constant_values=True), 1)[1:-1, 1:-1]
    is_cloud = np.zeros(count, bool)
    for patch, (left, top, width, height, _) in enumerate(boxes[1:], 1):
        box = np.s_[top : top + height, left : left + width]
        inside = patches[box] == patch
        rim = inside & outline[box]
        mean, (red, _, blue) = level[box][inside].mean(), rgb[box][inside].mean(axis=0)
        edge = [np.median(each[box][rim]) for each in (step, leap, near, far)] if rim.any() else [0, 0, mean, mean]
        shape = radius[box][inside].max(), 0 if (inside & border[box]).any() else inside.sum() / _rectangle_around(rim)
        is_cloud[patch] = _Patch(*shape, mean, red - blue, edge[0], edge[1], mean - edge[2], mean - edge[3]).is_cloud
    return is_cloud[np.asarray(patches, int)]


def find_cloud(rgb: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """In a picture of cells."""
    level, grey = _levels(rgb)
    known = ~_grown(~valid, 2)
    # A slope of any steepness has no detail. An edge or a texture has.
    detail = np.where(known, cv2.absdiff(level, cv2.blur(level, (3, 3))), 0)
    likely = valid & grey & (level >= _BRIGHT) & (detail <= _SMOOTH)
    cores = cv2.morphologyEx(likely.view(np.uint8), cv2.MORPH_OPEN, _disc(_NARROWEST), borderValue=0).view(bool)
    cloud = _cloud_cores(cores, rgb, level, known) if cores.any() else cores
    if not cloud.any():
        return cloud
    veiled = valid & (level >= _PALE) & (detail <= _VEILED)
    for _ in range(_FRINGE):
        cloud |= _grown(cloud, 1) & veiled
    return _grown(cloud, 2)


def find_new_white(before: np.ndarray, after: np.ndarray, gsd: float) -> np.ndarray | None:
    """Puffs too small or too crisp for `find_cloud`, which would pass for destruction. None if there are none.

    With two dates, a white roof is told from them by having been pale before.
    """
    in_cells = functools.partial(cv2.resize, dsize=None, fx=gsd / CELL, fy=gsd / CELL, interpolation=cv2.INTER_AREA)
    level, grey = _levels(in_cells(after))
    white = (grey & (level >= _PUFF_LEVEL)).view(np.uint8)
    cores = cv2.morphologyEx(white, cv2.MORPH_OPEN, _disc(_NARROWEST_PUFF), borderValue=0)
    if not cores.any():
        return None
    count, patches = cv2.connectedComponents(cores)
    sizes = np.maximum(np.bincount(patches.ravel(), minlength=count), 1)
    mean = np.bincount(patches.ravel(), _levels(in_cells(before))[0].ravel(), count) / sizes
    is_puff = (mean < _PALE) & (np.arange(count) > 0)
    puffs = _grown(is_puff[np.asarray(patches, int)], 2)
    return cv2.resize(puffs.view(np.uint8), after.shape[1::-1]).view(bool) if puffs.any() else None


class CloudMask:
    """Worked out in tiles that are fixed to the raster, so that a pixel's answer does not depend on who asks."""

    def __init__(self, cells: Grid, read: Callable[[Grid, Box, Progress], Picture]) -> None:
        self._cells, self._read = cells, read
        self._progress = threading.local()
        self._picture = functools.lru_cache(maxsize=128)(self._read_tile)
        self._mask = functools.lru_cache(maxsize=256)(self._search_tile)

    def over(self, grid: Grid, box: Box, progress: Progress) -> np.ndarray | None:
        """For a box inside any grid of the scene. None if it is clear."""
        self._progress.current = progress
        columns = ((np.arange(box.left, box.right) + 0.5) * self._cells.width / grid.width).astype(int)
        rows = ((np.arange(box.top, box.bottom) + 0.5) * self._cells.height / grid.height).astype(int)
        wanted = Box(int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1)
        cloud = np.zeros(wanted.shape, bool)
        for tile in self._tiles(wanted):
            if (mask := self._mask(tile)) is not None:
                common = tile.clipped(wanted)
                cloud[common.within(wanted)] = mask[common.within(tile)]
        return cloud[rows - wanted.top][:, columns - wanted.left] if cloud.any() else None

    def _tiles(self, box: Box) -> list[Box]:
        tops = range(box.top - box.top % _TILE, box.bottom, _TILE)
        lefts = range(box.left - box.left % _TILE, box.right, _TILE)
        return [Box(x, y, x + _TILE, y + _TILE).clipped(self._cells.box) for y, x in itertools.product(tops, lefts)]

    def _read_tile(self, tile: Box) -> Picture:
        return self._read(self._cells, tile, self._progress.current)

    def _search_tile(self, tile: Box) -> np.ndarray | None:
        level, grey = _levels(self._picture(tile)[0])
        if not cv2.erode((grey & (level >= _BRIGHT)).view(np.uint8), _disc(_NARROWEST)).any():
            return None  # Without reading its neighbours.
        window = tile.grown(_MARGIN).clipped(self._cells.box)
        rgb, valid = np.zeros((*window.shape, 3), np.uint8), np.zeros(window.shape, bool)
        for near in self._tiles(window):
            common = near.clipped(window)
            for whole, part in zip((rgb, valid), self._picture(near)):
                whole[common.within(window)] = part[common.within(near)]
        return find_cloud(rgb, valid)[tile.within(window)].copy()
