"""Where results go, and how a file gets there whole. Standard library only."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from .errors import OutputError
from .locks import LOCK_FILE, locked_folder

DRIVERS = {".gpkg": "GPKG", ".shp": "ESRI Shapefile", ".geojson": "GeoJSON", ".json": "GeoJSON"}
# The key of a GeoPackage layer in which "fid" is one of the user's fields.
ROW_NUMBER = "aftermap_row"
ANALYSED_AREA = "analysed_area"
# Formats that hold polygons and say where they are.
_MAP_FORMATS = (*DRIVERS, ".csv", ".fgb", ".geojsonl", ".gml", ".kml", ".parquet", ".sqlite", ".tab")


class LayerPlace(NamedTuple):
    path: Path
    name: str

    @classmethod
    def parse(cls, text: str, usual_name: str = "") -> LayerPlace:
        """Read QGIS's way of naming a layer: `file.gpkg|layername=name`."""
        path, *details = text.split("|")
        names = [detail.removeprefix("layername=") for detail in details if detail.startswith("layername=")]
        return cls(Path(path), names[0] if names else usual_name)

    def __str__(self) -> str:
        return f"{self.path}|layername={self.name}" if self.is_geopackage and self.name else str(self.path)

    @property
    def is_geopackage(self) -> bool:
        return self.path.suffix.lower() == ".gpkg"

    def beside(self, name: str) -> LayerPlace:
        """Return the place of a layer that goes with this one. A spreadsheet's, say, is a GeoPackage."""
        suffix = self.path.suffix if self.path.suffix.lower() in _MAP_FORMATS else ".gpkg"
        return LayerPlace(
            self.path if self.is_geopackage else self.path.with_name(f"{self.path.stem}_{name}{suffix}"), name
        )

    def overlaps(self, other: LayerPlace) -> bool:
        apart = self.is_geopackage and self.name and other.name and self.name.lower() != other.name.lower()
        if self.path.exists() and other.path.exists():  # macOS ignores case, and a file can have two names.
            return self.path.samefile(other.path) and not apart
        return os.path.normcase(self.path.resolve()) == os.path.normcase(other.path.resolve()) and not apart


def unmistakable_wkt(wkt1: str) -> str:
    """Mark a projected CRS that has no code as custom. Use it where the unit is not the metre.

    GDAL gives UTM and polar projections without a code the EPSG code of the one in metres, whatever their unit.
    """
    is_uncoded = wkt1.startswith("PROJCS") and not re.search(r"AUTHORITY\[[^]]*]]$", wkt1)
    return f'{wkt1[:-1]},AUTHORITY["NONE","custom"]]' if is_uncoded else wkt1


def check_closed(file: Path) -> None:
    """Raise `OSError` if a file cannot be replaced. Windows renames no open file, not even to its own name."""
    file.open("rb+").close()
    file.replace(file)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's errors into one that names the file and the remedy."""
    try:
        yield
    except OSError as error:
        raise OutputError(
            f"{path} cannot be written ({error.strerror or error}); free some space, close it, or choose another place."
        ) from error


@contextmanager
def staged(path: Path, stale: Iterable[str] = ()) -> Iterator[Path]:
    """Yield a private twin of `path` to write to. It and its side files take their names only on success."""
    # On Windows, a file keeps the permissions of the folder that it was made in.
    with writing(path), locked_folder(path.parent, ".aftermap-", 0o777) as staging:
        yield staging / path.name
        made = {file.name for file in staging.iterdir()} - {LOCK_FILE}
        # An index, overview, statistics or journal file of the old content would be read as this one's.
        stale = {*stale, *(path.name + ending for ending in (".aux.xml", ".ovr", "-wal", "-shm", "-journal"))}
        if path.suffix.lower() == ".shp":
            stale |= {path.with_suffix(suffix).name for suffix in (".qix", ".sbn", ".sbx", ".prj")}
        for name in made:
            with (staging / name).open("rb+") as file:
                os.fsync(file.fileno())  # A full network drive may say so only now.
        for name in stale - made:
            path.with_name(name).unlink(missing_ok=True)
        for name in sorted(made, key=path.name.__eq__):
            (staging / name).replace(path.parent / name)


def write_text(path: Path, text: str) -> None:
    with staged(path) as twin:
        twin.write_text(text, encoding="utf-8")
