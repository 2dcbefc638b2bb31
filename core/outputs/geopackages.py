"""Inspect and change a GeoPackage that exists, and that QGIS may have open.

GDAL deletes a layer before it writes the new one, and renaming a file over an open one corrupts it. So a copy is
edited, and written back through SQLite in one transaction. Only SQLite opens the file: inside QGIS, closing it in any
other way would drop QGIS's own locks on it.
"""

from __future__ import annotations

import hashlib
import sqlite3
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from ..errors import OutputError

# GDAL and QGIS do not list a table with this prefix as a layer.
_RECORD = "gpkgext_aftermap_outputs"
_SAVED_METADATA = """SELECT metadata FROM gpkg_metadata JOIN gpkg_metadata_reference ON id = md_file_id
    WHERE table_name = ? COLLATE NOCASE AND md_standard_uri LIKE '%qgis%'"""


class _WrittenMeanwhile(Exception):
    pass


@contextmanager
def _reading(path: Path) -> Iterator[sqlite3.Connection]:
    """Open one consistent view. It may write, and so undoes the half-done transaction of a killed run."""
    with closing(sqlite3.connect(path)) as database:
        database.text_factory = lambda text: text.decode(errors="backslashreplace")
        try:
            database.execute("BEGIN")
            is_geopackage = _has_table(database, "gpkg_contents")
        except sqlite3.OperationalError:  # Locked, which the caller words.
            raise
        except sqlite3.DatabaseError:
            is_geopackage = False
        if not is_geopackage:
            raise OutputError(f"{path} exists and is not a GeoPackage; delete it, or choose another output.")
        yield database


def _has_table(database: sqlite3.Connection, name: str) -> bool:
    return bool(database.execute("SELECT 1 FROM sqlite_master WHERE name = ? COLLATE NOCASE", [name]).fetchone())


def descriptions(path: Path) -> dict[str, str]:
    """Return each layer's description, by the layer's name."""
    with _reading(path) as database:
        return dict(database.execute("SELECT table_name, coalesce(description, '') FROM gpkg_contents"))


def layer_checksum(path: Path, layer: str, kind: str) -> str | None:
    """Sum up a layer's fields, rows, CRS and saved metadata. None if there is no such layer."""
    with _reading(path) as database:
        if not _has_table(database, layer):
            return None
        rows = database.execute('SELECT * FROM "{}"'.format(layer.replace('"', '""')))  # nosec B608: quoted
        about = [kind, rows.description]
        about += database.execute("SELECT srs_id FROM gpkg_contents WHERE table_name = ? COLLATE NOCASE", [layer])
        if _has_table(database, "gpkg_metadata_reference"):
            about += database.execute(_SAVED_METADATA, [layer])
        checksum = hashlib.sha256(ascii(about).encode())
        for row in rows:
            checksum.update(ascii(row).encode())
        return checksum.hexdigest()


def recorded(path: Path) -> set[str]:
    """Return the checksums of the layers that Aftermap wrote into this file."""
    with _reading(path) as database:
        rows = database.execute(f"SELECT checksum FROM {_RECORD}") if _has_table(database, _RECORD) else ()  # nosec B608
        return {checksum for (checksum,) in rows}


def record(draft: Path, checksums: Iterable[str]) -> None:
    with closing(sqlite3.connect(draft)) as database, database:
        database.execute("PRAGMA synchronous=OFF")
        database.execute(f"CREATE TABLE IF NOT EXISTS {_RECORD} (checksum TEXT NOT NULL)")
        database.executemany(f"INSERT INTO {_RECORD} VALUES (?)", zip(checksums))  # nosec B608


def update(path: Path, edit: Callable[[Path], None]) -> None:
    """Apply `edit` to a copy, and write that back. Start again if someone saved in between."""
    for _ in range(5):
        with suppress(_WrittenMeanwhile):
            return _try_update(path, edit)
    raise OutputError(f"Another program keeps writing to {path}; wait for it to finish, or choose another output.")


def _try_update(path: Path, edit: Callable[[Path], None]) -> None:
    with tempfile.TemporaryDirectory() as scratch, closing(sqlite3.connect(path)) as target:
        copy = Path(scratch) / "copy.gpkg"
        target.execute("PRAGMA schema_version")  # Undoes what a killed run left, before the stamp is taken.
        unchecked = [_stamp(path)]

        def give_up_if_locked(status: int, *_: int) -> None:
            if status in (5, 6):  # SQLITE_BUSY and SQLITE_LOCKED, which Python would retry for ever
                raise sqlite3.OperationalError("another program has it locked")

        def check_once_locked(status: int, *_: int) -> None:
            give_up_if_locked(status)
            if unchecked and unchecked.pop() != _stamp(path):
                raise _WrittenMeanwhile

        with closing(sqlite3.connect(copy)) as database:
            target.backup(database, progress=give_up_if_locked)
        edit(copy)
        with closing(sqlite3.connect(copy)) as database:
            database.backup(target, pages=8, progress=check_once_locked)


def _stamp(path: Path) -> list[tuple[int, int]]:
    files = [file.stat() for file in (path, path.with_name(f"{path.name}-wal")) if file.exists()]
    return [(file.st_mtime_ns, file.st_size) for file in files if file.st_size]
