"""The damage pipeline: find, outline and score buildings, block by block."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import shapely

from ...core.errors import OptionError
from ...core.model_card import BEFORE, model_label
from ...core.progress import Progress
from ...models.damage.stages import DAMAGE, DESTRUCTION, FEATURES, WORST_PART, Instance, Scorer, Scores, View
from ...models.runtime.devices import pick_device
from ..raster.grid import Block
from ..raster.stack import StackPixels
from ..tiling.block_runs import BlockRuns, Coverage
from ..tiling.journal import digest
from .config import DamageModel, PipelineConfig
from .finders import FOOTPRINT, FOUND, RUBBLE, BuildingFinder, Detections, Gaps
from .inputs import PipelineInputs
from .stages import FINDERS, OUTLINERS, SCORERS, Models

# With less of it in view, "No visible damage" would be a guess.
LEAST_SEEN = 0.75
# A field that can be asked for in `extra`: the scorer's features, few enough to be stored with each building.
STORED_FEATURES, _MOST_STORED = "stored_features", 128


class Pieces(NamedTuple):
    """What one block knows of each building that reaches into its core."""

    keys: np.ndarray
    areas: np.ndarray  # inside the core
    seen: np.ndarray  # the part of that with imagery on every date
    confidences: np.ndarray
    scores: Scores  # with rows only for the pieces that were seen


class Findings(NamedTuple):
    """In the grid's pixels. Any footprints come first, with a building for each of their rows."""

    buildings: np.ndarray
    confidences: np.ndarray
    scores: Scores  # NaN where not analysed; `DAMAGE` and `DESTRUCTION` are always there
    origins: np.ndarray

    def take(self, chosen: np.ndarray) -> Findings:
        scores = {name: values[chosen] for name, values in self.scores.items()}
        return Findings(self.buildings[chosen], self.confidences[chosen], scores, self.origins[chosen])


class Pipeline:
    """`device` may be "auto", since each worker of a cluster chooses its own and loads its own stages.

    With footprints, the finder gives the buildings that they lack. Those are scored only if `adds_missing`.
    """

    def __init__(
        self,
        config: PipelineConfig,
        inputs: PipelineInputs,
        model: DamageModel,
        device: str,
        progress: Progress,
        exact: bool = False,
        adds_missing: bool = True,
    ) -> None:
        self._choices = (config, inputs, model, device, progress, exact, adds_missing)
        self._inputs, self._progress = inputs, progress
        models = Models(config, model, list(inputs.pair.scenes), pick_device(device), exact, progress)
        if config.adaptor:
            models.need([BEFORE], "A trained model's adaptor")
        models.need(SCORERS[config.scorer].dates, f"The scorer '{config.scorer}'")  # Before any download.
        self._finders = _finders(models, inputs)
        self._scored = list(self._finders) if adds_missing or not inputs.footprints else [FOOTPRINT]
        self._scorer: Scorer = SCORERS[config.scorer].load(models)
        weights = None
        if config.adaptor:
            models.facts["Adaptor"] = f"that of {model_label(model.folder, model.card)}."
            self._scorer = config.adaptor.after(self._scorer)
            weights = digest(part for layer in config.adaptor.layers for part in layer)
        self.facts = models.facts
        self.feature_source = f"{model_label(model.folder, model.card)}, {config.scorer}, {len(models.dates)} date(s)"
        shapes = digest(
            shapely.to_wkb([inputs.area, *(inputs.footprints.tree.geometries if inputs.footprints else ())])
        )
        self._settings = (replace(config, adaptor=None), weights, models.facts, models.stamps, shapes, self._scored)

    def __reduce__(self) -> tuple[Any, ...]:
        return Pipeline, self._choices

    def run(
        self, blocks: Sequence[Block], runs: BlockRuns, progress: Progress, extra: Collection[str] = ()
    ) -> tuple[Findings, Coverage]:
        """Find and score the buildings. Of the scorer's other fields, which can be large, only `extra` are kept."""
        pair, fields = self._inputs.pair, (DAMAGE, DESTRUCTION, WORST_PART, *extra)
        function, settings = partial(self._assess_block, fields), (self._settings, fields)
        coverage = runs.cover(pair, self._inputs.area, blocks, function, settings, progress).check(pair)
        return self._gather(coverage.answers), coverage._replace(answers=[])

    def _assess_block(self, fields: Sequence[str], pixels: StackPixels, block: Block) -> dict[str, Pieces]:
        """Return the pieces of each origin that has any."""
        view = View(pixels.rasters.get(BEFORE), pixels.after, self._progress, block.core.within(block.window))
        valid, in_core, by_origin = pixels.valid, np.zeros(pixels.valid.shape, bool), {}
        in_core[view.core] = True
        for origin, finder in self._finders.items():
            keys, polygons, instances = finder.find(view, block, in_core)
            if not instances:
                continue
            areas = shapely.area(shapely.clip_by_rect(polygons, *block.core))
            seen = areas * [_share_seen(each, valid, in_core) for each in instances] * (origin in self._scored)
            visible = [each._replace(mask=each.mask & valid[each.place]) for each, area in zip(instances, seen) if area]
            scores = self._scorer(view, visible) if visible else {}
            if visible and STORED_FEATURES in fields:
                scores = scores | {STORED_FEATURES: _projected(scores[FEATURES])}
            kept = {name: scores[name].astype(np.float32) for name in fields if name in scores}
            by_origin[origin] = Pieces(keys, areas, seen, np.array([each.confidence for each in instances]), kept)
        return by_origin

    def _gather(self, by_block: Sequence[dict[str, Pieces]]) -> Findings:
        scored = (pieces.scores for block in by_block for pieces in block.values() if pieces.scores)
        shapes = {DAMAGE: (), DESTRUCTION: ()} | {name: each.shape[1:] for name, each in next(scored, {}).items()}
        buildings, confidences, scores = zip(
            *(
                _unite(finder, [block[origin] for block in by_block if origin in block], shapes)
                for origin, finder in self._finders.items()
            )
        )
        origins = np.repeat(np.array(list(self._finders), object), list(map(len, buildings)))
        joined = {name: np.concatenate([each[name] for each in scores]) for name in shapes}
        if WORST_PART in joined:
            joined[DAMAGE] = np.maximum(joined[DAMAGE], joined.pop(WORST_PART))
        # The damage logit is trained on buildings alone, so it can be low on rubble that lies on none.
        joined[DAMAGE] = np.where(origins == RUBBLE, np.maximum(joined[DAMAGE], joined[DESTRUCTION]), joined[DAMAGE])
        return Findings(np.concatenate(buildings), np.concatenate(confidences), joined, origins)


