"""Place a trained model's threshold, and decide whether it is better than the model that it started from."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ....models.damage.stages import DAMAGE, FEATURES, Scores
from ....models.damage.tiles import Kind
from ....models.damage.verdicts import Buildings, correct, standardised
from ....models.logits import probability

# The share of the ungraded buildings by which a model's likely errors may grow. It is judged by the starting one.
_MOST_DRIFT = 0.1


class Yardstick(NamedTuple):
    """What a model should say of each building.

    Reviewed buildings are often the borderline ones, and a threshold that suits only them wrecks the rest of the map.
    So the others count too, as the starting model sees them once it is corrected by the grades.
    """

    chances: np.ndarray  # of damage: 0 or 1 where graded, and NaN where not in view
    is_graded: np.ndarray
    is_held: np.ndarray  # graded, and not trained on

    @classmethod
    def of(cls, grades: np.ndarray, held: np.ndarray, starting: Scores, places: np.ndarray) -> Yardstick:
        """Make one from the user's kinds, the rows held back, the starting scores, and places in metres."""
        seen, is_graded = np.isfinite(starting[DAMAGE]), grades != Kind.UNGRADED
        is_held, damaged = np.isin(np.arange(len(grades)), held), grades > Kind.INTACT
        buildings = Buildings(
            starting[DAMAGE][seen].astype(float), standardised(starting[FEATURES][seen]), places[seen]
        )
        rows, chances = np.flatnonzero((is_graded & ~is_held)[seen]), np.full(len(grades), np.nan)
        chances[seen] = probability(correct(buildings, rows, damaged[seen][rows]).logits)
        return cls(np.where(is_graded, damaged, chances), is_graded, is_held)

    def best_offset(self, logits: np.ndarray) -> float:
        """Return the threshold with the fewest likely errors. The graded and the ungraded buildings weigh the same."""
        known = np.isfinite(logits + self.chances)
        taught, ungraded = known & self.is_graded & ~self.is_held, known & ~self.is_graded
        if not taught.any():
            return 0.0
        weights = taught / taught.sum() + ungraded / max(1, ungraded.sum())
        order = np.flatnonzero(weights)[np.argsort(logits[weights > 0])]
        # Moving the threshold past a building unflags it.
        errors = np.cumsum([0, *(weights[order] * (2 * self.chances[order] - 1))])
        edges = np.r_[logits[order[0]] - 1, logits[order], logits[order[-1]] + 1]
        best = int(errors.argmin())
        return float(np.clip(0, *np.percentile(edges[best : best + 2], (25, 75))))

    def errors(self, logits: np.ndarray, rows: np.ndarray) -> float:
        """Return the share of these buildings that is likely to be flagged wrongly, or missed."""
        wrong = np.where(logits >= 0, 1 - self.chances, self.chances)[rows & np.isfinite(logits + self.chances)]
        return float(wrong.mean()) if len(wrong) else 0.0

    def objection(self, before: np.ndarray, after: np.ndarray) -> str | None:
        """Return why a trained model's logits are worse than the starting model's, or None if they are not."""
        for rows, tolerance, words in (
            (self.is_held, 0.0, "it has {after:.0%} of the held-back grades wrong, against {before:.0%}"),
            (self.is_graded, 0.0, "it has {after:.0%} of your grades wrong, against {before:.0%}"),
            (~self.is_graded, _MOST_DRIFT, "it changes many buildings that your grades say nothing about"),
        ):
            was, now = self.errors(before, rows), self.errors(after, rows)
            if self.is_graded.any() and now > was + tolerance:
                return words.format(before=was, after=now)
        return None
