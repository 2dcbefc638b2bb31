"""How well scores and flags tell damaged buildings from intact ones. None where a figure has no meaning."""

from __future__ import annotations

import numpy as np


def auc(scores: np.ndarray, damaged: np.ndarray) -> float | None:
    """The chance that a damaged building scores above an intact one, with ties as half."""
    if damaged.all() or not damaged.any():
        return None
    intact = np.sort(scores[~damaged])
    below = np.searchsorted(intact, scores[damaged], "left") + np.searchsorted(intact, scores[damaged], "right")
    return float(below.mean() / 2 / len(intact))


def f1(flagged: np.ndarray, true: np.ndarray) -> float | None:
    return float(2 * (flagged & true).sum() / (flagged.sum() + true.sum())) if (flagged | true).any() else None
