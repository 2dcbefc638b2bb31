"""Runs a function on batches that fit the device's memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from ...core.errors import OptionError
from ...core.progress import Progress
from .devices import GPU_IS_FULL, gpu_is_full

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def in_batches(
    function: Callable[[Sequence[Item]], Answer], items: Sequence[Item], size: int, progress: Progress
) -> Iterator[Answer]:
    """Yield `function` of each batch of items. A batch that the GPU has no room for is halved."""
    start = 0
    while start < len(items):
        progress.check()
        batch = items[start : start + size]
        try:
            answer = function(batch)
        except RuntimeError as error:
            if not gpu_is_full(error):
                raise
            if len(batch) == 1:
                raise OptionError(GPU_IS_FULL) from None
            size = len(batch) // 2
            continue
        start += len(batch)
        yield answer
