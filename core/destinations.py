"""Where results go, and how a file gets there whole. Standard library only."""

from __future__ import annotations

import errno
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from .errors import OutputError
from .locks import CLAIM_FILE, claimed_folder, clear_abandoned

DRIVERS = {".gpkg": "GPKG", ".shp": "ESRI Shapefile", ".geojson": "GeoJSON", ".json": "GeoJSON"}
# The key of a GeoPackage layer in which "fid" is one of the user's fields.
ROW_NUMBER = "aftermap_row"


class LayerPlace(NamedTuple):
    path: Path
    name: str

    @classmethod
    def parse(cls, text: str, usual_name: str = "") -> LayerPlace:
        """From QGIS's way of naming a layer: `file.gpkg|layername=name`."""
        path, *details = text.split("|")
        names = [detail.removeprefix("layername=") for detail in details if detail.startswith("layername=")]
        return cls(Path(path), names[0] if names else usual_name)

    def __str__(self) -> str:
        return f"{self.path}|layername={self.name}" if self.is_geopackage and self.name else str(self.path)

    @property
    def is_geopackage(self) -> bool:
        return self.path.suffix.lower() == ".gpkg"

    def beside(self, name: str) -> LayerPlace:
        return LayerPlace(
            self.path if self.is_geopackage else self.path.with_name(f"{self.path.stem}_{name}{self.path.suffix}"), name
        )

    def overlaps(self, other: LayerPlace) -> bool:
        apart = self.is_geopackage and self.name and other.name and self.name.lower() != other.name.lower()
        if self.path.exists() and other.path.exists():  # macOS ignores case, and a file can have two names.
            return self.path.samefile(other.path) and not apart
        return os.path.normcase(self.path.resolve()) == os.path.normcase(other.path.resolve()) and not apart


def check_destinations(outputs: Iterable[LayerPlace], inputs: Iterable[LayerPlace]) -> None:
    """Before the work, not after it."""
    taken = list(inputs)
    for place in outputs:
        if any(place.overlaps(other) for other in taken):
            raise OutputError(
                f"{place.path} is also an input or another output of this run; choose another name for the output."
            )
        taken.append(place)
        if not place.path.parent.is_dir():
            raise OutputError(f"The folder {place.path.parent} does not exist; create it, or choose another output.")
        if place.path.is_dir():
            raise OutputError(f"{place.path} is a folder; give the output a file name.")
        clear_abandoned(place.path.parent)
        with writing(place.path), tempfile.TemporaryFile(dir=place.path.parent):
            if place.path.exists() and not os.access(place.path, os.W_OK):
                raise PermissionError(errno.EACCES, "it is read-only")


def check_new_folder(folder: Path, inputs: Iterable[LayerPlace]) -> None:
    if any(LayerPlace(folder, "").overlaps(other) for other in inputs):
        raise OutputError(f"{folder} is also an input of this run; choose another folder for the output.")
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    with writing(folder):
        tempfile.TemporaryFile(dir=nearest).close()
    clear_abandoned(nearest)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(
            f"{path} cannot be written ({error.strerror or error}); free some space, close it, or choose another place."
        ) from error


@contextmanager
def staged(path: Path, stale: Iterable[str] = ()) -> Iterator[Path]:
    """A private twin of `path` to write to. It and its side files take their names only on success."""
    # On Windows, a file keeps the permissions of the folder that it was made in.
    with writing(path), claimed_folder(path.parent, ".aftermap-", 0o777) as staging:
        yield staging / path.name
        made = {file.name for file in staging.iterdir()} - {CLAIM_FILE}
        # An index, overview, statistics or journal file of the old content would be read as this one's.
        stale = {*stale, *(path.name + ending for ending in (".aux.xml", ".ovr", "-wal", "-shm", "-journal"))}
        if path.suffix.lower() == ".shp":
            stale |= {path.with_suffix(suffix).name for suffix in (".qix", ".sbn", ".sbx", ".prj")}
        for name in made:
            with (staging / name).open("rb+") as file:
                os.fsync(file.fileno())  # A full network drive may say so only now.
            if (earlier := path.with_name(name)).exists():
                earlier.open("rb+").close()  # Before any is replaced: a spreadsheet may have the .dbf locked.
        for name in sorted(made, key=path.name.__eq__):
            (staging / name).replace(path.parent / name)
        for name in stale - made:
            path.with_name(name).unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with staged(path) as twin:
        twin.write_text(text, encoding="utf-8")
