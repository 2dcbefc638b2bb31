"""From a sensor's values to bytes. The stretch follows the land, whatever share of a scene is water, snow or cloud."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

Picture = tuple[np.ndarray, np.ndarray]  # colours, and where they are valid

# Land is told from the rest in square cells of so many pixels.
_CELL = 16
# Water has under this share of the texture of land.
_WATER_TEXTURE = 0.3
# Snow and cloud are at least so many times brighter than land, above the darkest ground.
_GLARE_LEVEL = 3


@dataclass(frozen=True)
class Stretch:
    """One linear map to bytes for a whole scene."""

    black: np.ndarray
    gain: float
    glare: float = 0  # the level, in bytes but past 255, of snow and cloud

    @classmethod
    def fit(cls, pictures: Sequence[Picture]) -> Stretch:
        """Return the stretch for a scene of which these pictures are a sample."""
        sample = np.concatenate([colours[valid] for colours, valid in pictures] or [np.empty((0, 3))])
        if step := _step_of_bytes(sample):
            return cls(np.zeros(3, np.float32), 1 / step)
        land, glare = (part.reshape(-1, 3) for part in land_and_glare(pictures) or (sample, sample[:0]))
        if step := _step_of_bytes(land):
            return cls(np.zeros(3, np.float32), 1 / step)
        # Stretching to the brightest pixels would turn the pale parts of a plain forest into scars.
        # So the darkest ground and the median go where they lie in ordinary 8-bit imagery.
        dark = np.percentile(land, 0.5, axis=0)
        median, bright = np.maximum(np.percentile((land - dark).mean(axis=1), (50, 99.8)), 1e-9)
        gain = float(np.clip(235 / bright, 35 / median, 95 / median))
        # Dark forest is green, and stays so. A stronger tint is haze or the sensor's.
        tint = np.clip(dark - dark.mean(), -12 / gain, 12 / gain)
        black = (dark - tint - 12 / gain).astype(np.float32)
        return cls(black, gain, gain * float(np.percentile(glare - black, 75)) if len(glare) else 0)

    def shared_with(self, other: Stretch) -> Stretch:
        """Return one stretch for two dates whose values are alike, so that it hides no change. Else return this one."""
        gain = (self.gain * other.gain) ** 0.5
        is_alike = abs(np.log(self.gain / other.gain)) < 0.4 and np.abs(self.black - other.black).max() * gain < 20
        is_exact = not (self.black.any() and other.black.any())
        glare = self.glare * gain / self.gain
        return Stretch(np.minimum(self.black, other.black), gain, glare) if is_alike and not is_exact else self

    def exposures(self) -> list[Stretch]:
        """Return this one, and a darker one if it burns out cloud, whose soft edge would then look sharp."""
        return [self, Stretch(self.black, self.gain * 245 / self.glare)] if self.glare > 280 else [self]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = (values.astype(np.float32) - self.black) * self.gain
        return np.fmin(np.fmax(scaled, 0), 255).round().astype(np.uint8)


def _step_of_bytes(sample: np.ndarray) -> float | None:
    """Return the step of bytes that software saved in a wider type: they have at most 256 evenly spaced values."""
    values = np.unique(sample)
    if len(values) < 2:
        return None if len(values) else 1.0
    step = float(np.percentile(np.diff(values), 25))
    return step if len(values) <= 256 and values[0] >= 0 and 32 < values[-1] / step < 256.5 else None


def land_and_glare(pictures: Sequence[Picture]) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the cells of land, and those of snow and cloud. None if the sample is too small to tell."""
    grids = [(_in_cells(colours), _in_cells(valid).all(axis=(2, 3))) for colours, valid in pictures]
    cells = np.concatenate([colours[whole] for colours, whole in grids], dtype=np.float32)
    if len(cells) < 16:
        return None

    def with_neighbours(chosen: np.ndarray, reach: int) -> np.ndarray:
        grown, ends = [], np.cumsum([whole.sum() for _, whole in grids])
        for (_, whole), part in zip(grids, np.split(chosen, ends)):
            marks = np.zeros(whole.shape, np.uint8)
            marks[whole] = part
            grown.append(cv2.dilate(marks, np.ones((2 * reach + 1,) * 2))[whole] > 0 if part.any() else part)
        return np.concatenate(grown)

    # Means of 4 x 4 pixels keep the texture of land, and lose a sensor's noise and small waves.
    means = cells.reshape(-1, 4, _CELL // 4, 4, _CELL // 4, 3).mean(axis=(2, 4, 5)).reshape(len(cells), -1)
    texture, warmth = means.std(axis=1), (cells[..., 0] - cells[..., 2]).mean(axis=(1, 2))
    is_water = _lower_class(texture, _WATER_TEXTURE)
    level = means.mean(axis=1) - np.percentile(means[~is_water].min(axis=1), 0.5)
    is_dark = ~is_water & (level <= _split(level[~is_water]))
    usual = min(np.median(level[~is_water]), np.median(level[is_dark]))
    # Scars and sand are as bright, but warmer, and towns have shadows.
    is_white = warmth - np.median(warmth[is_dark]) < 0.08 * level
    is_glare = is_white & (level > _GLARE_LEVEL * usual) & (texture < 0.2 * level)
    is_glare &= is_glare.sum() > 0.01 * np.count_nonzero(~is_water)
    for is_land in (~with_neighbours(is_water | is_glare, 1) & ~with_neighbours(is_glare, 2), ~(is_water | is_glare)):
        if is_land.sum() >= 8:
            return cells[is_land], cells[is_glare]
    return None


def _in_cells(array: np.ndarray) -> np.ndarray:
    rows, columns = (side // _CELL for side in array.shape[:2])
    return (
        array[: rows * _CELL, : columns * _CELL].reshape(rows, _CELL, columns, _CELL, *array.shape[2:]).swapaxes(1, 2)
    )


def _split(values: np.ndarray) -> float:
    """Return the value that best parts positive values into two classes, by Otsu's method on their logarithms."""
    ordered = np.sort(values)
    logs = np.log(np.maximum(ordered, max(ordered[-1] * 1e-3, 1e-30)))
    counts = np.arange(1, len(logs) + 1)
    spread = np.cumsum(logs - logs.mean()) ** 2 / (counts * np.maximum(len(logs) - counts, 1))
    return float(ordered[spread.argmax()])


def _lower_class(values: np.ndarray, ratio: float) -> np.ndarray:
    """Mark the lower of two classes, if most of it lies under `ratio` times most of the upper."""
    is_lower = values <= _split(values)
    if is_lower.all() or np.percentile(values[is_lower], 75) > ratio * np.percentile(values[~is_lower], 25):
        return np.zeros(len(values), bool)
    return is_lower
