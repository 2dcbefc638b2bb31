"""One scene through one landslide model, block by block."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from ...models.card import Tiling
from ...models.progress import Progress
from ...models.runners import Runner
from ..blocks import blocks_in, run_blocks
from ..grid import Block, Box, Grid
from ..ground import apply_affine
from ..polygons import CAP, Outlines, Shapes, join, outline, with_rim
from ..scene import Scene
from .second_look import look_again


class MappedBlock(NamedTuple):
    core: Box
    landslides: Outlines
    analysed: Outlines
    probability: np.ndarray
    valid: np.ndarray


class SceneMap(NamedTuple):
    """In the scene's CRS."""

    landslides: Shapes
    analysed: np.ndarray


@dataclass(frozen=True)
class SceneMapper:
    scene: Scene
    grid: Grid
    runner: Runner
    tiling: Tiling
    threshold: float
    second_look: bool
    progress: Progress

    def map_block(self, block: Block) -> MappedBlock | None:
        rgb, valid = self.scene.read(self.grid, block.window, self.progress)
        if not valid[block.core.within(block.window)].any():
            return None
        boundary = float(np.log(self.threshold / (1 - self.threshold)))
        logits = self.runner(rgb)[0]
        if self.second_look and not self.tiling.fixed:
            logits = look_again(logits, boundary, rgb, block, self.runner, self.progress)
        logits, valid = (with_rim(array, block.window, block.core, self.grid.box) for array in (logits, valid))
        probability = 0.5 + 0.5 * np.tanh(logits / 2)
        scores = np.where(valid, logits - boundary, -CAP)
        landslides = outline(scores, block.core, probability)
        analysed = outline(np.where(valid, np.float32(CAP), np.float32(-CAP)), block.core)
        return MappedBlock(block.core, landslides, analysed, probability[1:-1, 1:-1], valid[1:-1, 1:-1])

    def map(
        self, area: shapely.Geometry | None, on_block: Callable[[Box, np.ndarray, np.ndarray], None] | None = None
    ) -> SceneMap:
        found, seen = [], []
        for block in filter(None, run_blocks(self.map_block, blocks_in(self.grid, self.tiling, area), self.progress)):
            found.append(block.landslides)
            seen.append(block.analysed)
            if on_block:
                on_block(block.core, block.probability, block.valid)
        polygons, confidences = join(found, area)
        # Long edges need vertices along them to stay in place in another CRS.
        analysed = shapely.segmentize(join(seen, area).polygons, 512)
        return SceneMap(
            Shapes(apply_affine(polygons, self.grid.transform), confidences),
            apply_affine(analysed, self.grid.transform),
        )
