"""Two ways to fit a model to a scene's colours with no training and no torch. Neither is in the paper.

A colour correction undoes deep haze, darkness or a cast before the network sees the imagery. A colour model learns
what the scars that the network is sure of look like here, and adds its own logit to the network's.
"""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from ....core.model_card import NO_CORRECTION, ColourModel
from ..tiles import Label, Tile

_LOGS = np.log(np.arange(256, dtype=np.float32) + 10)
# From log colours to log brightness and two log band ratios.
_AXES = np.array([(1 / 3, 1 / 3, 1 / 3), (1, -1, 0), (0, -1, 1)], np.float32)
_LEAST_LOGIT, _MOST_LOGIT, _STEPS = -3, 5, 16
_SCAR_PRIOR = 0.27
_STRIP = 48  # rows at a time, which stay in the processor's cache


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


def correct_colours(rgb: np.ndarray, correction: list[float]) -> np.ndarray:
    if correction == NO_CORRECTION:
        return rgb
    gain, shift = np.reshape(correction, (2, 3))
    return cv2.LUT(rgb, (np.arange(256)[:, None, None] * gain - 255 * shift).clip(0, 255).round().astype(np.uint8))


def _log_colours(rgb: np.ndarray) -> np.ndarray:
    return cv2.LUT(cv2.GaussianBlur(rgb, (3, 3), 0), _LOGS)


def _cells(rgb: np.ndarray, low: Sequence[float], high: Sequence[float]) -> np.ndarray:
    """Return each pixel's place in a colour model's table."""
    size = ColourModel.LEVELS
    to_levels = np.column_stack([_AXES, np.negative(low)]) * (size / np.subtract(high, low))[:, None]
    levels = cv2.transform(_log_colours(rgb), to_levels)
    levels = levels.clip(0, size - 1, out=levels).astype(np.uint16)
    return cv2.transform(levels, np.array([[size**2, size, 1]]))


def fit_colour_model(pictures: Sequence[np.ndarray], maps: Sequence[np.ndarray]) -> ColourModel:
    """Compare the colours of flagged pixels with those of the rest. `maps` are logits, minus infinity on nodata."""
    seen = [np.isfinite(each) for each in maps]
    logits = np.concatenate([each[valid] for each, valid in zip(maps, seen)])
    some = np.concatenate([_log_colours(rgb)[::2, ::3][valid[::2, ::3]] for rgb, valid in zip(pictures, seen)])
    low, high = (np.percentile(some @ _AXES.T, (0.1, 99.9), axis=0) + np.array([[-0.01], [0.01]])).round(3).tolist()
    cells, size = (
        np.concatenate([_cells(rgb, low, high)[valid] for rgb, valid in zip(pictures, seen)]),
        ColourModel.LEVELS,
    )

    def density(chosen: np.ndarray) -> np.ndarray:
        counts = np.bincount(cells[chosen], minlength=size**3).reshape(size, size, size) / max(1, chosen.sum())
        blur = np.exp(-(np.subtract.outer(np.arange(size), np.arange(size)) ** 2))
        return np.einsum("ijk,ia,jb,kc->abc", counts, *[blur / blur.sum(axis=1, keepdims=True)] * 3, optimize=True)

    scars, ground = _SCAR_PRIOR * density(logits > 0), (1 - _SCAR_PRIOR) * density(logits < np.median(logits))
    table = np.log((scars + 1e-7) / (ground + 1e-7)).clip(_LEAST_LOGIT, _MOST_LOGIT)
    return ColourModel(low, high, (table * _STEPS).round().astype(np.int8).tobytes().hex())


def add_colour_logits(logits: np.ndarray, rgb: np.ndarray, model: ColourModel | None) -> np.ndarray:
    """Add a colour model's logits to the network's, in place."""
    if model:
        table = np.frombuffer(bytes.fromhex(model.table), np.int8) / np.float32(_STEPS)
        for top in range(0, len(logits), _STRIP):
            above = min(top, 1)  # For the blur.
            cells = _cells(rgb[top - above : top + _STRIP + 1], model.low, model.high)[above : above + _STRIP]
            logits[top : top + _STRIP] += table.take(cells)
    return logits
