"""A block function over a raster stack: here or on a cluster, afresh or from where an earlier run stopped."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import shapely

from ...core.errors import InputError
from ...core.progress import Progress
from ...models.runtime.devices import pick_device
from ..raster.grid import Block
from ..raster.stack import CLOUD, RasterStack, StackPixels
from ..vector.polygons import Outlines, join, outline_mask, with_rim
from .blocks import Answer, run_blocks
from .journal import open_journal

# A shorter run is not worth a file.
LONG_RUN = 36

# Pure, so that threads, a cluster and a resumed run all give one map.
BlockFunction = Callable[[StackPixels, Block], Any]


class Coverage(NamedTuple):
    answers: list[Any]  # of the blocks that have imagery, in order
    analysed: np.ndarray  # polygons in the grid's pixels
    unseen: dict[str, float]  # the share of the ground with imagery that was left out, by the reason
    shifts: list[np.ndarray]

    def check(self, stack: RasterStack) -> Coverage:
        """Refuse a run that saw no ground."""
        if len(self.analysed):
            return self
        if reason := next((each for each in self.unseen if not each.endswith(CLOUD)), None):
            raise InputError(f"{reason}, and no other ground of {stack.name} is in the area to map; check the imagery.")
        if len(stack.scenes) > 1:
            raise InputError(
                f"{stack.name} show no ground in common in the area to map, only nodata or cloud; "
                "check the imagery, and the cloud mask."
            )
        raise InputError(
            f"{stack.name} shows only cloud in the area to map; use another image, or if that is snow or glare, "
            "turn off the option 'Leave out thick cloud' (--no-mask-cloud)."
            if self.unseen
            else f"{stack.name} has only nodata or blank pixels in the area to map; "
            "check the imagery, and its nodata value."
        )


class _Visit(NamedTuple):
    unseen: dict[str, Outlines]
    analysed: Outlines | None = None
    answer: Any = None
    shift: np.ndarray | None = None


class BlockRuns(ExitStack):
    """Around a whole job. Finished blocks are kept until it ends well, since the last write can fail too."""

    def __init__(self, device: str, scheduler: str | None = None) -> None:
        super().__init__()
        self._device, self._scheduler = device, scheduler

    def cover(
        self,
        stack: RasterStack,
        area: shapely.Geometry | None,
        blocks: Sequence[Block],
        function: BlockFunction,
        settings: object,
        progress: Progress,
        collect: Callable[[Any], Any] = lambda answer: answer,
    ) -> Coverage:
        """Run `function` on each block. `settings` is all else that decides its answers, compared by its repr.

        `collect` gets each answer as it comes, and returns what is to be kept of it.
        """
        identity = (*stack.identity, settings) if len(blocks) >= LONG_RUN else (None,)
        answers, analysed, shifts, unseen = [], [], [], defaultdict(list)
        for visit in self.map(partial(_visit, stack, function, progress), blocks, identity, progress):
            for reason, outlines in visit.unseen.items():
                unseen[reason].append(outlines)
            if visit.analysed:
                answers.append(collect(visit.answer))
                analysed.append(visit.analysed)
                shifts += [] if visit.shift is None else [visit.shift]
        seen, hidden = join(analysed, area).polygons, {why: join(each, area).polygons for why, each in unseen.items()}
        ground = shapely.area(seen).sum() + shapely.union_all(np.concatenate([[], *hidden.values()])).area
        shares = {why: float(shapely.area(each).sum() / ground) for why, each in hidden.items() if len(each)}
        # Long edges need vertices along them to stay in place in another CRS.
        return Coverage(answers, shapely.segmentize(seen, 512), shares, shifts)

    def map(
        self, function: Callable[[Block], Answer], blocks: Sequence[Block], identity: Sequence[Any], progress: Progress
    ) -> Iterator[Answer]:
        """Yield the answers in order. They are kept under `identity`, unless that holds None."""
        if None in identity:
            with self._run(function, blocks, progress) as answers:
                yield from answers
            return
        journal = self.enter_context(open_journal(identity))
        finished = journal.finished()
        wanted = [block for block in blocks if repr(block) not in finished]
        if len(wanted) < len(blocks):
            progress.log(f"Resuming: {len(blocks) - len(wanted):,} of {len(blocks):,} blocks are done.")
        with self._run(function, wanted, progress.part(1 - len(wanted) / len(blocks), 1)) as answers:
            for block in blocks:
                if repr(block) in finished:
                    progress.check()
                    yield journal.read(block)
                else:
                    journal.write(block, answer := next(answers))
                    yield answer

    def _run(self, function: Callable[[Block], Answer], blocks: Sequence[Block], progress: Progress) -> Any:
        if not self._scheduler:
            return closing(run_blocks(function, blocks, pick_device(self._device), progress))
        from .cluster import run_on_cluster

        return closing(run_on_cluster(self._scheduler, function, blocks, progress))


def _visit(stack: RasterStack, function: BlockFunction, progress: Progress, block: Block) -> _Visit:
    pixels, core = stack.read(block.window, progress), block.core.within(block.window)

    def traced(mask: np.ndarray) -> Outlines:
        return outline_mask(with_rim(mask, block.window, block.core, stack.grid.box), block.core)

    unseen = {reason: traced(mask) for reason, mask in pixels.unseen.items() if mask[core].any()}
    # What the first image shows is still found where a later one has a gap.
    if not (pixels.valid[core].any() or pixels.rasters[stack.first][core].any()):
        return _Visit(unseen)
    return _Visit(unseen, traced(pixels.valid), function(pixels, block), pixels.shift)
