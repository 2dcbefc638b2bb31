"""From a raster's bands to 8-bit red, green and blue."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rasterio.enums import ColorInterp
from rasterio.io import DatasetReader

from ..models.errors import InputError

_DESCRIPTIONS = (r"red|r|b0?4[ _(-]+red\)?|b04", r"green|g|b0?3[ _(-]+green\)?|b03", r"blue|b|b0?2[ _(-]+blue\)?|b02")
_BANDS_OPTION = "the option 'Red, green and blue bands' (--bands), such as 3,2,1"


def choose_bands(dataset: DatasetReader, name: str, given: Sequence[int] | None) -> list[int]:
    if dataset.count < 3 or dataset.dtypes[0].startswith("complex"):
        kind = (
            "is a palette image"
            if ColorInterp.palette in dataset.colorinterp
            else f"has {dataset.count} band(s) of {dataset.dtypes[0]}"
        )
        raise InputError(
            f"{name} {kind}, so it is not a colour photograph; use imagery with red, green and blue bands."
        )
    if given:
        if max(given) > dataset.count:
            raise InputError(f"{name} has only {dataset.count} bands; correct {_BANDS_OPTION}.")
        return list(given)
    # Descriptions go first: GDAL tags the bands of any 8-bit TIFF as RGB unless told not to.
    described = [
        [
            band
            for band, text in zip(dataset.indexes, dataset.descriptions)
            if re.fullmatch(pattern, (text or "").strip().lower())
        ]
        for pattern in _DESCRIPTIONS
    ]
    tagged = [
        [band for band, tag in zip(dataset.indexes, dataset.colorinterp) if tag == colour]
        for colour in (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
    ]
    for found in (described, tagged):
        if all(len(bands) == 1 for bands in found):
            return [bands[0] for bands in found]
    if dataset.count == 3 or (dataset.count == 4 and _is_alpha(dataset, 4)):
        return [1, 2, 3]
    raise InputError(f"{name} has {dataset.count} bands and does not say which is red; name them in {_BANDS_OPTION}.")


def _is_alpha(dataset: DatasetReader, band: int) -> bool:
    if dataset.colorinterp[band - 1] == ColorInterp.alpha:
        return True
    middle = ((dataset.height // 2, dataset.height // 2 + 1), (0, dataset.width))
    return set(np.unique(dataset.read(band, window=middle))) in ({255}, {0, 255})


def is_filler(values: np.ndarray) -> np.ndarray:
    """NaN, or the zero or negative number that software writes in every band where it has no data."""
    red, green, blue = np.moveaxis(values, -1, 0)
    return ~np.isfinite(red + green + blue) | ((red <= 0) & (red == green) & (red == blue))


@dataclass(frozen=True)
class Stretch:
    """One linear map to bytes for a whole scene."""

    black: np.ndarray
    gain: float

    @classmethod
    def fit(cls, sample: np.ndarray) -> Stretch:
        """`sample` is pixels x 3, all valid."""
        if not len(sample) or (sample.min() >= 0 and 32 < sample.max() <= 255 and (sample % 1 == 0).all()):
            return cls(np.zeros(3, np.float32), 1.0)
        # Stretching to the brightest pixels would turn the pale parts of a plain forest into scars.
        # So the darkest ground and the median go where they lie in ordinary 8-bit imagery.
        dark = np.percentile(sample, 0.5, axis=0)
        median, bright = np.maximum(np.percentile((sample - dark).mean(axis=1), (50, 99)), 1e-9)
        gain = float(np.clip(225 / bright, 35 / median, 65 / median))
        return cls((dark - 22 / gain).astype(np.float32), gain)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        scaled = (values.astype(np.float32) - self.black) * self.gain
        return np.fmin(np.fmax(scaled, 0), 255).round().astype(np.uint8)
