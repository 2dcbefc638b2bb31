"""Damage mapping as three swappable stages: find buildings, outline them, score them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

import cv2
import numpy as np

from ...core.progress import Progress
from ..runtime.runners import Runner

Answer = TypeVar("Answer")


class Instance(NamedTuple):
    """A building, as a mask at a place in a view."""

    left: int
    top: int
    mask: np.ndarray
    confidence: float = 1.0
    proposal: tuple[int, int, int, int] | None = None  # the finder's box, where an outliner has redrawn the mask

    @property
    def box(self) -> tuple[int, int, int, int]:
        return self.left, self.top, self.left + self.mask.shape[1], self.top + self.mask.shape[0]

    @property
    def place(self) -> tuple[slice, slice]:
        left, top, right, bottom = self.box
        return slice(top, bottom), slice(left, right)

    @classmethod
    def of_box(cls, box: Sequence[float], shape: Sequence[int], confidence: float = 1.0) -> Instance:
        """Make an instance that fills a box: at least a pixel, and inside a view of that shape."""
        left, top = (min(max(0, math.floor(low)), side - 1) for low, side in zip(box[:2], shape[1::-1]))
        right, bottom = (min(math.ceil(high), side) for high, side in zip(box[2:], shape[1::-1]))
        return cls(left, top, np.ones((max(1, bottom - top), max(1, right - left)), bool), confidence)

    def share_in(self, pixels: np.ndarray) -> float:
        """Return how much of it lies on the marked pixels of its view."""
        return float(pixels[self.place][self.mask].mean())

    def trimmed(self) -> Instance:
        """Return the instance without its mask's empty margin. The mask must not be empty."""
        rows, columns = (np.flatnonzero(self.mask.any(axis=axis)) for axis in (1, 0))
        mask = self.mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].copy()
        return self._replace(left=self.left + int(columns[0]), top=self.top + int(rows[0]), mask=mask)


def painted(instances: Sequence[Instance], shape: Sequence[int]) -> np.ndarray:
    """Return the pixels of a view that any of these covers."""
    covered = np.zeros(shape[:2], bool)
    for each in instances:
        covered[each.place] |= each.mask
    return covered


def disc(diameter: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (diameter, diameter))


@dataclass(frozen=True)
class View:
    """One window of the imagery, with its dates aligned."""

    before: np.ndarray | None
    after: np.ndarray
    progress: Progress = field(default_factory=Progress)
    core: tuple[slice, slice] = (slice(None), slice(None))  # the rest is context, which another view answers for
    _answers: dict[object, Any] = field(default_factory=dict)

    @property
    def dates(self) -> list[np.ndarray]:
        return [self.after] if self.before is None else [self.before, self.after]

    @property
    def earliest(self) -> np.ndarray:
        """Return the picture in which buildings are found: the before image, if there is one."""
        return self.dates[0]

    def through(self, runner: Runner) -> list[np.ndarray]:
        """Return a pair network's outputs."""
        return self.once(id(runner), lambda: runner(cv2.merge(self.dates)))

    def once(self, key: object, compute: Callable[[], Answer]) -> Answer:
        """Return an answer that is computed once, however many stages ask for it."""
        if key not in self._answers:
            self._answers[key] = compute()
        return self._answers[key]


# A scorer's fields, each with a row for each building: two logits, and the features that an adaptor learns from.
# One that cannot tell destroyed from damaged leaves out the second. A scorer may add fields of its own.
DAMAGE, DESTRUCTION, FEATURES = "damage", "destruction", "features"
# The damage logit that a building's worst part alone would give it. It counts where it is above the whole building's.
WORST_PART = "worst_part"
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
