"""How far one date lies from the other, whatever their colours."""

from __future__ import annotations

import cv2
import numpy as np

# In deviations of the other matches. Unrelated tiles reach 5.5, at random places; a far match must do better.
_NEAR_HEIGHT, _FAR_HEIGHT, _FAR_LEAD = 5.0, 7.0, 1.3
_LEAST_PIXELS = 48 * 48


def _edges(rgb: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Return half-size edges as complex numbers of twice their angle: a roof may be dark on one date only."""
    grey = cv2.pyrDown(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)).astype(np.float32)
    across, down = cv2.Sobel(grey, -1, 1, 0), cv2.Sobel(grey, -1, 0, 1)
    energy = across * across + down * down
    # The border of the data is an edge that both dates would share.
    inside = cv2.erode(np.ascontiguousarray(valid[::2, ::2]).view(np.uint8), np.ones((7, 7), np.uint8))
    weight = inside / (energy + cv2.blur(energy, (15, 15)) + 4)
    parts = [(across * across - down * down) * weight, 2 * across * down * weight]
    # Less the prevailing direction, which a grid of streets matches at any shift.
    return cv2.merge([(part - cv2.blur(part, (9, 9))) * inside for part in parts])


def estimate_shift(
    before: np.ndarray, before_valid: np.ndarray, after: np.ndarray, after_valid: np.ndarray, reach: int
) -> np.ndarray | None:
    """Return the columns and rows from a place in `before` to that in `after`. None if no match stands out."""
    if np.count_nonzero(before_valid & after_valid) < _LEAST_PIXELS:
        return None
    first, second = _edges(before, before_valid), _edges(after, after_valid)
    radius = min(reach // 2, min(first.shape[:2]) // 3)
    rows, columns = (cv2.getOptimalDFTSize(side + radius) - side for side in first.shape[:2])
    spectra = [cv2.dft(cv2.copyMakeBorder(each, 0, rows, 0, columns, cv2.BORDER_CONSTANT)) for each in (second, first)]
    lags = np.arange(-radius, radius + 1)
    match = cv2.idft(cv2.mulSpectrums(spectra[0], spectra[1], 0, conjB=True))[..., 0][np.ix_(lags, lags)]
    row, column = np.unravel_index(match.argmax(), match.shape)
    if min(row, column) == 0 or max(row, column) == 2 * radius:
        return None
    elsewhere = match[np.hypot(*np.meshgrid(lags - lags[column], lags - lags[row])) > 6]
    height = match[row, column]
    if not len(elsewhere):
        return None
    near = 2 * np.hypot(lags[column], lags[row]) <= reach / 5
    if height <= (
        _NEAR_HEIGHT * elsewhere.std() if near else max(_FAR_HEIGHT * elsewhere.std(), _FAR_LEAD * elsewhere.max())
    ):
        return None
    sections = (match[row, column - 1 : column + 2], match[row - 1 : row + 2, column])
    between = [(low - high) / min(2 * (low - 2 * top + high), -1e-9) for low, top, high in sections]
    return 2 * (lags[[column, row]] + between)
