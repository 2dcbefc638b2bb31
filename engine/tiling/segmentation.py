"""Polygons from a function that gives a logit for each pixel of a block."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import shapely

from ...core.model_card import Tiling
from ...core.progress import Progress
from ...models.logits import logit, probability
from ..output.score_raster import ScoreRaster, as_steps
from ..raster.grid import Block, Box
from ..raster.stack import RasterStack, StackPixels
from ..vector.polygons import CAP, Outlines, Shapes, join, outline, with_rim
from .block_runs import BlockRuns, Coverage
from .blocks import blocks_in

_Traced = tuple[Box, Outlines, np.ndarray | None]  # a core, its outlines, and its part of the probability raster


@dataclass(frozen=True)
class Segmentation:
    logits: Callable[[StackPixels, Block], np.ndarray]  # over the block's window
    settings: object  # all else that decides the logits
    tiling: Tiling
    threshold: float = 0.5
    only_near: shapely.Geometry | None = None  # Blocks that do not touch it are left out.

    def run(
        self,
        stack: RasterStack,
        area: shapely.Geometry | None,
        runs: BlockRuns,
        progress: Progress,
        raster: ScoreRaster | None = None,
    ) -> tuple[Shapes, Coverage]:
        """Return polygons in the result's CRS, each with its mean probability, and fill `raster` if given."""
        threshold_logit, bounds, keeps_steps = logit(self.threshold), stack.grid.box, raster is not None

        def trace(pixels: StackPixels, block: Block) -> _Traced:
            window = (self.logits(pixels, block), pixels.valid)
            logits, valid = (with_rim(array, block.window, block.core, bounds) for array in window)
            steps = as_steps(probability(logits[1:-1, 1:-1]), valid[1:-1, 1:-1]) if keeps_steps else None
            scores = logits - np.float32(threshold_logit)
            scores[~valid] = -CAP
            return block.core, outline(scores, block.core, lambda inside: probability(inside + threshold_logit)), steps

        def collect(traced: _Traced) -> Outlines:
            core, outlines, steps = traced
            if raster and steps is not None:
                raster.write(core, steps)
            return outlines

        wanted = area if self.only_near is None else self.only_near
        blocks, settings = blocks_in(stack.grid, self.tiling, wanted), (self.settings, self.threshold, keeps_steps)
        coverage = runs.cover(stack, area, blocks, trace, settings, progress, collect)
        polygons, confidences = join(coverage.answers, area)
        return Shapes(stack.to_map(polygons), confidences), coverage
