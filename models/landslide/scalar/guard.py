"""Label-free checks on whether adapting will help, which the paper does not have.

Otsu's method splits any histogram, even a plain forest's.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ...checks import Check
from ..tiles import Label, Tile

SURE = 2.0  # a logit
Predict = Callable[[np.ndarray], np.ndarray]  # from a picture to its logits


def _share(part: np.ndarray, whole: np.ndarray) -> float:
    return float((part & whole).sum() / max(1, whole.sum()))


@dataclass(frozen=True)
class Predictions:
    """A network's answer on the sample tiles."""

    maps: list[np.ndarray]  # logits, minus infinity on nodata
    logits: np.ndarray  # of the valid pixels
    tta_logits: np.ndarray  # of the same pixels, seen turned over and from higher up

    @classmethod
    def of(cls, predict: Predict, tiles: Sequence[Tile], known: Sequence[np.ndarray] = ()) -> Predictions:
        """Run both views of each tile. `known` are the tiles' logits, if the caller has them."""
        maps, turned = [], []
        for tile, logits in zip(tiles, known or (predict(tile.rgb) for tile in tiles)):
            valid = tile.labels != Label.NODATA
            maps.append(np.where(valid, logits, -np.inf))
            if maps[-1].max() > -SURE:  # Plainly empty ground is not worth a second view.
                size = tuple(math.ceil(0.75 * side) for side in valid.shape)
                view = cv2.resize(cv2.transpose(tile.rgb), size, interpolation=cv2.INTER_AREA)
                logits = cv2.resize(predict(view), valid.shape).T
            turned.append(logits[valid])
        return cls(maps, np.concatenate([each[np.isfinite(each)] for each in maps]), np.concatenate(turned))

    @property
    def flagged(self) -> np.ndarray:
        return self.logits > 0

    @property
    def tta_iou(self) -> float:
        """Return how well the two views agree."""
        return _share(self.flagged & (self.tta_logits > 0), self.flagged | (self.tta_logits > 0))

    @property
    def near_misses(self) -> float:
        """Return the ground that is a little short of the threshold, as a multiple of the ground flagged."""
        return float(((self.logits > -SURE) & ~self.flagged).sum() / max(1, self.flagged.sum()))

    def with_maps(self, maps: list[np.ndarray]) -> Predictions:
        """Return the predictions with these maps. The second view's logits move as the first's did."""
        logits = np.concatenate([each[np.isfinite(each)] for each in maps])
        return Predictions(maps, logits, self.tta_logits + logits - self.logits)


def checks_before(start: Predictions, target: Sequence[Tile]) -> list[Check]:
    """Return the conditions for trying to adapt."""
    # On `train`, two views agree at 0.82 or more where a model knows the imagery, and 0.70 or less where not.
    # On a single tile, agreement swings too widely to tell unfamiliar imagery from a few hard landslides.
    megapixels = sum(int((tile.labels != Label.NODATA).sum()) for tile in target) / 1e6
    return [
        Check("Megapixels to learn from", megapixels, 0.5, math.inf, "the imagery is too small to learn from"),
        Check(
            "Share of the ground flagged",
            float(start.flagged.mean()),
            0.01,
            math.inf,
            "it sees too few landslides here to learn from, and adapting would invent some",
        ),
        Check("Agreement between two views (IoU)", start.tta_iou, 0, 0.73, "it is already steady on this imagery"),
    ]


def checks_after(start: Predictions, adapted: Predictions) -> list[Check]:
    """Return the conditions for keeping an adapted network."""
    growth = float(adapted.flagged.sum() / max(1, start.flagged.sum()))
    return [
        Check(
            "Sure landslides kept",
            _share(adapted.flagged, start.logits > SURE),
            0.75,
            math.inf,
            "the adapted one lost landslides that it was sure of",
        ),
        Check("Growth of the flagged area", growth, 0, 5, "the adapted one flagged far more than it had any sign of"),
        Check(
            "Gain in agreement",
            adapted.tta_iou - start.tta_iou,
            0.1,
            math.inf,
            "the adapted one was hardly steadier",
        ),
    ]
