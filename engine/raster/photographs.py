"""Telling a colour photograph from heights, radar or a drawn map that were saved with three bands."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import cv2
import numpy as np

from .masks.collars import BLACK, WHITE, all_bands_within
from .reader import Values

_GREY = "has the same values in every band, as a DEM, a hillshade, radar or a black and white image has"
_RADAR = "has the negative values or the speckle of radar"
_DRAWN = "is made of a few flat colours, as a class map or a coloured DEM is"
_FEWEST_PIXELS = 400
# Fog, dusk and open water have few colours too, but all alike.
_DRAWN_CONTRAST = 60


def why_not_a_photograph(patches: Iterable[Values], to_bytes: Callable[[np.ndarray], np.ndarray]) -> str | None:
    """One patch that looks like a photograph settles it, since a refusal leaves the user with no map at all."""
    kinds, shades = [], []
    for colours, valid in patches:
        rgb = to_bytes(colours)
        shown = valid & (all_bands_within(rgb, 0, BLACK) | all_bands_within(rgb, WHITE, 255) == 0)
        if shown.sum() < _FEWEST_PIXELS:
            continue
        red, green, blue = colours[shown].T
        if ((red == green) & (green == blue)).mean() > 0.99:
            kinds.append(_GREY)
        elif _is_drawn(rgb[shown]):
            kinds.append(_DRAWN)
        elif _is_radar(colours, shown):
            kinds.append(_RADAR)
        else:
            return None
        shades.append(np.percentile(rgb[shown], (10, 90), axis=0))
    if _RADAR in kinds:
        return _RADAR
    spread = np.ptp(np.concatenate(shades), axis=0).max() if shades else 0
    if _DRAWN in kinds:
        return _DRAWN if spread > _DRAWN_CONTRAST else None
    return _GREY if spread else None


def _is_radar(colours: np.ndarray, shown: np.ndarray) -> bool:
    """Decibels are negative. Speckle is strong, has bright outliers, and differs from band to band."""
    usual = np.median(colours[shown], axis=0)
    if usual.min() < -1:
        return True
    power = np.where(shown[..., None], colours, usual).astype(np.float32)
    grain = (power / np.maximum(cv2.blur(power, (5, 5)), 1e-9))[shown]
    spread = grain.std(axis=0)
    if spread.min() < 0.2:
        return False
    grain = (grain - grain.mean(axis=0)) / spread
    likeness = (grain * np.roll(grain, 1, axis=1)).mean(axis=0)
    return bool(np.median(likeness) < 0.25 and (grain**3).mean() > 0.3)


def _is_drawn(pixels: np.ndarray) -> bool:
    counts = np.unique(pixels.astype(np.int32) @ (1, 256, 65536), return_counts=True)[1]
    return bool(np.sort(counts)[-(len(pixels) // 64) :].sum() >= 0.6 * len(pixels))
