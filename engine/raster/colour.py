"""From a raster's bands to 8-bit red, green and blue."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from rasterio.enums import ColorInterp
from rasterio.io import DatasetReader

from ...core.errors import InputError

# "B04" is Sentinel-2's red. "B4" is red on some satellites and infrared on others.
_COLOURS = (r"^r$|^b04$|\bred\b", r"^g$|^b03$|\bgreen\b", r"^b$|^b02$|\bblue\b")
_OTHER_LIGHT = r"edge|infra|\bnir\b|coastal|deep|green i$"
_RADAR = r"\b(vv|vh|hh|hv)\b"
_BANDS_OPTION = "the option 'Red, green and blue bands' (--bands), such as 3,2,1"


def choose_bands(dataset: DatasetReader, name: str, given: Sequence[int] | None) -> list[int]:
    """Return the red, green and blue bands. A black and white image's one band serves as all three."""
    texts = [re.sub(r"[\W_]+", " ", text or "").strip().lower() for text in dataset.descriptions]
    _refuse_other_data(dataset, name, texts)
    if dataset.count < 3:
        return [1, 1, 1]
    if given:
        if max(given) > dataset.count:
            raise InputError(f"{name} has only {dataset.count} bands; correct {_BANDS_OPTION}.")
        return list(given)
    visible = {band: text for band, text in enumerate(texts, 1) if not re.search(_OTHER_LIGHT, text)}
    described = [[band for band, text in visible.items() if re.search(pattern, text)] for pattern in _COLOURS]
    if all(len(bands) == 1 for bands in described) and len({bands[0] for bands in described}) == 3:
        return [bands[0] for bands in described]
    tagged = [
        [band for band, tag in zip(dataset.indexes, dataset.colorinterp) if tag == colour]
        for colour in (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
    ]
    is_tagged = all(len(bands) == 1 for bands in tagged)
    chosen = [bands[0] for bands in tagged] if is_tagged else [1, 2, 3]
    # GDAL tags the bands of any 8-bit TIFF as RGB unless told not to, so descriptions can overrule the tags.
    contradicted = texts[:3] == ["b2", "b3", "b4"] or any(
        band not in visible or (named and band not in named) for band, named in zip(chosen, described)
    )
    if not contradicted and (is_tagged or dataset.count == 3 or (dataset.count == 4 and alpha_band(dataset, chosen))):
        return chosen
    raise InputError(f"{name} has {dataset.count} bands and does not say which is red; name them in {_BANDS_OPTION}.")


def _refuse_other_data(dataset: DatasetReader, name: str, descriptions: list[str]) -> None:
    if not dataset.count and dataset.subdatasets:
        raise InputError(f'{name} holds several rasters; name one, as in "{dataset.subdatasets[0]}".')
    if any(re.search(_RADAR, text) for text in descriptions):
        kind = "has radar bands"
    elif ColorInterp.palette in dataset.colorinterp:
        kind = "is a palette image"
    elif (dataset.count < 3 and not _may_be_panchromatic(dataset)) or dataset.dtypes[0].startswith("complex"):
        kind = f"has {dataset.count} band(s) of {next(iter(dataset.dtypes), 'pixels')}"
    else:
        return
    raise InputError(f"{name} {kind}, so it is not a colour photograph; use imagery with red, green and blue bands.")


def _may_be_panchromatic(dataset: DatasetReader) -> bool:
    """One band of 8 or 16 bits, with or without alpha. Heights and radar mostly come in floats."""
    has_one_band = dataset.count == 1 or (dataset.count == 2 and alpha_band(dataset, [1]) is not None)
    return has_one_band and dataset.dtypes[0] in ("uint8", "uint16", "int16")


def alpha_band(dataset: DatasetReader, colours: Sequence[int]) -> int | None:
    """Tagged as one, or a second or fourth band that is only ever opaque or clear."""
    spare = [band for band in dataset.indexes if band not in colours]
    for band in spare:
        if dataset.colorinterp[band - 1] == ColorInterp.alpha:
            return band
    if spare not in ([2], [4]) or spare != [dataset.count]:
        return None
    middle = ((dataset.height // 2, dataset.height // 2 + 1), (0, dataset.width))
    return spare[0] if set(np.unique(dataset.read(spare[0], window=middle))) in ({255}, {0, 255}) else None


def is_filler(values: np.ndarray) -> np.ndarray:
    """NaN, a float's largest value, or the zero or negative number that software writes where it has no data."""
    red, green, blue = np.moveaxis(values, -1, 0)
    finite = cv2.inRange(values, np.full(3, -1e30), np.full(3, 1e30))
    return (finite == 0) | ((red <= 0) & (red == green) & (red == blue))


@dataclass(frozen=True)
class Stretch:
    """One linear map to bytes for a whole scene."""

    black: np.ndarray
    gain: float
    glare: float = 0  # the level, in bytes but past 255, of what is bright and featureless

    @classmethod
    def fit(cls, pictures: Sequence[tuple[np.ndarray, np.ndarray]]) -> Stretch:
        """From pictures of the scene, each with where it is valid."""
        sample = np.concatenate([colours[valid] for colours, valid in pictures])
        if step := _step_of_bytes(sample):
            return cls(np.zeros(3, np.float32), 1 / step)
        is_glare = _find_glare(pictures, sample)
        ground = sample if is_glare.all() else sample[~is_glare]
        # Stretching to the brightest pixels would turn the pale parts of a plain forest into scars.
        # So the darkest ground and the median go where they lie in ordinary 8-bit imagery.
        dark = np.percentile(ground, 0.5, axis=0)
        median, bright = np.maximum(np.percentile((ground - dark).mean(axis=1), (50, 99.8)), 1e-9)
        gain = float(np.clip(235 / bright, 35 / median, 95 / median))
        # Dark forest is green, and stays so. A stronger tint is haze or the sensor's.
        tint = np.clip(dark - dark.mean(), -12 / gain, 12 / gain)
        black = (dark - tint - 12 / gain).astype(np.float32)
        return cls(black, gain, gain * float(np.percentile(sample[is_glare] - black, 75)) if is_glare.any() else 0)

    def exposures(self) -> list[Stretch]:
        """This one, and a darker one if it burns out cloud, whose soft edge would then look sharp."""
        return [self, Stretch(self.black, self.gain * 245 / self.glare)] if self.glare > 280 else [self]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = (values.astype(np.float32) - self.black) * self.gain
        return np.fmin(np.fmax(scaled, 0), 255).round().astype(np.uint8)


def _step_of_bytes(sample: np.ndarray) -> float | None:
    """Bytes that software has saved in a wider type still have no more than 256 evenly spaced values."""
    values = np.unique(sample)
    if len(values) < 2:
        return None if len(values) else 1.0
    step = float(np.percentile(np.diff(values), 25))
    return step if len(values) <= 256 and values[0] >= 0 and 32 < values[-1] / step < 256.5 else None


def _find_glare(pictures: Sequence[tuple[np.ndarray, np.ndarray]], sample: np.ndarray) -> np.ndarray:
    """What is bright and featureless. Much cloud or white collar would otherwise turn the ground black."""
    darkest, dim = np.percentile(sample.mean(axis=1), (0.5, 10))
    glare = []
    for colours, valid in pictures:
        level = np.where(valid[..., None], colours, 0).mean(axis=-1) - np.float32(darkest)
        detail = cv2.blur(np.abs(level - cv2.blur(level, (3, 3))), (5, 5))
        flat = ((detail < 0.02 * level) & (level > 4 * (dim - darkest))).view(np.uint8)
        glare.append(cv2.dilate(cv2.erode(flat, np.ones((5, 5))), np.ones((21, 21)))[valid] > 0)
    return np.concatenate(glare)
