"""The black or white margin that a mosaic has when nobody declared its nodata value."""

from __future__ import annotations

import itertools
from collections.abc import Callable

import cv2
import numpy as np
from rasterio.enums import Resampling
from rasterio.windows import Window

from ..reader import Reader

# JPEG compression moves flat black and white by a few levels.
BLACK, WHITE = 4, 250
_FLAT = np.ones((9, 9), np.uint8)
_FRINGE = np.ones((5, 5), np.uint8)


def all_bands_within(rgb: np.ndarray, low: int, high: int) -> np.ndarray:
    return cv2.inRange(rgb, np.full(3, low), np.full(3, high))


def has_white_corner(reader: Reader, to_bytes: Callable[[np.ndarray], np.ndarray] = np.asarray) -> bool:
    height, width = reader.box.shape
    side = min(8, width, height)
    for left, top in itertools.product((0, width - side), (0, height - side)):
        colours, valid = reader.read(Window(left, top, side, side), (side, side), Resampling.nearest)
        if valid.all() and to_bytes(colours).min() >= WHITE:
            return True
    return False


def _flat(rgb: np.ndarray, valid: np.ndarray, low: int, high: int) -> np.ndarray | None:
    """Label the flat patches that are too large to be a shadow or a glint, with all of that colour that joins them."""
    matching = all_bands_within(rgb, low, high) & valid.view(np.uint8)
    if cv2.countNonZero(matching) < _FLAT.size:
        return None
    seeds = cv2.erode(matching, _FLAT)
    if not seeds.any():
        return None
    count, patches = cv2.connectedComponents(matching, connectivity=4)
    seeded = np.zeros(count, bool)
    seeded[patches[seeds > 0]] = True
    return np.where(seeded[patches], patches, 0)


def find_collar(rgb: np.ndarray, valid: np.ndarray, white_corner: bool) -> np.ndarray | None:
    """Return the mask of a black or white margin, or None. White counts only in a scene with a white corner."""
    black = _flat(rgb, valid, 0, BLACK)
    collar = None if black is None else black > 0
    white = _flat(rgb, valid, WHITE, 255) if white_corner else None
    if white is not None:
        for patch in set(np.concatenate([white[0], white[-1], white[:, 0], white[:, -1]]).tolist()) - {0}:
            inside = white == patch
            near = cv2.dilate(inside.view(np.uint8), _FRINGE)
            rim = (cv2.dilate(near, _FRINGE) > near) & valid
            # A burnt-out scar fades into bright ground; a collar is cut straight through anything.
            if not rim.any() or np.median(rgb[rim]) < 170:
                collar = inside if collar is None else collar | inside
    return None if collar is None else cv2.dilate(collar.view(np.uint8), _FRINGE) > 0
