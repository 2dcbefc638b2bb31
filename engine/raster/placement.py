"""Where a raster lies, when its file has no plain transform: control points, RPCs, or files beside it."""

from __future__ import annotations

import codecs
import functools
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pyproj
from affine import Affine
from rasterio.io import DatasetReader

_DEGREES = "EPSG:4326"


class Placement(NamedTuple):
    crs: pyproj.CRS | None
    transform: Affine | None  # None if it is not georeferenced, or if the warp works it out
    warp: dict[str, Any] | None = None  # the arguments of the `WarpedVRT` that puts it on a grid

    @property
    def is_by_rpcs(self) -> bool:
        return "RPC_HEIGHT" in (self.warp or {})


@functools.lru_cache(maxsize=64)
def _crs(text: str) -> pyproj.CRS:
    return pyproj.CRS(text)


def place(dataset: DatasetReader, assigned_crs: str | None) -> Placement:
    """Return a raster's placement. A CRS that the user assigned wins, except over RPCs, which are in degrees."""
    points, points_crs = dataset.gcps
    is_placed = not dataset.transform.is_identity
    stored = dataset.crs if is_placed or len(points) < 3 else points_crs
    crs = _crs(assigned_crs or stored.to_wkt()) if assigned_crs or stored else _crs_beside(dataset.name)
    if not is_placed and len(points) >= 3:
        return Placement(crs, None, {"src_crs": crs.to_wkt(), "crs": crs.to_wkt()} if crs else None)
    if not is_placed and (rpcs := dataset.rpcs):
        # At the scene's mean height, as QGIS places it.
        by_rpcs = {"SRC_METHOD": "RPC", "RPC_HEIGHT": rpcs.height_off}
        return Placement(_crs(_DEGREES), None, {"src_crs": _DEGREES, "crs": _DEGREES, **by_rpcs})
    return Placement(crs, dataset.transform if is_placed else _world_file_beside(dataset.name))


def _texts_beside(raster: str, *suffixes: str) -> list[str]:
    """Return the text of each file beside a raster that has one of these suffixes, in any editor's encoding."""
    texts = []
    for suffix in (*suffixes, *map(str.upper, suffixes)):
        with suppress(OSError, ValueError):
            content = Path(raster).with_suffix(suffix).read_bytes()
            is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            texts.append(content.decode("utf-16" if is_wide else "utf-8-sig", "replace"))
    return texts


def _world_file_beside(raster: str) -> Affine | None:
    """Return the transform of a world file that GDAL could not read, such as one with a byte order mark."""
    letters = Path(raster).suffix.lower()[1:]
    for text in _texts_beside(raster, f".{letters[:1]}{letters[-1:]}w", f".{letters}w", ".wld"):
        with suppress(ValueError):
            a, d, b, e, x, y = (float(word.replace(",", ".")) for word in re.split(r"\s+", text.strip()))
            return Affine(a, b, x, d, e, y) @ Affine.translation(-0.5, -0.5)
    return None


def _crs_beside(raster: str) -> pyproj.CRS | None:
    """Return the CRS of a .prj file, which GDAL does not read for a TIFF, a JPEG or a PNG."""
    for text in _texts_beside(raster, ".prj"):
        with suppress(pyproj.exceptions.CRSError):
            return _crs(text.strip())
    return None
