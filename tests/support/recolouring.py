"""Fixed recolourings that stand in for other sensors, seasons and weather."""

from __future__ import annotations

from collections.abc import Callable

import cv2
import numpy as np

Look = Callable[[np.ndarray], np.ndarray]


def _browner(rgb: np.ndarray) -> np.ndarray:
    return 0.7 * (0.45 * rgb + 0.55 * rgb.mean(axis=-1, keepdims=True) * np.array([1.25, 1.0, 0.7], np.float32))


_LOOKS: dict[str, Look] = {
    "haze": lambda rgb: 0.55 * rgb + 0.45 * np.array([200, 205, 215], np.float32),
    "dark": lambda rgb: 0.45 * rgb,
    "dark and brown": _browner,
    "blue cast": lambda rgb: rgb * np.array([0.8, 0.95, 1.25], np.float32),
    "burnt out": lambda rgb: (rgb - 40) * 2,
    "blurred": lambda rgb: cv2.GaussianBlur(rgb, (0, 0), 1.5),
}
NAMES = tuple(_LOOKS)
# It takes this much to make the bundled model miss landslides.
SEVERE: dict[str, Look] = {
    "fog": lambda rgb: 0.05 * rgb + np.array([170, 175, 190], np.float32),
    "dusk": lambda rgb: rgb * np.array([0.06, 0.1, 0.2], np.float32) + 6,
}


def recolour(rgb: np.ndarray, name: str) -> np.ndarray:
    """Never to pure black, which would read as nodata."""
    return (_LOOKS | SEVERE)[name](rgb.astype(np.float32)).clip(6, 255).astype(np.uint8)
