"""How well scores and flags tell damaged buildings from intact ones. None where a figure has no meaning."""

from __future__ import annotations

import numpy as np
from sklearn import metrics


def auc(scores: np.ndarray, damaged: np.ndarray) -> float | None:
    return float(metrics.roc_auc_score(damaged, scores)) if 0 < damaged.sum() < len(damaged) else None


def f1(flagged: np.ndarray, true: np.ndarray) -> float | None:
    return float(metrics.f1_score(true, flagged)) if (flagged | true).any() else None
