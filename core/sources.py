"""How inputs are named: for GDAL, and in messages and records. Standard library only."""

from __future__ import annotations

import zipfile
from pathlib import Path

from .errors import InputError

_RASTER_SUFFIXES = (".tif", ".tiff", ".jp2", ".img"), (".jpg", ".jpeg", ".png")


def file_name(source: str) -> str:
    """Without the folder or the query, which can hold a person's name or a key."""
    return Path(source.partition("?")[0] if "://" in source or source.startswith("/vsicurl") else source).name or source


def raster_address(source: str) -> str:
    """What GDAL opens. A zip stands for its one raster; a JPEG or a PNG beside a GeoTIFF is only a preview."""
    path = Path(source)
    if path.suffix.lower() != ".zip" or not path.is_file():
        return source
    try:
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
    except (zipfile.BadZipFile, OSError) as error:
        raise unreadable_raster(source) from error
    for suffixes in _RASTER_SUFFIXES:
        rasters = [f"/vsizip/{path.as_posix()}/{name}" for name in names if name.lower().endswith(suffixes)]
        if len(rasters) > 1:
            raise InputError(f'{path.name} holds {len(rasters)} rasters; name one, as in "{rasters[0]}".')
        if rasters:
            return rasters[0]
    raise unreadable_raster(source)


def unreadable_raster(source: str) -> InputError:
    is_plain_path = ":" not in source[2:] and not source.startswith("/vsi")
    if is_plain_path and not Path(source).exists():
        return InputError(f"{source} does not exist; check the path, and that its drive is connected.")
    if source.startswith(("http://", "https://", "/vsicurl")):
        return InputError(f"{file_name(source)} cannot be read from its server; check the address and the connection.")
    return InputError(
        f"{file_name(source)} is damaged, incomplete or not a raster; copy it again, or export it as a GeoTIFF."
    )
