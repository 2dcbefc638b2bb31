"""Decide whether a run may replace what is at a destination.

Aftermap records a checksum of all that it writes: for a GeoPackage's layer inside that file, and for any other file in
one hidden list in its folder. Content whose checksum is not on record is someone's work.
"""

from __future__ import annotations

import errno
import hashlib
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ..destinations import LayerPlace, check_closed, writing
from ..errors import OutputError
from ..locks import clear_abandoned, locked_folder
from . import geopackages

RECORD_FILE = ".aftermap-outputs"
# The other files that hold a format's features.
_COMPANIONS = {".shp": (".dbf", ".shx"), ".tab": (".dat", ".map", ".id"), ".mif": (".mid",)}


@dataclass(frozen=True)
class Destination:
    """Where one output goes: a GeoPackage's layer, a file with its companions, or a model's folder."""

    path: Path
    name: str = ""  # a layer's
    kind: str = ""  # what goes there. Only one of the same kind replaces it: an adapted model, not a trained one
    overwrite: bool = False
    members: tuple[str, ...] = ()  # if `path` is a folder, the files in it that make up the output
    given_up: frozenset[str] = frozenset()  # the checksums of the work that `overwrite` was said of

    def __str__(self) -> str:
        return str(self.place)

    @property
    def place(self) -> LayerPlace:
        return LayerPlace(self.path, self.name)

    @property
    def is_geopackage_layer(self) -> bool:
        return bool(self.name) and self.place.is_geopackage

    @property
    def updates_in_place(self) -> bool:
        return self.is_geopackage_layer and _has_content(self.path)

    @property
    def folder(self) -> Path:
        return self.path if self.members else self.path.parent

    @property
    def file_names(self) -> tuple[str, ...]:
        companions = (self.path.with_suffix(suffix).name for suffix in _COMPANIONS.get(self.path.suffix.lower(), ()))
        return self.members or (self.path.name, *companions)

    def reserved(self) -> Destination:
        """Refuse a destination that cannot or may not be written. Call it before the work, and write to its result."""
        with self.writing():
            self._check_writable()
            if (work := self.peoples_work()) and not self.overwrite:
                raise refusal(str(self))
            layers = geopackages.descriptions(self.path) if self.updates_in_place else {}
        # SQLite takes names in any case for one, and GDAL does not.
        name = next((layer for layer in layers if layer.lower() == self.name.lower()), self.name)
        return replace(self, name=name, given_up=frozenset(work))

    def _check_writable(self) -> None:
        folder = next(path for path in (self.folder, *self.folder.absolute().parents) if path.exists())
        if not self.members and (folder != self.folder or not folder.is_dir()):
            raise OutputError(f"The folder {self.folder} does not exist; create it, or choose another output.")
        if not self.members and self.path.is_dir():
            raise OutputError(f"{self.path} is a folder; give the output a file name.")
        clear_abandoned(folder)
        # Not with `tempfile`, which on Windows tries two billion names in a folder that it may not write to.
        with locked_folder(folder, ".aftermap-"):
            for file in filter(Path.exists, map(self.folder.joinpath, self.file_names)):
                if not os.access(file, os.W_OK):
                    raise PermissionError(errno.EACCES, "it is read-only")
                if not self.updates_in_place:
                    check_closed(file)

    def peoples_work(self, copy: Path | None = None) -> set[str]:
        """Return the checksums of what is there now and is not on record. `copy` stands in for a GeoPackage."""
        if not self.is_geopackage_layer:
            return self.unrecorded(self.file_names)
        if not _has_content(path := copy or self.path):
            return set()
        checksum = geopackages.layer_checksum(path, self.name, self.kind)
        return {checksum} - geopackages.recorded(path) if checksum else set()

    def unrecorded(self, names: Iterable[str]) -> set[str]:
        """Return the checksums of those files of the folder that are not on record. An empty file is nobody's work."""
        found = {self._checksum(name, self.folder / name) for name in names if _has_content(self.folder / name)}
        with suppress(OSError):
            found -= set((self.folder / RECORD_FILE).read_text("ascii", errors="replace").split())
        return found

    def record_layer(self, draft: Path) -> None:
        geopackages.record(draft, [str(geopackages.layer_checksum(draft, self.name, self.kind))])

    def record_files(self, drafts: Mapping[str, Path]) -> None:
        lines = "".join(f"{self._checksum(name, draft)}\n" for name, draft in drafts.items())
        # The list can be another user's. Without it, the next run only asks for `overwrite`.
        with suppress(OSError), (self.folder / RECORD_FILE).open("a", encoding="ascii") as record:
            record.write(lines)

    def _checksum(self, name: str, content: Path) -> str:
        checksum = hashlib.sha256(ascii((self.kind, self.path.suffix.lower(), name)).encode())
        with content.open("rb") as file:
            while chunk := file.read(2**20):
                checksum.update(chunk)
        return checksum.hexdigest()

    @contextmanager
    def writing(self, *errors: type[Exception]) -> Iterator[None]:
        """Word the system's errors, SQLite's and these others as this destination's."""
        with writing(self.path):
            errors = (sqlite3.Error, *errors)
            try:
                yield
            except errors as error:
                raise OSError(str(error)) from error


def refusal(name: str) -> OutputError:
    return OutputError(
        f"{name} may hold someone's work: it was edited or reviewed, or this job has no record of writing it. "
        "Choose another output, or replace it with the advanced option 'Overwrite' (--overwrite)."
    )


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0
