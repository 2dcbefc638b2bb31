"""A mapping job's blocks: here or on a cluster, and from the start or from where an earlier run stopped."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any

from ..models.progress import Progress
from .blocks import Answer, run_blocks
from .grid import Block
from .journal import open_journal

# A shorter run is not worth a file.
LONG_RUN = 36


def map_blocks(
    function: Callable[[Block], Answer],
    blocks: Sequence[Block],
    scheduler: str | None,
    depends_on: Callable[[], Sequence[object]],
    kinds: Iterable[type],
    progress: Progress,
) -> Iterator[Answer]:
    """The answers in order. They are named tuples of `kinds`, decided by what `depends_on` lists and nothing else."""

    def run(wanted: Sequence[Block], part: Progress) -> Any:
        if not scheduler:
            return closing(run_blocks(function, wanted, part))
        from .cluster import run_on_cluster

        return closing(run_on_cluster(scheduler, function, wanted, part))

    if len(blocks) < LONG_RUN or None in (identity := depends_on()):
        with run(blocks, progress) as answers:
            yield from answers
        return
    with open_journal(identity, kinds) as journal:
        finished = journal.finished()
        wanted = [block for block in blocks if repr(block) not in finished]
        if len(wanted) < len(blocks):
            progress.log(f"Resuming: {len(blocks) - len(wanted):,} of {len(blocks):,} blocks are done.")
        with run(wanted, progress.part(1 - len(wanted) / len(blocks), 1)) as answers:
            for block in blocks:
                if repr(block) in finished:
                    progress.check()
                    yield journal.read(block)
                else:
                    journal.write(block, answer := next(answers))
                    yield answer
