"""Logit-Otsu calibration (LOC): where a teacher's scores split on this scene, and which pixels to trust.

SCALAR, section 2.3. The margins of `rsr` are its Ratio-Signed Regularisation, section 2.4.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ...logits import logit
from ..tiles import Label

EDGES = np.linspace(-7, 7, 1001)
CENTRES = (EDGES[1:] + EDGES[:-1]) / 2


def histogram(logits: np.ndarray) -> np.ndarray:
    return np.histogram(logits.clip(logit(0.001), logit(0.999)), len(CENTRES), (EDGES[0], EDGES[-1]))[0]


def pooled_histogram(tiles_logits: Iterable[np.ndarray], most_pixels: int, rng: np.random.Generator) -> np.ndarray:
    """Return the histogram of a sample of pixels, drawn without replacement from all the tiles."""
    counts = np.sum([histogram(logits) for logits in tiles_logits], axis=0)
    return rng.multivariate_hypergeometric(counts, min(most_pixels, counts.sum()))


def otsu_threshold(counts: np.ndarray) -> float | None:
    """Return the logit that best splits a histogram, the lowest of equals. None if one bin holds all."""
    below, moment = np.cumsum(counts, dtype=float), np.cumsum(counts * CENTRES)
    splits = np.flatnonzero((below > 0) & (below < below[-1]))
    if not len(splits):
        return None
    low, high = below[splits], below[-1] - below[splits]
    variance = low * high * (moment[splits] / low - (moment[-1] - moment[splits]) / high) ** 2
    return float(np.clip(EDGES[splits[variance.argmax()] + 1], logit(0.02), logit(0.98)))


class Retention(NamedTuple):
    """A pixel is labelled only if its logit is at least a margin away from the threshold."""

    threshold_logit: float | None
    above: float = 1.0
    below: float = 1.0

    def label(self, logits: Tensor, given: Tensor) -> Tensor:
        """Return pseudo-labels. The given labels say only what is to have none: nodata, and unmapped padding."""
        seen = given < Label.UNMAPPED
        labels = given.masked_fill(seen, Label.UNMAPPED)
        if self.threshold_logit is None:
            return labels
        distance = logits.float() - self.threshold_logit
        labels = labels.masked_fill(seen & (distance >= self.above), Label.LANDSLIDE)
        return labels.masked_fill(seen & (distance <= -self.below), Label.BACKGROUND)


def retention(method: str, counts: np.ndarray, gsd_over_anchor: float) -> Retention:
    """Return a method's rule for pseudo-labels, given the histogram of the teacher's logits."""
    if method == "dacs":
        return Retention(0.0, logit(0.9), logit(0.9))
    if method == "rsr" and not math.isclose(gsd_over_anchor, 1, rel_tol=0.03):
        return Retention(otsu_threshold(counts), *((1.5, 0.5) if gsd_over_anchor > 1 else (0.5, 1.5)))
    return Retention(otsu_threshold(counts))
