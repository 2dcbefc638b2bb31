"""The finished blocks of a long run, kept on disk so that the same run, started again, goes on from them."""

from __future__ import annotations

import hashlib
import io
import pickle  # nosec B403: only plain data is unpickled
import sqlite3
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from ...core.locks import execute_or_reset
from ...core.provenance import version
from ...models.runtime.cache import cache_folder
from ..raster.grid import Block

KEPT_DAYS = 7
# What NumPy and Shapely rebuild their objects with.
_BUILDERS = {"ndarray", "dtype", "scalar", "_reconstruct", "_frombuffer", "from_wkb"}


class _DataUnpickler(pickle.Unpickler):
    """Loads arrays, geometries and Aftermap's named tuples, and nothing that could run code."""

    def find_class(self, module: str, name: str) -> Any:
        package = module.partition(".")[0]
        if package in ("numpy", "shapely") and name in _BUILDERS:
            return super().find_class(module, name)
        kind = super().find_class(module, name) if package == __name__.partition(".")[0] else None
        if isinstance(kind, type) and issubclass(kind, tuple):
            return kind
        raise pickle.UnpicklingError(f"{module}.{name} is not plain data")


class Journal:
    """Blocks' answers in an SQLite file. It only saves time, so a run goes on without it if its disk fails."""

    def __init__(self, database: sqlite3.Connection, path: Path) -> None:
        self._database = database
        self._rows: dict[str, int] = {}
        with suppress(sqlite3.Error):
            create = "PRAGMA synchronous=NORMAL; CREATE TABLE IF NOT EXISTS blocks (place BLOB, answer BLOB)"
            execute_or_reset(database, path, f"{create}; SELECT sum(length(answer || '')) FROM blocks")  # nosec B608
            for row, place, answer in database.execute("SELECT rowid, place, answer FROM blocks"):
                with suppress(zlib.error, TypeError, ValueError):  # zlib's checksum finds what SQLite does not.
                    zlib.decompress(answer)
                    self._rows[zlib.decompress(place).decode()] = row

    def finished(self) -> set[str]:
        """Return the `repr` of each block whose answer was intact when the journal was opened."""
        return set(self._rows)

    def write(self, block: Block, answer: Any) -> None:
        row = zlib.compress(repr(block).encode()), zlib.compress(pickle.dumps(answer), 1)
        with suppress(sqlite3.Error), self._database:
            self._database.execute("INSERT INTO blocks VALUES (?, ?)", row)

    def read(self, block: Block) -> Any:
        query = self._database.execute("SELECT answer FROM blocks WHERE rowid = ?", (self._rows[repr(block)],))
        return _DataUnpickler(io.BytesIO(zlib.decompress(query.fetchone()[0]))).load()


def digest(parts: Iterable[Any]) -> str:
    """Return a checksum that stands for arrays or bytes in `depends_on`."""
    return hashlib.sha256(b"|".join(b"" if part is None else bytes(part) for part in parts)).hexdigest()


@contextmanager
def open_journal(depends_on: Sequence[object]) -> Iterator[Journal]:
    """Open the journal for `depends_on`, which is all that decides the answers. Only an error leaves it on disk."""
    folder = cache_folder("unfinished")
    for old in folder.iterdir():
        with suppress(OSError):
            if time.time() - old.stat().st_mtime > KEPT_DAYS * 86400:
                old.unlink()
    path = folder / f"{hashlib.sha256(repr((version(), *depends_on)).encode()).hexdigest()[:32]}.sqlite"
    with closing(sqlite3.connect(path)) as database:
        yield Journal(database, path)
    with suppress(OSError):  # On Windows, a twin of this run may have it open.
        path.unlink()
