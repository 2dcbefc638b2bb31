"""One scene through one landslide model, block by block."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import shapely

from ...models.card import fingerprint
from ...models.devices import pick_device
from ...models.portable import ModelFolder
from ...models.progress import Progress
from ...models.runners import Runner, load_runner
from ..block_runs import map_blocks
from ..blocks import blocks_in
from ..grid import Block, Box, Grid
from ..ground import apply_affine
from ..polygons import CAP, Outlines, Shapes, join, outline, outline_mask, with_rim
from ..scene import Scene
from ..score_raster import ScoreRaster, as_steps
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
    scheduler: str | None = None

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
        boundary = math.log(method.threshold / (1 - method.threshold))
        logits = runner(rgb)[0]
        if method.second_look and not method.model.card.tiling.fixed:
            logits = look_again(logits, boundary, rgb, block, runner, self.progress)
        logits, valid = (with_rim(array, block.window, block.core, self.grid.box) for array in (logits, valid))
        probability = 0.5 + 0.5 * np.tanh(logits / 2)
        scores = logits - np.float32(boundary)
        if not valid.all():
            scores[~valid] = -CAP
        kept = as_steps(probability[1:-1, 1:-1], valid[1:-1, 1:-1]) if keeps_scores else None
        mapped = MappedBlock(
            block.core, outline(scores, block.core, probability), outline_mask(valid, block.core), kept
        )
        return _Answer(mapped, self.scene.met_cloud)

    def map(self, area: shapely.Geometry | None, raster: ScoreRaster | None = None) -> SceneMap:
        method, found, seen, met_cloud = self.method, [], [], False
        blocks = blocks_in(self.grid, method.model.card.tiling.on(pick_device(method.device)), area)
        settings = (method.device, method.exact, method.threshold, method.second_look, raster is None)
        for block, cloudy in map_blocks(
            partial(self.map_block, keeps_scores=raster is not None),
            blocks,
            method.scheduler,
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
