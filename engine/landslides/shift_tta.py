"""Test-time augmentation (the option `second_look`): a shifted pass where the first was unsure.

A strided network answers differently when its input moves by a few pixels, as it does in another CRS. The mean
of two passes, out of step with each other, is steadier. Plain scars and empty ground need only one.
"""

from __future__ import annotations

import itertools

import numpy as np

from ...core.model_card import STRIDE
from ...core.progress import Progress
from ...models.runtime.runners import Runner
from ..raster.grid import Block, Box

_CELL = 256
_UNSURE_LOGIT, _UNSURE_SHARE = 0.5, 0.01
# A third of the network's own stride. With this margin, a cell fills its view exactly.
_OFFSET, _MARGIN = 11, 21


def average_with_shifted(
    logits: np.ndarray, threshold_logit: float, bands: np.ndarray, block: Block, runner: Runner, progress: Progress
) -> None:
    """Average `logits`, in place, with a shifted pass near the threshold. They and `bands` cover the block's window."""
    core, window = block
    places = _unsure_cells(
        (logits > threshold_logit - _UNSURE_LOGIT) & (logits < threshold_logit + _UNSURE_LOGIT), block
    )
    if sum(_view(place, window).area for place in places) >= _view(core, window).area:
        places = [core]  # No dearer, and it has no seams.
    for place in places:
        progress.check()
        view = _view(place, window)
        held, pixels = view.clipped(window), np.zeros((*view.shape, bands.shape[2]), bands.dtype)
        pixels[held.within(view)] = bands[held.within(window)]
        # A block's outlines are traced one pixel past its core.
        sides = zip(place.clipped(core), core, core.grown(1))
        wanted = Box(*(rim if side == edge else side for side, edge, rim in sides))
        mean = logits[wanted.within(window)]
        mean += runner(pixels)[0][wanted.within(view)]
        mean /= 2


def _unsure_cells(unsure: np.ndarray, block: Block) -> list[Box]:
    core, window = block
    left, top = core.aligned(window.left + STRIDE // 2, window.top + STRIDE // 2)[:2]
    corners = itertools.product(range(left, core.right, _CELL), range(top, core.bottom, _CELL))
    cells = [Box(x, y, x + _CELL, y + _CELL) for x, y in corners]
    parts = [unsure[cell.clipped(core).within(window)] for cell in cells]
    return [cell for cell, part in zip(cells, parts) if np.count_nonzero(part) > _UNSURE_SHARE * part.size]


def _view(place: Box, window: Box) -> Box:
    return place.grown(_MARGIN).aligned(window.left - _OFFSET, window.top - _OFFSET)
