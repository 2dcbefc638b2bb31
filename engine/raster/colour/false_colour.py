"""Notice from a picture's colours that its bands are blue first or include infrared. recipes/band_order.py fits it."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np
from safetensors.numpy import load

from ....core.errors import InputError
from ....core.jobs.common import RESOURCES
from ....core.options import BANDS_OPTION
from ..masks.collars import BLACK, WHITE
from .stretch import Picture, land_and_glare

CLASSIFIER = RESOURCES / "imagery" / "band_order.safetensors"
NATURAL, BLUE_FIRST, INFRARED = range(3)
# A question stops a run, so it is asked only where natural colour is this unlikely.
MOST_NATURAL = 0.08
# A stretch takes away part of the tint, and imagery of 16 bits is far more often blue first.
_MOST_NATURAL_IF_STRETCHED = 0.25
SIDE = 110  # pixels, to which a picture is thinned
_TOO_DARK = 60  # at dusk everything is blue
_FEWEST_PIXELS, _MOST_PIXELS = 2000, 12_000
_BRIGHTNESS_STEPS = (0.03, 0.2, 0.5, 0.8, 0.97)


def colour_statistics(pictures: Sequence[Picture]) -> np.ndarray | None:
    """Return how colour goes with brightness, and band with band. None if too little ground shows."""
    step = max(1, int(np.sqrt(sum(valid.sum() for _, valid in pictures) / _MOST_PIXELS)))
    here, beside = np.s_[::step, :-2:step], np.s_[::step, 2::step]
    pairs = np.concatenate(
        [np.stack([rgb[here], rgb[beside]], 2)[valid[here] & valid[beside]] for rgb, valid in pictures]
    ).astype(np.float32)
    grey = pairs.mean(axis=2)
    pairs = pairs[(grey.min(axis=1) > BLACK) & (grey.max(axis=1) < WHITE)]
    # Water, cloud and fill say little, so edges count most.
    contrast = np.abs(pairs[:, 0] - pairs[:, 1]).sum(axis=1)
    if len(pairs) < _FEWEST_PIXELS or not contrast.any():
        return None
    pairs = pairs[contrast >= 0.25 * np.quantile(contrast, 0.9)]
    logs = np.log(pairs[:, 0] + 10)
    brightness, chroma = logs.mean(axis=1), logs[:, [0, 2]] - logs[:, [1]]
    statistics = [np.quantile(each, (0.02, 0.2, 0.5, 0.8, 0.98)) for each in (brightness, *chroma.T)]
    shades = np.column_stack([chroma - np.median(chroma, axis=0), brightness - np.median(brightness)])
    for key in (brightness, chroma[:, 0] - chroma[:, 1], chroma.sum(axis=1)):
        parts = np.split(shades[np.argsort(key)], (np.array(_BRIGHTNESS_STEPS) * len(key)).astype(int))
        statistics += [part.mean(axis=0) for part in parts]
    for values in (pairs[:, 0], pairs[:, 0] - pairs[:, 1]):
        covariance = np.cov(values.T) + np.eye(3) * 0.1
        spread = np.sqrt(np.diag(covariance))
        likeness = (covariance / np.outer(spread, spread))[[0, 1, 0], [1, 2, 2]]
        statistics += [np.log(spread[[0, 2]] / spread[1]), np.log(1.001 - likeness)]
    return np.concatenate(statistics)


@functools.cache
def _weights() -> dict[str, np.ndarray]:
    return load(CLASSIFIER.read_bytes())


def order_probabilities(statistics: np.ndarray) -> np.ndarray:
    """Return the probability of each kind of order, as the mean of several small networks."""
    weights = _weights()
    hidden = np.tanh((statistics - weights["mean"]) / weights["scale"] @ weights["first"] + weights["first_bias"])
    odds = np.exp(np.einsum("nh,nhk->nk", hidden, weights["second"]) + weights["second_bias"])
    return (odds / odds.sum(axis=1, keepdims=True)).mean(axis=0)


def thinned(rgb: np.ndarray, valid: np.ndarray) -> Picture:
    step = max(1, round(np.sqrt(np.count_nonzero(valid)) / SIDE))
    return rgb[::step, ::step], valid[::step, ::step]


def _likeliest_order(pictures: Sequence[Picture], most_natural: float) -> int:
    statistics = colour_statistics(pictures)
    chances = None if statistics is None else order_probabilities(statistics)
    return NATURAL if chances is None or chances[NATURAL] > most_natural else int(chances.argmax())


def question_band_order(
    pictures: Sequence[Picture], name: str, bands: Sequence[int], is_stretched: bool = False
) -> None:
    """Raise `InputError` if pictures of bytes, read as these bands, are clearly not in natural colour."""
    small = [thinned(*picture) for picture in pictures]
    if (order := _likeliest_order(small, _MOST_NATURAL_IF_STRETCHED if is_stretched else MOST_NATURAL)) == NATURAL:
        return
    is_dark = np.quantile(np.concatenate([rgb[valid] for rgb, valid in small]), 0.98) < _TOO_DARK
    # A blue cast does not become natural colour when the bands are turned round.
    if is_dark or (order == BLUE_FIRST and _likeliest_order([(rgb[..., ::-1], valid) for rgb, valid in small], 0.5)):
        return
    # Much bright blue water also looks like blue soil.
    if (found := land_and_glare(pictures)) and found[0][..., 0].size < 0.6 * sum(valid.sum() for _, valid in pictures):
        step = 4 if len(found[0]) > 600 else 1
        land = np.concatenate(found[0][:, ::step, ::step])
        if _likeliest_order([(land, np.ones(land.shape[:2], bool))], 0.3) == NATURAL:
            return
    taken, turned = (",".join(map(str, each)) for each in (bands, bands[::-1]))
    if order == BLUE_FIRST:
        raise InputError(
            f"{name} does not name its bands, and red and blue seem to be swapped: soil looks blue. If so, give "
            f"{turned} in {BANDS_OPTION}. If its colours are natural, give {taken}."
        )
    raise InputError(
        f"{name} does not name its bands, and seems to be in false colour: plants look red, as with infrared. Use "
        f"imagery with red, green and blue bands. If its colours are natural, give {taken} in {BANDS_OPTION}."
    )
