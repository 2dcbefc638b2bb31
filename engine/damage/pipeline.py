"""The damage pipeline: find, outline and score buildings, block by block."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import shapely

from ...core.model_card import BEFORE, model_label
from ...core.progress import Progress
from ...models.damage.stages import DAMAGE, DESTRUCTION, Instance, Scorer, Scores, View
from ...models.runtime.devices import pick_device
from ..raster.grid import Block
from ..raster.stack import StackPixels
from ..tiling.block_runs import BlockRuns, Coverage
from ..tiling.journal import digest
from .config import DamageModel, PipelineConfig
from .finders import Detections
from .inputs import PipelineInputs
from .stages import FINDERS, OUTLINERS, SCORERS, Models

# With less of it in view, "No visible damage" would be a guess.
LEAST_SEEN = 0.75


class Pieces(NamedTuple):
    """What one block knows of each building that reaches into its core."""

    keys: np.ndarray
    areas: np.ndarray  # inside the core
    seen: np.ndarray  # the part of that with imagery on every date
    confidences: np.ndarray
    scores: Scores  # with rows only for the pieces that were seen


class Findings(NamedTuple):
    """In the grid's pixels. With footprints, there is a building for each of their rows."""

    buildings: np.ndarray
    confidences: np.ndarray
    scores: Scores  # NaN where not analysed; `DAMAGE` and `DESTRUCTION` are always there


class Pipeline:
    """`device` may be "auto", since each worker of a cluster chooses its own and loads its own stages."""

    def __init__(
        self,
        config: PipelineConfig,
        inputs: PipelineInputs,
        model: DamageModel,
        device: str,
        progress: Progress,
        exact: bool = False,
    ) -> None:
        self._choices, self._inputs, self._progress = (config, inputs, model, device, progress, exact), inputs, progress
        models = Models(config, model, list(inputs.pair.scenes), pick_device(device), exact, progress)
        self._finder = inputs.footprints or Detections(
            models.load(FINDERS, config.finder),
            models.load(OUTLINERS, "sam" if config.uses_sam else "none"),
            inputs.area,
        )
        self._scorer: Scorer = models.load(SCORERS, config.scorer)
        weights = None
        if config.adaptor:
            models.facts["Adaptor"] = f"that of {model_label(model.folder, model.card)}."
            self._scorer = config.adaptor.after(self._scorer)
            weights = digest(part for layer in config.adaptor.layers for part in layer)
        self.facts = models.facts
        shapes = digest(
            shapely.to_wkb([inputs.area, *(inputs.footprints.tree.geometries if inputs.footprints else ())])
        )
        self._settings = (replace(config, adaptor=None), weights, models.facts, models.stamps, shapes)

    def __reduce__(self) -> tuple[Any, ...]:
        return Pipeline, self._choices

    def run(
        self, blocks: Sequence[Block], runs: BlockRuns, progress: Progress, extra: Collection[str] = ()
    ) -> tuple[Findings, Coverage]:
        """Find and score the buildings. Of the scorer's other fields, which can be large, only `extra` are kept."""
        pair, fields = self._inputs.pair, (DAMAGE, DESTRUCTION, *extra)
        function, settings = partial(self._assess_block, fields), (self._settings, fields)
        coverage = runs.cover(pair, self._inputs.area, blocks, function, settings, progress).check(pair)
        return self._gather([pieces for pieces in coverage.answers if pieces]), coverage._replace(answers=[])

    def _assess_block(self, fields: Sequence[str], pixels: StackPixels, block: Block) -> Pieces | None:
        view, valid = View(pixels.rasters.get(BEFORE), pixels.after, self._progress), pixels.valid
        in_core = np.zeros(valid.shape, bool)
        in_core[block.core.within(block.window)] = True
        keys, polygons, instances = self._finder.find(view, block, in_core)
        if not instances:
            return None
        areas = shapely.area(shapely.clip_by_rect(polygons, *block.core))
        seen = areas * [_share_seen(each, valid, in_core) for each in instances]
        visible = [each._replace(mask=each.mask & valid[each.place]) for each, area in zip(instances, seen) if area]
        scores = self._scorer(view, visible) if visible else {}
        kept = {name: scores[name].astype(np.float32) for name in fields if name in scores}
        return Pieces(keys, areas, seen, np.array([each.confidence for each in instances]), kept)

    def _gather(self, by_block: Sequence[Pieces]) -> Findings:
        """A building's score is the mean of its pieces', by the area seen of each."""
        columns = [each[:4] for each in by_block] or [(np.empty(0, int),) * 4]
        keys, areas, pieces_seen, pieces_confidences = map(np.concatenate, zip(*columns))
        blocks = np.repeat(np.arange(len(by_block)), [len(each.areas) for each in by_block])
        owners, buildings, areas = self._finder.unite(keys, blocks, areas)
        seen, confidences = np.bincount(owners, pieces_seen, len(buildings)), np.zeros(len(buildings))
        np.maximum.at(confidences, owners, pieces_confidences)
        scored = [each.scores for each in by_block if each.scores]
        owners, pieces_seen = owners[pieces_seen > 0], pieces_seen[pieces_seen > 0]
        weights = (pieces_seen / seen[owners]).astype(np.float32)
        scores = {name: np.full(len(buildings), np.nan, np.float32) for name in (DAMAGE, DESTRUCTION)}
        for name in scored[0] if scored else ():
            values = np.concatenate([each[name] for each in scored])
            scores[name] = np.zeros((len(buildings), *values.shape[1:]), np.float32)
            np.add.at(scores[name], owners, (values.T * weights).T)
            scores[name][~((seen >= LEAST_SEEN * areas) & (seen > 0))] = np.nan
        return Findings(buildings, confidences, scores)


def _share_seen(instance: Instance, valid: np.ndarray, in_core: np.ndarray) -> float:
    own = instance.mask & in_core[instance.place]
    own = own if own.any() else instance.mask
    return np.count_nonzero(own & valid[instance.place]) / np.count_nonzero(own)
