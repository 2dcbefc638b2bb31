"""Mapping as SCALAR publishes it (section 2.2): overlapping windows at the anchor, outlines on the native grid."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
import shapely
from affine import Affine

from ...core.model_card import AFTER, STRIDE, Tiling
from ...core.progress import Progress
from ...models.runtime.runners import Runner
from ..output.score_raster import ScoreRaster
from ..raster.grid import Block, Box, Grid
from ..raster.ground import apply_affine
from ..raster.stack import RasterStack, StackPixels
from ..tiling.block_runs import BlockRuns, Coverage
from ..tiling.segmentation import Segmentation
from ..vector.polygons import Shapes

WINDOW = 512
# A block's side, in anchored pixels and at most in native ones. Windows on a block's edge are run twice.
_BLOCK, _MOST_NATIVE = 2048, 4096


def on_native_grid(stack: RasterStack, area: shapely.Geometry | None) -> tuple[RasterStack, shapely.Geometry | None]:
    """Return the stack on its imagery's own pixels, and the area in those pixels."""
    scene = stack.scenes[AFTER]
    native = RasterStack(stack.scenes, Grid(scene.width, scene.height, scene.transform, scene.gsd))
    return native, None if area is None else apply_affine(np.array([area]), _scale(stack.grid, native.grid))[0]


@dataclass(frozen=True)
class SlidingWindows:
    """Runs as a `Segmentation` does. Windows lie on the scene's grid and not on a block's, so blocks leave no seam."""

    runner: Callable[[], Runner]
    settings: object
    threshold: float
    progress: Progress

    def run(
        self,
        stack: RasterStack,
        area: shapely.Geometry | None,
        runs: BlockRuns,
        progress: Progress,
        raster: ScoreRaster | None = None,
    ) -> tuple[Shapes, Coverage]:
        """Map `stack`. `area` and the coverage are in its anchored pixels, and `raster` is on the native grid."""
        native, area = on_native_grid(stack, area)
        scale = _scale(native.grid, stack.grid)
        tiling = Tiling(min(_MOST_NATIVE, round(_BLOCK / scale.a / STRIDE) * STRIDE), halo=1)
        logits, settings = partial(self._native_logits, stack, scale), (self.settings, stack.grid)
        shapes, coverage = Segmentation(logits, settings, tiling, self.threshold).run(
            native, area, runs, progress, raster
        )
        return shapes, coverage._replace(analysed=apply_affine(coverage.analysed, scale))

    def _native_logits(self, stack: RasterStack, scale: Affine, _: StackPixels, block: Block) -> np.ndarray:
        window = block.window
        corners = (*map(math.floor, scale @ window[:2]), *map(math.ceil, scale @ window[2:]))
        box = Box(*corners).grown(1).clipped(stack.grid.box)
        # OpenCV counts from pixel centres.
        to_box = Affine.translation(-box.left - 0.5, -box.top - 0.5) @ scale
        matrix = np.reshape((to_box @ Affine.translation(window.left + 0.5, window.top + 0.5))[:6], (2, 3))
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        logits = self._mean_logits(stack, box)
        return cv2.warpAffine(logits, matrix, window.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)

    def _mean_logits(self, stack: RasterStack, box: Box) -> np.ndarray:
        """Return the mean, over `box`, of every window that reaches it."""
        runner, bounds = self.runner(), stack.grid.box
        side = runner.card.tiling.block + 2 * runner.card.tiling.halo if runner.card.tiling.fixed else WINDOW
        lefts, tops = (
            _starts(bounds.right, side, box.left, box.right),
            _starts(bounds.bottom, side, box.top, box.bottom),
        )
        windows = [Box(x, y, x + side, y + side).clipped(bounds) for x in lefts for y in tops]
        held = Box(*windows[0][:2], *windows[-1][2:])
        rgb = stack.read(held, self.progress).after
        padding = [(0, side - length) for length in windows[0].shape] + [(0, 0)]
        total, count = np.zeros((2, *held.shape), np.float32)
        for _, column in itertools.groupby(windows, lambda window: window.left):
            self.progress.check()
            places = [window.within(held) for window in column]
            answers = runner.one_view([np.pad(rgb[place], padding, "reflect") for place in places])
            for place, logits in zip(places, answers):
                total[place] += logits[: held.shape[0], : held.shape[1]]
                count[place] += 1
        return (total / count)[box.within(held)]


def _starts(length: int, side: int, low: int, high: int) -> list[int]:
    """Return the starts of the windows that touch `low` to `high`: half a side apart, the last flush with the end."""
    starts = [*range(0, length - side, side // 2), max(0, length - side)]
    return [start for start in starts if low - side < start < high]


def _scale(source: Grid, target: Grid) -> Affine:
    return Affine.scale(target.width / source.width, target.height / source.height)
