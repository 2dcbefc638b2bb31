"""How inputs are named in messages and records, and why a raster cannot be read. Standard library only."""

from __future__ import annotations

import re
import sqlite3
from contextlib import closing
from pathlib import Path

from ..errors import InputError

# How the formats that the engine reads begin: TIFF, JPEG, PNG, JPEG 2000, WebP, GeoPackage, Erdas, NITF and archives.
_KNOWN_STARTS = re.compile(
    rb"II[*+]\0|MM\0[*+]|\xff\xd8|\x89PNG|\0{3}\x0cjP|\xffO\xffQ|RIFF|SQLite|EHFA|NITF|PK|\x1f\x8b|\s*<VRT|.{257}ustar",
    re.DOTALL,
)
# QGIS often reads these, and the engine's GDAL does not.
OTHER_FORMATS = {
    **{".ecw": "ECW", ".sid": "MrSID", ".jxl": "JPEG XL", ".pdf": "GeoPDF", ".kea": "KEA", ".hdf": "HDF4"},
    **{".avif": "AVIF", ".heic": "HEIF", ".heif": "HEIF", ".exr": "OpenEXR"},
}
_DAMAGED = "is damaged or incomplete; copy or download it again."
VECTOR_SUFFIXES = (".shp", ".geojson", ".geojsonl", ".kml", ".gml", ".fgb", ".csv", ".parquet", ".osm", ".pbf", ".dbf")
# A smaller vector file is read whole. Of a larger one, only the features near the imagery are.
LARGE_BYTES = 4 * 2**20


def file_name(source: str) -> str:
    """Return a source's name without the folder or the query, which can hold a person's name or a key."""
    return Path(source.partition("?")[0] if "://" in source or source.startswith("/vsicurl") else source).name or source


def missing_member(source: str, member: str) -> InputError:
    return InputError(f"{file_name(source)} refers to {member}, which is missing; put it back, or connect its drive.")


def unreadable_raster(source: str, complaint: str = "") -> InputError:
    """Return the error that names why a raster cannot be read. `complaint` is what GDAL said."""
    name, path = file_name(source), Path(source)
    is_plain_path = ":" not in source[2:] and not source.startswith("/vsi")
    if is_plain_path and not path.exists():
        return InputError(f"{source} does not exist; check the path, and that its drive is connected.")
    if source.startswith(("http://", "https://", "/vsicurl")):
        return InputError(f"{name} cannot be read from its server; check the address and the connection.")
    if (gone := re.search(r"^(.+): No such file", complaint, re.MULTILINE)) and gone[1] != source:
        return missing_member(source, file_name(gone[1]))
    named = re.search(r"^['`\"]?(.+?)['`\"]? not recognized as", complaint, re.MULTILINE)
    kind = OTHER_FORMATS.get(Path(named[1] if named else name).suffix.lower())
    if codec := re.search(r"missing codec (\w+(?: \w+)*)|(\w+) compression support is not", complaint):
        kind = f"TIFF with {(codec[1] or codec[2]).replace('of code ', 'the codec ')} compression"
    if kind:
        return InputError(
            f"{name} is in a format that the engine has no driver for: {kind}. Map it in QGIS, which copies it "
            "for the engine if it can read it, or convert it to a GeoTIFF."
        )
    return InputError(f"{name} {_fault_in(path) if is_plain_path and path.is_file() else _DAMAGED}")


def _fault_in(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            start = stream.read(512)
    except OSError as error:
        return f"cannot be opened ({error.strerror}); check that you may read it."
    suffix = file.suffix.lower()
    if not start:
        return "is empty; copy or download it again."
    if re.match(rb"\s*<(!doctype html|html|\?xml[^>]*>\s*<Error)", start, re.IGNORECASE):
        return "is a web page, not a raster; the download probably needed a login. Download it again."
    if suffix in VECTOR_SUFFIXES or (suffix == ".gpkg" and start.startswith(b"SQLite") and _has_no_tiles(file)):
        return "is a vector layer, not a raster; choose the imagery."
    if suffix in (".bil", ".bsq", ".bip", ".dat", ".img") and not _KNOWN_STARTS.match(start):
        return f"lacks its header, {file.stem}.hdr, or that is wrong; copy it from where the raster came."
    if _KNOWN_STARTS.match(start):
        return _DAMAGED
    if suffix in (".tif", ".tiff", ".jp2", ".jpg", ".jpeg", ".png", ".vrt", ".zip"):
        return "is not a raster, whatever its name says; copy or download it again."
    return "is not a raster in a format that the engine reads; choose the imagery, or export it as a GeoTIFF."


def _has_no_tiles(geopackage: Path) -> bool:
    try:
        with closing(sqlite3.connect(f"{geopackage.absolute().as_uri()}?mode=ro", uri=True)) as database:
            return not database.execute("SELECT 1 FROM gpkg_contents WHERE data_type = 'tiles'").fetchone()
    except sqlite3.Error:
        return False
