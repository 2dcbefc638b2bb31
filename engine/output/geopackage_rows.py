"""Change rows of a GeoPackage's layer through SQLite. GDAL's Python binding here can only write a whole layer."""

from __future__ import annotations

import sqlite3
import struct
from functools import lru_cache

import shapely

# The bytes of a geometry's envelope, by the code in its header.
_ENVELOPE_BYTES = (0, 32, 48, 48, 64)


def geometry_blob(shape: shapely.Geometry, srs_id: int) -> bytes:
    """Return a shape as a GeoPackage stores it: a little-endian header with no envelope, and then WKB."""
    return struct.pack("<2sBBi", b"GP", 0, 1, srs_id) + shapely.to_wkb(shape, byte_order=1, flavor="iso")


@lru_cache(maxsize=1)
def _bounds(blob: bytes) -> list[float]:
    return shapely.bounds(shapely.from_wkb(blob[8 + _ENVELOPE_BYTES[blob[3] >> 1 & 7] :])).tolist()


def with_spatial_functions(database: sqlite3.Connection) -> sqlite3.Connection:
    """Give a connection the functions that the triggers of a layer's spatial index call."""
    database.create_function("ST_IsEmpty", 1, lambda blob: blob is None or blob[3] >> 4 & 1, deterministic=True)
    for index, name in enumerate(("ST_MinX", "ST_MinY", "ST_MaxX", "ST_MaxY")):
        database.create_function(name, 1, lambda blob, index=index: _bounds(blob)[index], deterministic=True)
    return database