def _finders(models: Models, inputs: PipelineInputs) -> dict[str, BuildingFinder]:
    """Return the sources of buildings, by the origin that each gives."""
    config, footprints = models.config, inputs.footprints
    finders: dict[str, BuildingFinder] = {FOOTPRINT: footprints} if footprints else {}
    if config.finder == "none":
        if not footprints:
            raise OptionError("With the finder 'none' there are no buildings; give footprints, or choose a finder.")
        return finders
    finder = models.load(FINDERS, config.finder)
    roofs = models.pair_network.card.roof_finder if config.finder == "pair" else None
    gaps = Gaps(footprints, inputs.pair.grid.gsd, roofs.sure_confidence if roofs else 0.0) if footprints else None
    finders[FOUND] = Detections(finder, models.load(OUTLINERS, "sam" if config.uses_sam else "none"), inputs.area, gaps)
    if config.maps_rubble and models.pair_network.card.collapse.rubble_logit is not None:
        finders[RUBBLE] = Detections(models.pair_network.find_rubble, models.load(OUTLINERS, "none"), inputs.area, gaps)
    return finders


def _unite(
    finder: BuildingFinder, by_block: Sequence[Pieces], shapes: dict[str, tuple[int, ...]]
) -> tuple[np.ndarray, np.ndarray, Scores]:
    """Return whole buildings, their confidences, and their scores of these names and shapes.

    A score is the mean of the pieces', by the area seen of each. The worst part is the worst of any piece.
    """
    columns = [each[:4] for each in by_block] or [(np.empty(0, int),) * 4]
    keys, areas, pieces_seen, pieces_confidences = map(np.concatenate, zip(*columns))
    blocks = np.repeat(np.arange(len(by_block)), [len(each.areas) for each in by_block])
    owners, buildings, areas = finder.unite(keys, blocks, areas)
    seen, confidences = np.bincount(owners, pieces_seen, len(buildings)), np.zeros(len(buildings))
    np.maximum.at(confidences, owners, pieces_confidences)
    owners, pieces_seen = owners[pieces_seen > 0], pieces_seen[pieces_seen > 0]
    weights = (pieces_seen / seen[owners]).astype(np.float32)
    scores = {name: np.full((len(buildings), *shape), np.nan, np.float32) for name, shape in shapes.items()}
    for name, column in scores.items():
        if values := [each.scores[name] for each in by_block if name in each.scores]:
            if name == WORST_PART:
                np.fmax.at(column, owners, np.concatenate(values))
            else:
                column[:] = 0
                np.add.at(column, owners, (np.concatenate(values).T * weights).T)
            column[~((seen >= LEAST_SEEN * areas) & (seen > 0))] = np.nan
    return buildings, confidences, scores


def _projected(features: np.ndarray) -> np.ndarray:
    """Return at most `_MOST_STORED` columns. A fixed random projection keeps the distances between buildings."""
    if (count := features.shape[1]) <= _MOST_STORED:
        return features
    # Not `default_rng`, whose stream may change between releases of NumPy.
    return features @ np.random.RandomState(0).standard_normal((count, _MOST_STORED)).astype(np.float32) / count**0.5


def _share_seen(instance: Instance, valid: np.ndarray, in_core: np.ndarray) -> float:
    own = instance.mask & in_core[instance.place]
    own = own if own.any() else instance.mask
    return np.count_nonzero(own & valid[instance.place]) / np.count_nonzero(own)
