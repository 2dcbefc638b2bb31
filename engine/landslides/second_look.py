"""More passes of the network over the places where the first was unsure.

A strided network answers differently when its input moves by a few pixels, as it does in another CRS. The mean
of passes that are out of step with each other is steadier. Plain scars and empty ground need only one.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import cv2
import numpy as np

from ...models.card import STRIDE
from ...models.progress import Progress
from ...models.runners import Runner
from ..grid import Block, Box

_CELL = 256
_UNSURE_LOGIT, _UNSURE_SHARE = 0.5, 0.01
# A third of the network's own stride. With this margin, a cell fills its view exactly.
_OFFSET, _MARGIN = 11, 21
# Thirds of the half-size view's stride, in whole pixels of that view.
_HALF_SIZE_OFFSETS = (22, 44)


@dataclass(frozen=True)
class Looker:
    """`rgb` covers the block's window, and so do the logits."""

    rgb: np.ndarray
    block: Block
    runner: Runner
    progress: Progress

    def steadied_logits(self, boundary: float) -> np.ndarray:
        """`boundary` is the logit at which outlines are drawn."""
        logits, *half_size = self.runner(self.rgb)
        cells = self._unsure_cells((logits > boundary - _UNSURE_LOGIT) & (logits < boundary + _UNSURE_LOGIT))
        share_of_a_pass = sum(self._view(cell).area for cell in cells) / self._view(self.block.core).area
        # Two more half-size views steady a whole block as well as these cells would, for 0.4 of a pass.
        if half_size and share_of_a_pass > 0.4:
            logits += self._half_size_change(half_size[0])
            return logits
        for cell in cells if share_of_a_pass < 1 else [self.block.core]:
            self._average_in(cell, logits)
        return logits

    def _unsure_cells(self, unsure: np.ndarray) -> list[Box]:
        core, window = self.block
        left, top = core.aligned(window.left + STRIDE // 2, window.top + STRIDE // 2)[:2]
        corners = itertools.product(range(left, core.right, _CELL), range(top, core.bottom, _CELL))
        cells = [Box(x, y, x + _CELL, y + _CELL) for x, y in corners]
        parts = [unsure[cell.clipped(core).within(window)] for cell in cells]
        return [cell for cell, part in zip(cells, parts) if np.count_nonzero(part) > _UNSURE_SHARE * part.size]

    def _view(self, place: Box, offset: int = _OFFSET) -> Box:
        return place.grown(_MARGIN).aligned(self.block.window.left - offset, self.block.window.top - offset)

    def _pixels(self, view: Box) -> np.ndarray:
        self.progress.check()
        held, pixels = view.clipped(self.block.window), np.zeros((*view.shape, 3), np.uint8)
        pixels[held.within(view)] = self.rgb[held.within(self.block.window)]
        return pixels

    def _average_in(self, cell: Box, logits: np.ndarray) -> None:
        (core, window), view = self.block, self._view(cell)
        # A block's outlines are traced one pixel past its core.
        sides = zip(cell.clipped(core), core, core.grown(1))
        wanted = Box(*(rim if side == edge else side for side, edge, rim in sides))
        again = self.runner(self._pixels(view))[0]
        logits[wanted.within(window)] = (logits[wanted.within(window)] + again[wanted.within(view)]) / 2

    def _half_size_change(self, first: np.ndarray) -> np.ndarray:
        """What the logits gain when their half-size half becomes the mean of three views."""
        (core, window), change = self.block, np.zeros_like(first)
        for offset in _HALF_SIZE_OFFSETS:
            view = self._view(core, offset)
            there, here = (_halved(view.clipped(window).within(outer)) for outer in (view, window))
            change[here] += self.runner.at_half_size(self._pixels(view))[there] - first[here]
        return cv2.resize(change / (2 * 3), window.shape[::-1])


def _halved(spans: tuple[slice, slice]) -> tuple[slice, ...]:
    return tuple(slice(span.start // 2, span.stop // 2) for span in spans)
