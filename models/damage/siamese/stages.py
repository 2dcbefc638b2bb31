"""The pair network as a finder and as a scorer. Neither needs torch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import cast

import cv2
import numpy as np

from ....core.model_card import ModelCard, RoofFinder
from ...logits import probability
from ...runtime.runners import Runner
from ..stages import DAMAGE, DESTRUCTION, FEATURES, Instance, Scores, View

# Fields that only this scorer gives: how much a building's surroundings differ, and how its own place does.
WIDER_CHANGE, OWN_CHANGE = "wider_change", "own_change"


@dataclass(frozen=True)
class PairStages:
    runner: Runner
    card: ModelCard

    def find(self, view: View) -> list[Instance]:
        """Find roofs. Each roof pixel goes to the nearest core, so that touching roofs come apart."""
        edge, least_confidence, reach = astuple(cast(RoofFinder, self.card.roof_finder))
        roof, core = (cv2.resize(each, view.earliest.shape[1::-1]) for each in view.through(self.runner)[0])
        # Training does not say what nodata is, and the network often takes it for a roof.
        roof = np.where(cv2.inRange(view.earliest, np.zeros(3), np.zeros(3)), np.float32(-1), roof)
        cores = (np.minimum(roof - edge, core) > 0).view(np.uint8)
        _, numbers, boxes, _ = cv2.connectedComponentsWithStats(cores)
        distances, nearest = cv2.distanceTransformWithLabels(1 - cores, cv2.DIST_L2, 3)
        nearest *= (roof > edge) & (distances <= reach)
        instances = []
        for number, (left, top, width, height, _) in enumerate(boxes[1:].tolist(), 1):
            around = Instance.of_box(
                (left - reach, top - reach, left + width + reach, top + height + reach), roof.shape
            )
            owners = nearest[around.place]
            mask = owners == owners[numbers[around.place] == number][0]
            confidence = float(probability(roof[around.place][mask]).mean())
            if confidence >= least_confidence:
                instances.append(around._replace(mask=mask, confidence=confidence).trimmed())
        return instances

    def score(self, view: View, instances: Sequence[Instance]) -> Scores:
        """Return the means of the network's outputs over each building."""
        maps = view.through(self.runner)[1:]
        logits, features, changes = (_means(each, len(view.after) // each.shape[1], instances) for each in maps)
        return {
            DAMAGE: logits[:, 0] - self.card.logit_offset,
            DESTRUCTION: logits[:, 1],
            FEATURES: np.hstack([features, changes]),
            WIDER_CHANGE: changes[:, 0],
            OWN_CHANGE: changes[:, 1:],
        }


def _means(maps: np.ndarray, stride: int, instances: Sequence[Instance]) -> np.ndarray:
    means = np.empty((len(instances), len(maps)), np.float32)
    for row, instance in zip(means, instances):
        (top, down), (left, across) = divmod(instance.top, stride), divmod(instance.left, stride)
        height, width = -(-(down + instance.mask.shape[0]) // stride), -(-(across + instance.mask.shape[1]) // stride)
        roof = np.zeros((height * stride, width * stride), np.float32)
        roof[down : down + instance.mask.shape[0], across : across + instance.mask.shape[1]] = instance.mask
        weights = cv2.resize(roof, (width, height), interpolation=cv2.INTER_AREA)
        row[:] = np.einsum("cyx,yx->c", maps[:, top : top + height, left : left + width], weights / weights.sum())
    return means
