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
from ..stages import DAMAGE, Instance, View

# The last columns of the scorer's answer.
WIDER_CHANGE, OWN_CHANGE = -65, slice(-64, None)


@dataclass(frozen=True)
class PairStages:
    runner: Runner
    card: ModelCard

    def find(self, view: View) -> list[Instance]:
        """Each roof pixel goes to the nearest core, so that touching roofs come apart."""
        edge, least_confidence, reach = astuple(cast(RoofFinder, self.card.roof_finder))
        roof, core = (cv2.resize(each, view.before.shape[1::-1]) for each in view.through(self.runner)[0])
        # Training does not say what nodata is, and the network often takes it for a roof.
        roof = np.where(cv2.inRange(view.before, np.zeros(3), np.zeros(3)), np.float32(-1), roof)
        cores = (np.minimum(roof - edge, core) > 0).view(np.uint8)
        _, numbers, boxes, _ = cv2.connectedComponentsWithStats(cores)
        distances, nearest = cv2.distanceTransformWithLabels(1 - cores, cv2.DIST_L2, 3)
        nearest *= (roof > edge) & (distances <= reach)
        patches = []
        for number, (left, top, width, height, _) in enumerate(boxes[1:].tolist(), 1):
            around = Instance.of_box(
                (left - reach, top - reach, left + width + reach, top + height + reach), roof.shape
            )
            owners = nearest[around.place]
            mask = owners == owners[numbers[around.place] == number][0]
            confidence = float(probability(roof[around.place][mask]).mean())
            if confidence >= least_confidence:
                patches.append(around._replace(mask=mask, confidence=confidence).trimmed())
        return patches

    def score(self, view: View, patches: Sequence[Instance]) -> np.ndarray:
        _, *maps = view.through(self.runner)
        answer = np.hstack([_means(each, len(view.before) // each.shape[1], patches) for each in maps])
        answer[:, DAMAGE] -= self.card.logit_offset
        return answer


def _means(maps: np.ndarray, stride: int, patches: Sequence[Instance]) -> np.ndarray:
    means = np.empty((len(patches), len(maps)), np.float32)
    for row, patch in zip(means, patches):
        (top, down), (left, across) = divmod(patch.top, stride), divmod(patch.left, stride)
        height, width = -(-(down + patch.mask.shape[0]) // stride), -(-(across + patch.mask.shape[1]) // stride)
        roof = np.zeros((height * stride, width * stride), np.float32)
        roof[down : down + patch.mask.shape[0], across : across + patch.mask.shape[1]] = patch.mask
        weights = cv2.resize(roof, (width, height), interpolation=cv2.INTER_AREA)
        row[:] = np.einsum("cyx,yx->c", maps[:, top : top + height, left : left + width], weights / weights.sum())
    return means
