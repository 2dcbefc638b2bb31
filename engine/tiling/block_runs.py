"""A mapping job's blocks: here or on a cluster, and from the start or from where an earlier run stopped."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from typing import Any

from ...core.progress import Progress
from ...models.runtime.devices import pick_device
from ..raster.grid import Block
from .blocks import Answer, run_blocks
from .journal import open_journal

# A shorter run is not worth a file.
LONG_RUN = 36


class BlockRuns(ExitStack):
    """Around a whole job. Finished blocks are kept until it ends well, since the last write can fail too."""

    def __init__(self, device: str, scheduler: str | None = None) -> None:
        super().__init__()
        self._device, self._scheduler = device, scheduler

    def map(
        self,
        function: Callable[[Block], Answer],
        blocks: Sequence[Block],
        depends_on: Callable[[], Sequence[object]],
        kinds: Iterable[type],
        progress: Progress,
    ) -> Iterator[Answer]:
        """The answers in order. They are named tuples of `kinds`, decided by what `depends_on` lists alone."""
        if len(blocks) < LONG_RUN or None in (identity := depends_on()):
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
