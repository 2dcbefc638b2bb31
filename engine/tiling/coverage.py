"""A block function run over a raster stack, and the ground that it saw."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import shapely

from ...core.errors import InputError
from ...core.progress import Progress
from ..raster.grid import Block, Box
from ..raster.stack import RasterStack, StackPixels
from ..vector.polygons import Outlines, Shapes, join, outline_mask, with_rim
from .block_runs import BlockRuns


class BlockFunction(NamedTuple):
    """A pure function of a block's pixels, so that threads, a cluster and a resumed run all give one map."""

    call: Callable[[StackPixels, Block], Any]
    settings: object  # all else that decides its answer; compared by its repr
    kinds: tuple[type, ...]  # the named tuples in its answer


class Coverage(NamedTuple):
    answers: list[Any]  # of the blocks that have imagery, in order
    analysed: np.ndarray  # polygons in the grid's pixels
    met_cloud: bool
    shifts: list[np.ndarray]

    def check(self, stack: RasterStack) -> Coverage:
        """Refuse a run that saw no ground."""
        if len(self.analysed):
            return self
        if len(stack.scenes) > 1:
            raise InputError(
                f"{stack.name} show no ground in common in the area to map, only nodata or cloud; "
                "check the imagery, and the cloud mask."
            )
        raise InputError(
            f"{stack.name} shows only cloud in the area to map; use another image, or if that is snow or glare, "
            "turn off the option 'Leave out thick cloud' (--no-mask-cloud)."
            if self.met_cloud
            else f"{stack.name} has only nodata or blank pixels in the area to map; "
            "check the imagery, and its nodata value."
        )


class _Visit(NamedTuple):
    met_cloud: bool
    analysed: Outlines | None = None
    answer: Any = None
    shift: np.ndarray | None = None


def cover(
    stack: RasterStack,
    area: shapely.Geometry | None,
    blocks: Sequence[Block],
    function: BlockFunction,
    runs: BlockRuns,
    progress: Progress,
    collect: Callable[[Any], Any] = lambda answer: answer,
) -> Coverage:
    """Run `function` on each block. `collect` gets each answer as it comes, and returns what is to be kept of it."""
    visit, kinds = partial(_visit, stack, function.call, progress), (_Visit, Box, Outlines, Shapes, *function.kinds)
    answers, analysed, shifts, met_cloud = [], [], [], False
    for each in runs.map(visit, blocks, lambda: (*stack.identity, function.settings), kinds, progress):
        met_cloud |= each.met_cloud
        if each.analysed:
            answers.append(collect(each.answer))
            analysed.append(each.analysed)
            shifts += [] if each.shift is None else [each.shift]
    # Long edges need vertices along them to stay in place in another CRS.
    return Coverage(answers, shapely.segmentize(join(analysed, area).polygons, 512), met_cloud, shifts)


def _visit(stack: RasterStack, call: Callable[[StackPixels, Block], Any], progress: Progress, block: Block) -> _Visit:
    pixels, core = stack.read(block.window, progress), block.core.within(block.window)
    met_cloud = any(scene.met_cloud for scene in stack.scenes.values())
    # What the first image shows is still found where a later one has a gap.
    if not (pixels.valid[core].any() or pixels.rasters[stack.first][core].any()):
        return _Visit(met_cloud)
    analysed = outline_mask(with_rim(pixels.valid, block.window, block.core, stack.grid.box), block.core)
    return _Visit(met_cloud, analysed, call(pixels, block), pixels.shift)
