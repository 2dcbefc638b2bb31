"""Damage mapping as three swappable stages: find buildings, outline them, score them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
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
    """One window of both dates, aligned."""

    before: np.ndarray
    after: np.ndarray
    progress: Progress = field(default_factory=Progress)
    _outputs: dict[int, list[np.ndarray]] = field(default_factory=dict)

    def through(self, runner: Runner) -> list[np.ndarray]:
        """A pair network's outputs, computed once however many stages read them."""
        if id(runner) not in self._outputs:
            self._outputs[id(runner)] = runner(cv2.merge([self.before, self.after]))
        return self._outputs[id(runner)]


# The columns of a scorer's answer: two logits, and then whatever features an adaptor can learn from.
DAMAGE, DESTRUCTION, FEATURES = 0, 1, slice(2, None)
NEVER = -30.0  # the destruction logit of a scorer that does not tell that grade

Finder = Callable[[View], list[Instance]]
Outliner = Callable[[View, Sequence[Instance]], list[Instance]]
Scorer = Callable[[View, Sequence[Instance]], np.ndarray]


class Stages(NamedTuple):
    """There is no finder where footprints are given, and no outliner where the finder's own masks will do."""

    find: Finder | None
    outline: Outliner | None
    score: Scorer


def binary_answer(logits: np.ndarray, features: np.ndarray) -> np.ndarray:
    return np.column_stack([logits, np.full(len(logits), NEVER), features])


def averaged(*scorers: Scorer) -> Scorer:
    def score(view: View, patches: Sequence[Instance]) -> np.ndarray:
        answers = [scorer(view, patches) for scorer in scorers]
        logits = np.mean([answer[:, DAMAGE] for answer in answers], axis=0)
        return binary_answer(logits, np.hstack([answer[:, FEATURES] for answer in answers]))

    return score
