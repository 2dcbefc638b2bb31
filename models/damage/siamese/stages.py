"""The pair network as a finder and as a scorer. Neither needs torch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np

from ....core.model_card import ModelCard, RoofFinder
from ...logits import probability
from ...runtime.runners import Runner
from ..stages import DAMAGE, DESTRUCTION, FEATURES, WORST_PART, Instance, Scores, View, disc, painted

# Fields that only this scorer gives: how much a building's surroundings differ, and how its own place does.
WIDER_CHANGE, OWN_CHANGE = "wider_change", "own_change"
# A square counts as a part of a building if the building fills this much of it.
_LEAST_FILL = 0.6
_FARTHEST_RUBBLE = 60  # pixels
_AROUND_A_CORE, _CORE_FALL = np.ones((15, 15), np.uint8), 2


@dataclass(frozen=True)
class PairStages:
    runner: Runner
    card: ModelCard

    def find(self, view: View) -> list[Instance]:
        """Find roofs. Each roof pixel goes to the nearest core, so that touching roofs come apart."""
        return view.once((id(self.runner), "roofs"), lambda: self._roofs(view, cast(RoofFinder, self.card.roof_finder)))

    def _roofs(self, view: View, finder: RoofFinder) -> list[Instance]:
        edge, reach = finder.edge_logit, finder.reach
        roof, core = (cv2.resize(each, view.earliest.shape[1::-1]) for each in view.through(self.runner)[0])
        # Training does not say what nodata is, and the network often takes it for a roof.
        roof = np.where(_is_black(view.earliest), np.float32(-1), roof)
        # A cluttered roof has a faint core. One low threshold for all would join the strong cores of a dense block.
        core_edge = (cv2.dilate(core, _AROUND_A_CORE) - _CORE_FALL).clip(finder.core_logit, 0)
        cores = ((roof > edge) & (core > core_edge)).view(np.uint8)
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
            if confidence >= finder.least_confidence:
                instances.append(around._replace(mask=mask, confidence=confidence).trimmed())
        return instances

    def find_rubble(self, view: View) -> list[Instance]:
        """Find heaps of rubble that belong to no roof. The card must have a `rubble_logit`."""
        collapse, roofs = self.card.collapse, self.find(view)
        logits = cv2.resize(view.through(self.runner)[1][1], view.after.shape[1::-1])
        rubble = (logits > cast(float, collapse.rubble_logit)) & ~_is_black(view.after)
        ruins = painted([each for each in roofs if each.share_in(rubble) > 0.5], rubble.shape)
        spilled = cv2.dilate(ruins.view(np.uint8), disc(2 * collapse.rubble_spill + 1)).view(bool)
        standing = painted(roofs, rubble.shape)
        loose = (rubble & ~spilled & ~standing).view(np.uint8)
        heaps = cv2.morphologyEx(loose, cv2.MORPH_OPEN, disc(collapse.rubble_width))
        _, numbers, boxes, _ = cv2.connectedComponentsWithStats(heaps, connectivity=4)
        instances = []
        for number, (left, top, width, height, _) in enumerate(boxes[1:].tolist(), 1):
            instances.append(Instance(left, top, numbers[top : top + height, left : left + width] == number))
        return instances if view.before is None else [each for each in instances if _was_built_up(each, standing)]

    def score(self, view: View, instances: Sequence[Instance]) -> Scores:
        """Return the means of the network's outputs over each building, and the logit of its worst part."""
        maps = view.through(self.runner)[1:]
        logits, features, changes = (_means(each, len(view.after) // each.shape[1], instances) for each in maps)
        lift = self.card.collapse.lift
        damage = logits[:, 0] if lift is None else np.maximum(logits[:, 0], logits[:, 1] + lift)
        return {
            DAMAGE: damage - self.card.logit_offset,
            DESTRUCTION: logits[:, 1],
            WORST_PART: self._worst_parts(view, instances),
            FEATURES: np.hstack([features, changes]),
            WIDER_CHANGE: changes[:, 0],
            OWN_CHANGE: changes[:, 1:],
        }

    def _worst_parts(self, view: View, instances: Sequence[Instance]) -> np.ndarray:
        """Return the collapse logit of each building's worst part. Lighter damage shows on some part by chance."""
        damage, destruction = view.through(self.runner)[1]
        collapsed = cv2.resize(np.minimum(damage - self.card.logit_offset, destruction), view.after.shape[1::-1])
        in_core = np.zeros(collapsed.shape, bool)
        in_core[view.core] = True
        side, worst = self.card.collapse.part_side, np.full(len(instances), -np.inf, np.float32)
        for row, each in enumerate(instances):
            if np.count_nonzero(each.mask) > side**2:
                fill, total = (
                    cv2.blur(values.astype(np.float32), (side, side), borderType=cv2.BORDER_CONSTANT)
                    for values in (each.mask, each.mask * collapsed[each.place])
                )
                middles = (fill >= _LEAST_FILL) & in_core[each.place]
                worst[row] = np.max(total[middles] / fill[middles], initial=-np.inf)
        return worst - self.card.collapse.part_logit


def _was_built_up(heap: Instance, roofs: np.ndarray) -> bool:
    """Tell whether a roof stood near a heap. Glitter on water and freshly turned soil look like rubble too."""
    around = np.add(heap.box, np.multiply((-1, -1, 1, 1), _FARTHEST_RUBBLE))
    return bool(roofs[Instance.of_box(around.tolist(), roofs.shape).place].any())


def _is_black(rgb: np.ndarray) -> np.ndarray:
    return cv2.inRange(rgb, np.zeros(3), np.zeros(3)) > 0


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
