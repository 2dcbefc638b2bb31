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
_AXES = np.array([(1 / 3, 1 / 3, 1 / 3), (1, -1, 0), (0, -1, 1)], np.float32).T
_LEAST_LOGIT, _MOST_LOGIT, _STEPS = -3, 5, 16
_SCAR_PRIOR = 0.27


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


def _features(rgb: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Return log brightness and two log band ratios, in a row for each chosen pixel."""
    pixels = cv2.GaussianBlur(rgb, (3, 3), 0).reshape(-1, 3).compress(chosen.ravel(), axis=0)
    return _LOGS.take(pixels) @ _AXES


def _cells(features: np.ndarray, low: Sequence[float], high: Sequence[float]) -> np.ndarray:
    """Return each row's place in a colour model's table. One axis at a time is several times faster in NumPy."""
    cells, size = np.zeros(len(features), np.int16), ColourModel.LEVELS
    for values, start, end in zip(features.T, low, high):
        cells = cells * size + ((values - start) * (size / (end - start))).clip(0, size - 1).astype(np.int16)
    return cells


def fit_colour_model(pictures: Sequence[np.ndarray], maps: Sequence[np.ndarray]) -> ColourModel:
    """Compare the colours of flagged pixels with those of the rest. `maps` are logits, minus infinity on nodata."""
    features = np.concatenate([_features(rgb, np.isfinite(logits)) for rgb, logits in zip(pictures, maps)])
    logits = np.concatenate([each[np.isfinite(each)] for each in maps])
    low, high = (np.percentile(features[::5], (0.1, 99.9), axis=0) + np.array([[-0.01], [0.01]])).round(3).tolist()
    cells, size = _cells(features, low, high), ColourModel.LEVELS

    def density(chosen: np.ndarray) -> np.ndarray:
        counts = np.bincount(cells[chosen], minlength=size**3).reshape(size, size, size) / max(1, chosen.sum())
        blur = np.exp(-(np.subtract.outer(np.arange(size), np.arange(size)) ** 2))
        return np.einsum("ijk,ia,jb,kc->abc", counts, *[blur / blur.sum(axis=1, keepdims=True)] * 3, optimize=True)

    scars, ground = _SCAR_PRIOR * density(logits > 0), (1 - _SCAR_PRIOR) * density(logits < np.median(logits))
    table = np.log((scars + 1e-7) / (ground + 1e-7)).clip(_LEAST_LOGIT, _MOST_LOGIT)
    return ColourModel(low, high, (table * _STEPS).round().astype(np.int8).tobytes().hex())


def add_colour_logits(logits: np.ndarray, rgb: np.ndarray, model: ColourModel | None) -> np.ndarray:
    """Add a colour model's logits to the network's, in place, wherever they could change the map."""
    if model:
        table, open_to_it = np.frombuffer(bytes.fromhex(model.table), np.int8), logits > -_MOST_LOGIT - 2
        logits[open_to_it] += table.take(_cells(_features(rgb, open_to_it), model.low, model.high)) / np.float32(_STEPS)
    return logits
