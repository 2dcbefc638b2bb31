"""Small crisp clouds. In one image they look like roofs or scars, but a second date shows that they are new."""

from __future__ import annotations

import cv2
import numpy as np

from .clouds import CELL

# Levels are those of the darkest band, and the width is in cells.
_WHITE, _PALE, _MOST_TINT, _NARROWEST = 190, 120, 0.2, 9


def find_new_white(before: np.ndarray, after: np.ndarray, gsd: float) -> np.ndarray | None:
    """Mark white patches where the earlier date was not pale, which would pass for destruction. None if none."""
    earlier, later = (
        cv2.split(cv2.resize(each, None, fx=gsd / CELL, fy=gsd / CELL, interpolation=cv2.INTER_AREA))
        for each in (before, after)
    )
    level, brightest = np.minimum.reduce(later), np.maximum.reduce(later)
    white = ((level >= _WHITE) & (brightest - level <= _MOST_TINT * brightest)).view(np.uint8)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (_NARROWEST, _NARROWEST))
    count, patches = cv2.connectedComponents(cv2.morphologyEx(white, cv2.MORPH_OPEN, disc, borderValue=0))
    sizes = np.maximum(np.bincount(patches.ravel(), minlength=count), 1)
    was = np.bincount(patches.ravel(), np.minimum.reduce(earlier).ravel(), count) / sizes
    puffs = ((was < _PALE) & (np.arange(count) > 0))[np.asarray(patches, int)].view(np.uint8)
    return cv2.resize(cv2.dilate(puffs, np.ones((5, 5))), after.shape[1::-1]).view(bool) if puffs.any() else None
