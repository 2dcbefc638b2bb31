"""ADAPT: a new head for the pair network, self-trained on the pair at hand.

On a kind of damage that it never saw, the network flags little and orders the rest poorly, though its features
still differ. The head only reorders: as many buildings are flagged as before, so it cannot invent a disaster.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ...checks import Check, first_failure
from ..adaptor import SUREST
from ..stages import DAMAGE, Scores
from .stages import OWN_CHANGE, WIDER_CHANGE

ADAPTATION_FIELDS = (WIDER_CHANGE, OWN_CHANGE)
SURE = 2.0  # a logit
# Neighbours share a flood or a gust. In metres, and as a weight beside a building's own score.
_NEAR, _NEIGHBOURS, _NEIGHBOURS_WEIGHT = 100.0, 80, 0.7
_RIDGE = 5.0


class Outcome(NamedTuple):
    adapted: bool
    verdict: str
    logits: np.ndarray


def adapt(scores: Scores, places: np.ndarray) -> Outcome:
    """Reorder the unsure buildings' logits. `scores` are NaN where not analysed, and `places` are in metres."""
    logits = scores[DAMAGE].copy()
    rows = np.flatnonzero(np.isfinite(logits))
    start = logits[rows]
    failure = first_failure(_checks(start))
    if len(rows) and not scores.keys() >= set(ADAPTATION_FIELDS):
        failure = "only the pair network's scores can be adapted, and this model has another scorer"
    if failure:
        return Outcome(False, f"Kept the starting model: {failure}.", logits)
    teacher = _standard(start) + _standard(scores[WIDER_CHANGE][rows])
    both = teacher + teacher.std() * _standard(_student(_standard(scores[OWN_CHANGE][rows]), teacher))
    smoothed = both + _NEIGHBOURS_WEIGHT * _among_neighbours(both, places[rows])
    unsure = np.flatnonzero(start < SURE)
    logits[rows[unsure[np.argsort(smoothed[unsure], kind="stable")]]] = np.sort(start[unsure])
    changed = np.count_nonzero((logits[rows] >= 0) & (start < 0))
    verdict = (
        f"Adapted the model: it reordered {len(unsure):,} buildings, and flags {changed:,} others instead. "
        "It is unsure on this event and probably misses damage; check the highest scores among the unflagged."
    )
    return Outcome(True, verdict, logits)


def _checks(logits: np.ndarray) -> list[Check]:
    """Return the conditions for adapting. On `train`, a new kind of event has 2 to 6% flagged, a fifth surely."""
    flagged, sure = int((logits >= 0).sum()), int((logits >= SURE).sum())
    share = flagged / max(1, len(logits))
    return [
        Check("Buildings", len(logits), 300, math.inf, "there are too few buildings to learn from"),
        Check("Share flagged", share, 0.005, math.inf, "it sees too little damage here to learn from"),
        Check("Share flagged", share, 0, 0.12, "it already sees this event's damage"),
        Check("Share of those sure", sure / max(1, flagged), 0, 0.4, "it is already sure of this event's damage"),
    ]


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-3)


def _student(features: np.ndarray, teacher: np.ndarray) -> np.ndarray:
    """Return the logits of a logistic regression on the teacher's surest tenth at each end."""
    from sklearn.linear_model import LogisticRegression  # Slow to import, and mapping does without it.

    order, count = np.argsort(teacher, kind="stable"), int(SUREST * len(teacher))
    regression = LogisticRegression(C=1 / (_RIDGE * 2 * count), solver="newton-cholesky", tol=1e-8)
    regression.fit(features[np.r_[order[:count], order[-count:]]].astype(float), np.arange(2 * count) >= count)
    return regression.decision_function(features)


def _among_neighbours(scores: np.ndarray, places: np.ndarray) -> np.ndarray:
    from scipy.spatial import KDTree  # Takes a third of a second to import.

    tree, means = KDTree(places), []
    for some in np.array_split(places, math.ceil(len(places) / 20_000)):
        distances, rows = tree.query(some, _NEIGHBOURS)
        means.append(np.average(scores[rows], axis=1, weights=np.exp(-0.5 * (distances / _NEAR) ** 2)))
    return np.concatenate(means)
