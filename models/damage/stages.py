"""Damage mapping as three swappable stages: find buildings, outline them, score them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import NamedTuple

import cv2
import numpy as np

from ...core.progress import Progress
from ..runtime.runners import Runner


class Instance(NamedTuple):
    """A building, as a mask at a place in a view."""

    left: int
    top: int
    mask: np.ndarray
    confidence: float = 1.0

    @property
    def box(self) -> tuple[int, int, int, int]:
        return self.left, self.top, self.left + self.mask.shape[1], self.top + self.mask.shape[0]

    @property
    def place(self) -> tuple[slice, slice]:
        left, top, right, bottom = self.box
        return slice(top, bottom), slice(left, right)

    @classmethod
    def of_box(cls, box: Sequence[float], shape: Sequence[int], confidence: float = 1.0) -> Instance:
        """At least a pixel, and inside a view of that shape."""
        left, top = (min(max(0, math.floor(low)), side - 1) for low, side in zip(box[:2], shape[1::-1]))
        right, bottom = (min(math.ceil(high), side) for high, side in zip(box[2:], shape[1::-1]))
        return cls(left, top, np.ones((max(1, bottom - top), max(1, right - left)), bool), confidence)

    def trimmed(self) -> Instance:
        """The mask must not be empty."""
        rows, columns = (np.flatnonzero(self.mask.any(axis=axis)) for axis in (1, 0))
        mask = self.mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].copy()
        return Instance(self.left + int(columns[0]), self.top + int(rows[0]), mask, self.confidence)


@dataclass(frozen=True)
class View:
    """One window of the imagery, with its dates aligned."""

    before: np.ndarray | None
    after: np.ndarray
    progress: Progress = field(default_factory=Progress)
    _outputs: dict[int, list[np.ndarray]] = field(default_factory=dict)

    @property
    def dates(self) -> list[np.ndarray]:
        return [self.after] if self.before is None else [self.before, self.after]

    @property
    def earliest(self) -> np.ndarray:
        """The date on which buildings are found."""
        return self.dates[0]

    def through(self, runner: Runner) -> list[np.ndarray]:
        """Return a pair network's outputs, computed once however many stages read them."""
        if id(runner) not in self._outputs:
            self._outputs[id(runner)] = runner(cv2.merge(self.dates))
        return self._outputs[id(runner)]


# A scorer's fields, each with a row for each building: two logits, and the features that an adaptor learns from.
# One that cannot tell destroyed from damaged leaves out the second. A scorer may add fields of its own.
DAMAGE, DESTRUCTION, FEATURES = "damage", "destruction", "features"
Scores = dict[str, np.ndarray]

Finder = Callable[[View], list[Instance]]
Outliner = Callable[[View, Sequence[Instance]], list[Instance]]
Scorer = Callable[[View, Sequence[Instance]], Scores]


def averaged(*scorers: Scorer) -> Scorer:
    """Return a scorer with the mean logit of these, and all their features."""

    def score(view: View, instances: Sequence[Instance]) -> Scores:
        logits, features = zip(*(itemgetter(DAMAGE, FEATURES)(scorer(view, instances)) for scorer in scorers))
        return {DAMAGE: np.mean(logits, axis=0), FEATURES: np.hstack(features)}

    return score
