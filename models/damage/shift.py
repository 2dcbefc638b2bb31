"""Whether two dates show one place, and how far one lies from the other, whatever their colours."""

from __future__ import annotations

import cv2
import numpy as np

FARTHEST_SHIFT = 200.0  # in metres
# In deviations of the other matches. Unrelated tiles reach 5.5, at random places; a far match must do better.
_NEAR_HEIGHT, _FAR_HEIGHT, _FAR_LEAD = 5.0, 7.0, 1.3
# A step in pixels, the metres searched, the metres within which a match is near, and the height that it then needs.
_SEARCHES = ((1, 50, 10, _NEAR_HEIGHT), (2, FARTHEST_SHIFT, 10, _NEAR_HEIGHT), (4, FARTHEST_SHIFT, 16, _NEAR_HEIGHT))
_LEAST_PIXELS = 48 * 48
# Streets and roofs give a tenth of a picture at least this contrast. Mud and water, which hide them, do not.
_BUILT_CONTRAST = 0.125
# Two real dates' fine detail correlates by 0.65 at most. In grey levels, a copy differs by little more than rounding.
_COPY_LIKENESS, _COPY_DIFFERENCE, _CHANGED_DIFFERENCE = 0.9, 3, 20

Picture = tuple[np.ndarray, np.ndarray]  # RGB, and where it is valid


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


def match_dates(before: Picture, after: Picture, gsd: float) -> np.ndarray | None:
    """Return the shift between two dates in pixels, or None if nothing in them matches.

    Where roofs do not match, or lie far off, streets are tried at half size. Then woods and fields are, at a quarter.
    """
    for step, reach, near_reach, near_height in _SEARCHES:
        shift = estimate_shift(*before, *after, round(reach / gsd / step), near_reach / gsd / step, near_height)
        if shift is not None or min(before[1].shape) <= 96:
            return None if shift is None else step * shift
        before, after = ((cv2.pyrDown(rgb), valid[::2, ::2]) for rgb, valid in (before, after))
    return None


def estimate_shift(
    before: np.ndarray,
    before_valid: np.ndarray,
    after: np.ndarray,
    after_valid: np.ndarray,
    reach: int,
    near_reach: float,
    near_height: float = _NEAR_HEIGHT,
) -> np.ndarray | None:
    """Return columns and rows from a thing's place in `before` to its place in `after`. None if no match stands out."""
    if np.count_nonzero(before_valid & after_valid) < _LEAST_PIXELS:
        return None
    first, second = _edges(before, before_valid), _edges(after, after_valid)
    radius = min(reach // 2, min(first.shape[:2]) // 3)
    rows, columns = (cv2.getOptimalDFTSize(side + radius) - side for side in first.shape[:2])
    spectra = [cv2.dft(cv2.copyMakeBorder(each, 0, rows, 0, columns, cv2.BORDER_CONSTANT)) for each in (second, first)]
    lags = np.arange(-radius, radius + 1)
    match = cv2.idft(cv2.mulSpectrums(spectra[0], spectra[1], 0, conjB=True))[..., 0][np.ix_(lags, lags)]
    distance = np.hypot(*np.meshgrid(lags, lags))
    # The best match of all, and else the best near one, which chance can outdo over so wide a search.
    for candidates in (match, np.where(2 * distance <= near_reach, match, -np.inf)):
        row, column = np.unravel_index(candidates.argmax(), match.shape)
        elsewhere = match[np.hypot(*np.meshgrid(lags - lags[column], lags - lags[row])) > 6]
        if min(row, column) == 0 or max(row, column) == 2 * radius or not len(elsewhere):
            continue
        sections = (match[row, column - 1 : column + 2], match[row - 1 : row + 2, column])
        least = max(_FAR_HEIGHT * elsewhere.std(), _FAR_LEAD * elsewhere.max())
        if 2 * distance[row, column] <= near_reach:
            least = near_height * elsewhere.std()
        if match[row, column] > least and match[row, column] >= np.max(sections):
            between = [(low - high) / min(2 * (low - 2 * top + high), -1e-9) for low, top, high in sections]
            return 2 * (lags[[column, row]] + between)
    return None


def _grey_metres(picture: Picture, gsd: float) -> Picture:
    """Return grey levels in pixels of a metre, and where they lie well inside the data."""
    rgb, valid = picture
    grey = cv2.resize(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), None, fx=gsd, fy=gsd, interpolation=cv2.INTER_AREA)
    inside = cv2.resize(valid.view(np.uint8), grey.shape[::-1], interpolation=cv2.INTER_NEAREST)
    return grey.astype(np.float32), cv2.erode(inside, np.ones((15, 15), np.uint8)) > 0


def shows_structures(picture: Picture, gsd: float) -> bool:
    """Tell whether a picture has things of a house's size, which the other date would match if it showed that place."""
    grey, inside = _grey_metres(picture, gsd)
    contrast = np.abs(cv2.blur(grey, (3, 3)) - cv2.blur(grey, (15, 15)))[inside]
    return bool(inside.any() and np.quantile(contrast, 0.9) > _BUILT_CONTRAST * grey[inside].mean())


def is_copy(before: Picture, after: Picture, gsd: float, any_exposure: bool = False) -> bool:
    """Tell whether two pictures are one image, perhaps compressed or warped, with nothing changed anywhere."""
    valid = before[1] & after[1]
    if any_exposure:  # What one stretch burns out, the other may not.
        valid &= cv2.inRange(cv2.max(before[0], after[0]), np.full(3, 0), np.full(3, 254)) > 0
    (first, inside), (second, _) = (_grey_metres((rgb, valid), gsd) for rgb, _ in (before, after))
    first, second = (cv2.GaussianBlur(each, (0, 0), 1) for each in (first, second))
    details = [(each - cv2.blur(each, (9, 9)))[inside][::3] for each in (first, second)]
    if inside.sum() < _LEAST_PIXELS / 4 or min(map(np.std, details)) < 0.3:
        return False
    if np.corrcoef(details)[0, 1] < _COPY_LIKENESS:
        return False
    if any_exposure:
        second = np.polyval(np.polyfit(second[inside][::7], first[inside][::7], 1), second).astype(np.float32)
    difference = np.abs(cv2.blur(first - second, (5, 5)))[inside]
    return bool(difference.mean() < _COPY_DIFFERENCE and difference.max() < _CHANGED_DIFFERENCE)
