"""Changing a GeoPackage that exists, and that QGIS may have open.

GDAL deletes a layer before it writes the new one, and renaming a file over an open one corrupts it. So a copy is
edited, and written back through SQLite in one transaction.
"""

from __future__ import annotations

import sqlite3
import tempfile
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from ...core.errors import OutputError


class _ChangedMeanwhile(Exception):
    pass


def recover(path: Path) -> None:
    """Undo the half-done transaction of a killed run, which a reader that may not write cannot."""
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA schema_version")


def update(path: Path, edit: Callable[[Path], None]) -> None:
    for _ in range(5):
        with suppress(_ChangedMeanwhile):
            return _try_update(path, edit)
    raise OutputError(f"Another program keeps writing to {path}; wait for it to finish, or choose another output.")


def _try_update(path: Path, edit: Callable[[Path], None]) -> None:
    with tempfile.TemporaryDirectory() as scratch, closing(sqlite3.connect(path)) as target:
        copy = Path(scratch) / "copy.gpkg"
        recover(path)
        unchecked = [_stamp(path)]

        def give_up_if_locked(status: int, *_: int) -> None:
            if status in (5, 6):  # SQLITE_BUSY and SQLITE_LOCKED, which Python would retry for ever
                raise sqlite3.OperationalError("another program has it locked")

        def check_once_locked(status: int, *_: int) -> None:
            give_up_if_locked(status)
            if unchecked and unchecked.pop() != _stamp(path):
                raise _ChangedMeanwhile

        with closing(sqlite3.connect(copy)) as database:
            target.backup(database, progress=give_up_if_locked)
        edit(copy)
        with closing(sqlite3.connect(copy)) as database:
            database.backup(target, pages=8, progress=check_once_locked)


def _stamp(path: Path) -> list[tuple[int, int]]:
    files = [file.stat() for file in (path, path.with_name(f"{path.name}-wal")) if file.exists()]
    return [(file.st_mtime_ns, file.st_size) for file in files if file.st_size]
