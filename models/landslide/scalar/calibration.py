"""Logit-Otsu calibration (LOC): where a teacher's scores split on this scene, and which pixels to trust.

SCALAR, section 2.3. The margins of `rsr` are its Ratio-Signed Regularisation, section 2.4.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ...logits import logit
from ..tiles import Label

EDGES = np.linspace(-7, 7, 1001)
CENTRES = (EDGES[1:] + EDGES[:-1]) / 2


def histogram(logits: np.ndarray) -> np.ndarray:
    return np.histogram(logits.clip(logit(0.001), logit(0.999)), len(CENTRES), (EDGES[0], EDGES[-1]))[0]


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
        """Return pseudo-labels. Of the given labels, only nodata is read."""
        labels = given.masked_fill(given != Label.NODATA, Label.UNMAPPED)
        if self.threshold_logit is None:
            return labels
        distance, seen = logits.float() - self.threshold_logit, given != Label.NODATA
        labels = labels.masked_fill(seen & (distance >= self.above), Label.LANDSLIDE)
        return labels.masked_fill(seen & (distance <= -self.below), Label.BACKGROUND)


def retention(method: str, counts: np.ndarray, gsd_over_anchor: float) -> Retention:
    """Return a method's rule for pseudo-labels, given the histogram of the teacher's logits."""
    if method == "dacs":
        return Retention(0.0, logit(0.9), logit(0.9))
    if method == "rsr" and not math.isclose(gsd_over_anchor, 1, rel_tol=0.03):
        return Retention(otsu_threshold(counts), *((1.5, 0.5) if gsd_over_anchor > 1 else (0.5, 1.5)))
    return Retention(otsu_threshold(counts))
