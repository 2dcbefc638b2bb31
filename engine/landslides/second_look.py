"""A second pass of the network over the places where the first was unsure.

A strided network answers differently when its input moves by a few pixels, as it does in another CRS. The mean
of two passes, out of step with each other, is steadier. Plain scars and empty ground need only one.
"""

from __future__ import annotations

import itertools

import numpy as np

from ...models.card import STRIDE
from ...models.progress import Progress
from ...models.runners import Runner
from ..grid import Block, Box

_CELL = 256
# With this margin before a cell, and the rest of a stride after it, the passes are a third of a stride apart.
_LEAD = 43
_UNSURE_LOGIT, _UNSURE_SHARE = 0.5, 0.01


def look_again(
    logits: np.ndarray, boundary: float, rgb: np.ndarray, block: Block, runner: Runner, progress: Progress
) -> np.ndarray:
    """`logits` and `rgb` cover the block's window, and `boundary` is the logit at which outlines are drawn."""
    core, window = block
    unsure, steadier = np.abs(logits - boundary) < _UNSURE_LOGIT, logits.copy()
    left, top = (start - (start - edge - STRIDE // 2) % STRIDE for start, edge in zip(core[:2], window[:2]))
    for x, y in itertools.product(range(left, core.right, _CELL), range(top, core.bottom, _CELL)):
        cell = Box(x, y, x + _CELL, y + _CELL).clipped(core)
        if unsure[cell.within(window)].mean() <= _UNSURE_SHARE:
            continue
        progress.check()
        view = Box(x - _LEAD, y - _LEAD, x - _LEAD + _CELL + STRIDE, y - _LEAD + _CELL + STRIDE)
        held = view.clipped(window)
        pixels = np.zeros((*view.shape, 3), np.uint8)
        pixels[held.within(view)] = rgb[held.within(window)]
        # A block's outlines are traced one pixel past its core.
        cell = Box(x, y, x + _CELL, y + _CELL).grown(1).clipped(core.grown(1))
        steadier[cell.within(window)] = (logits[cell.within(window)] + runner(pixels)[0][cell.within(view)]) / 2
    return steadier
