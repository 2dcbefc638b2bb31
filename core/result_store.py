"""What a GeoPackage remembers about a result, in tables that GDAL and QGIS do not list as layers.

A row that Aftermap wrote and the layer now lacks was rejected, and one with another outline was reshaped, whichever
program did it. Shapes are WKB, in the layer's CRS. Only SQLite opens the file, so QGIS may have it open too.
"""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from .destinations import ANALYSED_AREA, LayerPlace
from .errors import OutputError
from .reviews import ID

# The kinds of mark. SEEN is one image's clear view: its ID is the time of the run, its time the image's date, and its
# note the image's name. With no shape, it is the whole analysed area.
REJECTED, SWEPT, SEEN = "rejected", "swept", "seen"


class Written(NamedTuple):
    """A row as Aftermap wrote it."""

    id: str
    shape: bytes | None
    score: float | None = None  # the network's, before any refinement
    destruction: float | None = None  # its logit of the worst grade
    source: str | None = None  # what made the features. Those of two sources cannot be compared
    features: bytes | None = None  # 16-bit floats
    seen: str | None = None  # the time of the run that mapped it


class Mark(NamedTuple):
    """Something known of a place that has no row: who rejected a feature there, or swept it for missed ones."""

    kind: str
    id: str
    shape: bytes | None
    reviewer: str | None = None
    time: str | None = None
    note: str | None = None


class UndoStep(NamedTuple):
    """The model's rows as they were before a refinement."""

    time: str
    content: bytes


_TABLES: dict[Any, str] = {
    Written: "gpkgext_aftermap_written",
    Mark: "gpkgext_aftermap_marks",
    UndoStep: "gpkgext_aftermap_undo",
}


class ResultStore:
    """One layer's part of the tables, within a transaction."""

    def __init__(self, database: sqlite3.Connection, layer: str) -> None:
        self.database, self.layer = database, layer

    def _exists(self, kind: Any) -> bool:
        return bool(self.database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [_TABLES[kind]]).fetchone())

    def rows(self, kind: Any, columns: Iterable[str] = ()) -> list[tuple[Any, ...]]:
        """Return the rows of `Written`, `Mark` or `UndoStep` as plain tuples, the oldest first."""
        query = f"SELECT {', '.join(columns or kind._fields)} FROM {_TABLES[kind]} WHERE layer = ? ORDER BY rowid"  # nosec B608
        return self.database.execute(query, [self.layer]).fetchall() if self._exists(kind) else []

    def add(self, kind: Any, rows: Iterable[tuple[Any, ...]]) -> None:
        table, columns = _TABLES[kind], kind._fields
        self.database.execute(f"CREATE TABLE IF NOT EXISTS {table} (layer TEXT COLLATE NOCASE, {', '.join(columns)})")
        insert = f"INSERT INTO {table} VALUES (?{', ?' * len(columns)})"  # nosec B608
        self.database.executemany(insert, ((self.layer, *row) for row in rows))

    def replace(self, kind: Any, rows: Iterable[tuple[Any, ...]]) -> None:
        if self._exists(kind):
            self.database.execute(f"DELETE FROM {_TABLES[kind]} WHERE layer = ?", [self.layer])  # nosec B608
        self.add(kind, rows)

    def remove(self, kind: Any, column: str, values: Iterable[str]) -> None:
        if self._exists(kind):
            delete = f"DELETE FROM {_TABLES[kind]} WHERE layer = ? AND {column} IN (SELECT value FROM json_each(?))"  # nosec B608
            self.database.execute(delete, [self.layer, json.dumps(list(values))])

    def marks(self, kind: str) -> list[Mark]:
        return [Mark(*row) for row in self.rows(Mark) if row[0] == kind]

    def layer_columns(self) -> list[str]:
        return [column[1] for column in self.database.execute(f"PRAGMA table_info({quoted(self.layer)})")]

    def layer_ids(self, less_rows: Iterable[int] = ()) -> set[str]:
        """Return the IDs that the saved layer has, whatever filter QGIS shows it through."""
        if ID not in self.layer_columns():
            return set()
        skipped = set(less_rows)
        rows = self.database.execute(f"SELECT rowid, {ID} FROM {quoted(self.layer)}")  # nosec B608
        return {name for row, name in rows if row not in skipped}

    def rejected_ids(self, present: Iterable[str]) -> set[str]:
        """Return the IDs of the rejected features, given those that the whole layer has now."""
        known = {name for (name,) in self.rows(Written, ["id"])} | {each.id for each in self.marks(REJECTED)}
        return known - set(present)


def quoted(name: str) -> str:
    """Return a table's or a column's name as SQL."""
    return '"{}"'.format(name.replace('"', '""'))


def area_file_beside(geopackage: Path) -> Path:
    """Return where a result's analysed area is looked for when its own GeoPackage has none."""
    return geopackage.with_name(f"{geopackage.stem}_{ANALYSED_AREA}.gpkg")


@contextmanager
def open_store(place: LayerPlace, to_write: bool = False) -> Iterator[ResultStore]:
    """Open the store of a GeoPackage's named layer. What is changed is saved together at the end, or not at all."""
    try:
        with closing(sqlite3.connect(place.path)) as database, database:
            database.execute("BEGIN IMMEDIATE" if to_write else "BEGIN")
            yield ResultStore(database, place.name)
    except sqlite3.Error as error:
        raise OutputError(
            f"{place.path} cannot be used ({error}); close other programs that have it open, or work on a copy."
        ) from error
