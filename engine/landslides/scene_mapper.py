"""One scene through one landslide model, block by block."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import shapely

from ...core.model_card import Tiling, fingerprint
from ...core.progress import Progress
from ...models.logits import logit, probability
from ...models.runtime.devices import pick_device, uses_int8
from ...models.runtime.portable import ModelFolder
from ...models.runtime.runners import Runner, load_runner
from ..output.score_raster import ScoreRaster, as_steps
from ..raster.grid import Block, Box, Grid
from ..raster.ground import apply_affine
from ..raster.scene import Scene
from ..tiling.block_runs import BlockRuns
from ..tiling.blocks import blocks_in
from ..vector.polygons import CAP, Outlines, Shapes, join, outline, outline_mask, with_rim
from .second_look import look_again


class MappedBlock(NamedTuple):
    core: Box
    landslides: Outlines
    analysed: Outlines
    scores: np.ndarray | None  # for the probability raster


class SceneMap(NamedTuple):
    """In the scene's CRS."""

    landslides: Shapes
    analysed: np.ndarray
    met_cloud: bool


class _Answer(NamedTuple):
    block: MappedBlock | None
    met_cloud: bool


@dataclass(frozen=True)
class Method:
    """How a scene is mapped. `device` may be "auto", since each worker of a cluster chooses its own."""

    model: ModelFolder
    device: str
    exact: bool
    threshold: float
    second_look: bool

    @property
    def tiling(self) -> Tiling:
        card, device = self.model.card, pick_device(self.device)
        return card.tiling.on(device, uses_int8(card, device, self.exact))

    def runner(self, progress: Progress) -> Runner:
        return load_runner(self.model.folder, self.model.card, pick_device(self.device), progress, self.exact)


@dataclass(frozen=True)
class SceneMapper:
    scene: Scene
    grid: Grid
    method: Method
    progress: Progress

    def map_block(self, block: Block, keeps_scores: bool = False) -> _Answer:
        rgb, valid = self.scene.read(self.grid, block.window, self.progress)
        if not valid[block.core.within(block.window)].any():
            return _Answer(None, self.scene.met_cloud)
        method, runner = self.method, self.method.runner(self.progress)
        boundary = logit(method.threshold)
        (logits,) = runner(rgb)
        if method.second_look and not method.model.card.tiling.fixed:
            look_again(logits, boundary, rgb, block, runner, self.progress)
        logits, valid = (with_rim(array, block.window, block.core, self.grid.box) for array in (logits, valid))
        kept = as_steps(probability(logits[1:-1, 1:-1]), valid[1:-1, 1:-1]) if keeps_scores else None
        scores = logits - np.float32(boundary)
        if not valid.all():
            scores[~valid] = -CAP
        landslides = outline(scores, block.core, lambda inside: probability(inside + boundary))
        mapped = MappedBlock(block.core, landslides, outline_mask(valid, block.core), kept)
        return _Answer(mapped, self.scene.met_cloud)

    def map(self, runs: BlockRuns, area: shapely.Geometry | None, raster: ScoreRaster | None = None) -> SceneMap:
        method, found, seen, met_cloud = self.method, [], [], False
        blocks = blocks_in(self.grid, method.tiling, area)
        settings = (method.device, method.exact, method.threshold, method.second_look, raster is None)
        for block, cloudy in runs.map(
            partial(self.map_block, keeps_scores=raster is not None),
            blocks,
            lambda: (self.scene.identity, self.grid, fingerprint(method.model.folder), settings),
            (_Answer, MappedBlock, Box, Outlines, Shapes),
            self.progress,
        ):
            met_cloud |= cloudy
            if block:
                found.append(block.landslides)
                seen.append(block.analysed)
                if raster and block.scores is not None:
                    raster.write(block.core, block.scores)
        polygons, confidences = join(found, area)
        # Long edges need vertices along them to stay in place in another CRS.
        analysed = shapely.segmentize(join(seen, area).polygons, 512)
        return SceneMap(
            Shapes(apply_affine(polygons, self.grid.transform), confidences),
            apply_affine(analysed, self.grid.transform),
            met_cloud,
        )
