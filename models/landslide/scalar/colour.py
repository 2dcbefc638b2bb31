"""A colour correction for deep haze, darkness or a cast, which no self-training can see through. Not in the paper."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ....core.model_card import NO_CORRECTION
from ..tiles import Label, Tile


def fit_colour_correction(tiles: Sequence[Tile]) -> list[float]:
    """Return a gain and a downward shift for each colour, or `NO_CORRECTION` if the tiles need none."""
    samples = [tile.rgb[::3, ::3][tile.labels[::3, ::3] != Label.NODATA] for tile in tiles]
    if not sum(map(len, samples)):
        return NO_CORRECTION
    dark, middle, bright = np.percentile(np.concatenate(samples) / 255, (1, 50, 99), axis=0)
    # Plain fields and lakes span a fifth of the range, and stretching those invents landslides.
    if (bright - dark).max() > 0.17 and middle.max() < 2.5 * middle.min():
        return NO_CORRECTION
    gain = np.minimum(0.24 / np.maximum(middle - dark, 0.01), 0.8 / np.maximum(bright - dark, 0.02))
    # A shift upwards would lift nodata from black.
    shift = np.maximum(gain * dark - 0.08, 0)
    return [round(float(value), 4) for value in (*gain, *shift)]
