"""Telling a photograph from heights, radar or a drawn map, whatever bands they were saved with."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import cv2
import numpy as np

from ..masks.collars import BLACK, WHITE, all_bands_within
from ..reader import Values

GREY = "has one band, or the same values in every band, as a DEM, a hillshade, radar or a black and white image has"
_RADAR = "has the negative values or the speckle of radar"
_DRAWN = "is made of a few flat colours, as a class map or a coloured DEM is"
_SMOOTH = "has no fine detail, as a DEM or a class map has none"
_SHADED = "is shaded along one direction only, as a hillshade is"
_FEWEST_PIXELS = 400
# Fog, dusk and open water have few colours too, but all alike.
_DRAWN_CONTRAST = 60
# Photographs in grey measured at least 0.09, at most 0.13 and at most 0.3. Surface models have a detail of 0.03, and
# a hillshade of gentle ground has an anisotropy of 0.5.
_LEAST_DETAIL, _MOST_GRAIN, _MOST_ANISOTROPY = 0.05, 0.14, 0.42


def why_not_a_photograph(patches: Iterable[Values], to_bytes: Callable[[np.ndarray], np.ndarray]) -> str | None:
    """Return why this is no colour photograph, if it is not. `GREY` leaves open whether it is a black and white one.

    One patch that looks like a photograph settles it, since a refusal leaves the user with no map at all.
    """
    kinds, shades = [], []
    for colours, valid in patches:
        rgb = to_bytes(colours)
        shown = valid & (all_bands_within(rgb, 0, BLACK) | all_bands_within(rgb, WHITE, 255) == 0)
        if shown.sum() < _FEWEST_PIXELS:
            continue
        red, green, blue = colours[shown].T
        if ((red == green) & (green == blue)).mean() > 0.99:
            kinds.append(GREY)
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
    return GREY if spread else None


def why_not_black_and_white(patches: Iterable[Values]) -> str | None:
    """Return why a grey raster is no photograph, if it is not. With no colour to go by, texture decides."""
    whole = [colours[..., 0].astype(np.float32) for colours, valid in patches if valid.all()]
    if not (levels := [each for each in whole if np.ptp(each) and min(each.shape) > 16]):
        return _SMOOTH if len(whole) > 1 and np.ptp(whole) else None
    means = [cv2.blur(each, (5, 5)) for each in levels]
    # Speckle is everywhere, while a photograph has some even ground and some detail.
    grains = [np.median(np.abs(each / np.maximum(mean, 1e-9) - 1)) for each, mean in zip(levels, means)]
    rounding = 0.25 * np.array_equal(levels, np.round(levels))  # what whole numbers add to a smooth slope
    details = [(np.median(np.abs(each - mean)) - rounding) / each.std() for each, mean in zip(levels, means)]
    if np.percentile(details, 75) < _LEAST_DETAIL:
        return _SMOOTH
    if np.percentile(grains, 20) > _MOST_GRAIN:
        return _RADAR
    return _SHADED if abs(np.mean([_anisotropy(each) for each in levels])) > _MOST_ANISOTROPY else None


def _anisotropy(level: np.ndarray) -> complex:
    """Return how much of a patch's detail runs one way, from 0 to 1, at twice the angle of that way."""
    down, across = np.meshgrid(*map(np.fft.fftfreq, level.shape), indexing="ij")
    frequency = np.hypot(down, across)
    spectrum = np.abs(np.fft.fft2((level - level.mean()) * np.outer(*map(np.hanning, level.shape))))
    power = (spectrum * frequency) ** 2 * ((frequency > 0.04) & (frequency < 0.25))
    return complex((power * np.exp(2j * np.arctan2(down, across))).sum() / max(power.sum(), 1e-9))


def _is_radar(colours: np.ndarray, shown: np.ndarray) -> bool:
    """Tell whether a patch has negative decibels, or speckle: strong, with bright outliers, and unlike in each band."""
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
