"""Work in batches that fit the device."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import torch

from ...core.errors import OptionError
from ...core.progress import Progress

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def in_batches(
    function: Callable[[Sequence[Item]], Answer], items: Sequence[Item], size: int, progress: Progress
) -> Iterator[Answer]:
    """A batch that the GPU has no room for is tried again at half the size."""
    start = 0
    while start < len(items):
        progress.check()
        batch = items[start : start + size]
        try:
            answer = function(batch)
        except torch.OutOfMemoryError:
            if len(batch) == 1:
                raise OptionError(
                    "The GPU has too little free memory; close other programs, or set 'Device' (--device) to cpu."
                ) from None
            size = len(batch) // 2
            continue
        start += len(batch)
        yield answer
