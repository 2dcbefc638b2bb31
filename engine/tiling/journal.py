"""The finished blocks of a long run, kept on disk so that the same run, started again, goes on from them."""

from __future__ import annotations

import hashlib
import io
import json
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

import numpy as np
import shapely

from ...core.provenance import version
from ...models.runtime.cache import cache_folder
from ..raster.grid import Block

KEPT_DAYS = 7


class Journal:
    """It only saves time, so a run goes on without it if its disk fails."""

    def __init__(self, database: sqlite3.Connection, kinds: Iterable[type]) -> None:
        self._database, self._kinds = database, {kind.__name__: kind for kind in kinds}

    def finished(self) -> set[str]:
        with suppress(sqlite3.Error):
            self._database.executescript(
                "PRAGMA synchronous=NORMAL; CREATE TABLE IF NOT EXISTS blocks (place TEXT PRIMARY KEY, answer BLOB)"
            )
            return {place for (place,) in self._database.execute("SELECT place FROM blocks")}
        return set()

    def write(self, block: Block, answer: Any) -> None:
        arrays: list[np.ndarray] = []
        layout, file = json.dumps(_laid_out(answer, arrays)), io.BytesIO()
        np.savez_compressed(file, np.frombuffer(layout.encode(), np.uint8), *arrays)
        with suppress(sqlite3.Error), self._database:
            self._database.execute("INSERT OR REPLACE INTO blocks VALUES (?, ?)", (repr(block), file.getvalue()))

    def read(self, block: Block) -> Any:
        (stored,) = self._database.execute("SELECT answer FROM blocks WHERE place = ?", (repr(block),)).fetchone()
        layout, *arrays = np.load(io.BytesIO(stored), allow_pickle=False).values()
        return self._rebuilt(json.loads(layout.tobytes()), iter(arrays))

    def _rebuilt(self, layout: Any, arrays: Iterator[np.ndarray]) -> Any:
        if layout == "numbers":
            return next(arrays)
        if layout == "geometries":
            joined, lengths = io.BytesIO(next(arrays).tobytes()), next(arrays)
            return shapely.from_wkb(np.array([joined.read(length) for length in lengths], object))
        if isinstance(layout, dict):
            return {name: self._rebuilt(part, arrays) for name, part in layout.items()}
        if isinstance(layout, list):
            return self._kinds[layout[0]](*(self._rebuilt(part, arrays) for part in layout[1:]))
        return layout


def _laid_out(value: Any, arrays: list[np.ndarray]) -> Any:
    """Named tuples of arrays, as JSON and plain arrays. A pickle on disk could run code."""
    if isinstance(value, tuple):
        return [type(value).__name__, *(_laid_out(part, arrays) for part in value)]
    if isinstance(value, dict):
        return {name: _laid_out(part, arrays) for name, part in value.items()}
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype != object:
        arrays.append(value)
        return "numbers"
    parts = shapely.to_wkb(value)
    arrays += [np.frombuffer(b"".join(parts), np.uint8), np.array([len(part) for part in parts], int)]
    return "geometries"


def digest(parts: Iterable[Any]) -> str:
    """Stands for arrays or bytes in `depends_on`."""
    return hashlib.sha256(b"|".join(b"" if part is None else bytes(part) for part in parts)).hexdigest()


@contextmanager
def open_journal(depends_on: Sequence[object], kinds: Iterable[type]) -> Iterator[Journal]:
    """`depends_on` is all that decides a block's answer. The journal is deleted unless an error ends its use."""
    folder = cache_folder("unfinished")
    for old in folder.iterdir():
        with suppress(OSError):
            if time.time() - old.stat().st_mtime > KEPT_DAYS * 86400:
                old.unlink()
    path = folder / f"{hashlib.sha256(repr((version(), *depends_on)).encode()).hexdigest()[:32]}.sqlite"
    with closing(sqlite3.connect(path)) as database:
        yield Journal(database, kinds)
    with suppress(OSError):  # On Windows, a twin of this run may have it open.
        path.unlink()
