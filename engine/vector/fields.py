"""A layer's attribute columns, between GDAL and NumPy, with their types and nulls.

A null is NaN in floats, NaT in dates, None in text, and masked in integers and booleans.
"""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta, timezone
from typing import Any

import numpy as np

# NumPy has no time zones. GDAL's zone is 0 if unknown, else 100 plus the offset in quarter hours.
ZONED_TIME = np.dtype([("clock", "datetime64[ms]"), ("zone", np.int16)])
SHAPEFILE_NAME_BYTES = 10
_LARGEST_EXACT_FLOAT = 2**53
_QUARTER_HOUR = timedelta(minutes=15)


def restore_column(column: np.ndarray, dtype: str, read_rows: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """pyogrio gives integers and booleans as floats if any is null, and dates as text if asked to keep their zones."""
    if dtype.startswith("datetime64"):
        return _times(column, dtype)
    if column.dtype.kind != "f" or np.dtype(dtype).kind == "f":
        return column
    null, rounded = np.isnan(column), np.abs(column) >= _LARGEST_EXACT_FLOAT
    values = np.where(null | rounded, 0, column).astype(dtype)
    if rounded.any():
        values[rounded] = read_rows(rounded)
    return np.ma.masked_array(values, null)


def _times(column: np.ndarray, dtype: str) -> np.ndarray:
    times = np.zeros(len(column), ZONED_TIME)
    times["clock"] = np.datetime64("NaT")
    for row, text in enumerate(column):
        try:
            moment = datetime.fromisoformat(str(text).replace("/", "-"))
        except ValueError:  # Null, or a stand-in for it such as the year 0.
            continue
        offset = moment.utcoffset()
        times[row] = moment.replace(tzinfo=None), 0 if offset is None else 100 + offset // _QUARTER_HOUR
    return times if times["zone"].any() else times["clock"].astype(dtype)


def as_written(fields: dict[str, np.ndarray], is_shapefile: bool) -> dict[str, Any]:
    """pyogrio's arguments for these columns. No format but GeoJSON tells names apart by case."""
    names: list[str] = []
    columns, nulls, zones = [], [], {}
    for name, column in fields.items():
        wanted = _cut(name, SHAPEFILE_NAME_BYTES) if is_shapefile else name
        is_free = wanted and wanted.lower() not in map(str.lower, names)
        names.append(wanted if is_free else spare_name(name, [*names, *fields]))
        values = np.ma.getdata(column)
        if values.dtype == ZONED_TIME and is_shapefile:  # It has no such type, and GDAL's text cuts the zone short.
            values = np.array([_zoned_text(clock, zone) for clock, zone in values.tolist()], object)
        elif values.dtype == ZONED_TIME:
            values, zones[names[-1]] = values["clock"], values["zone"]
        elif values.dtype.kind in "OU":
            values = np.array([_text(value) for value in values], object)
        columns.append(np.ascontiguousarray(values))
        nulls.append(np.ma.getmaskarray(column) if np.ma.isMaskedArray(column) else None)
    return {"field_data": columns, "fields": names, "field_mask": nulls, "gdal_tz_offsets": zones}


def _zoned_text(clock: datetime | None, zone: int) -> str | None:
    offset = timezone((zone - 100) * _QUARTER_HOUR) if zone else None
    return clock.replace(tzinfo=offset).isoformat(timespec="milliseconds") if clock else None


def _text(value: Any) -> str | None:
    if value is None or (isinstance(value, float) and np.isnan(value)):
        return None
    if isinstance(value, np.ndarray):
        return json.dumps(value.tolist(), ensure_ascii=False)
    return value.hex() if isinstance(value, bytes) else str(value)


def _cut(name: str, length: int) -> str:
    return name.replace(":", "_").encode()[:length].decode(errors="ignore")


def shapefile_key(name: str) -> str:
    """Two names with one key are the same field in a Shapefile."""
    return _cut(name, SHAPEFILE_NAME_BYTES).lower()


def spare_name(name: str, taken: Iterable[str]) -> str:
    """Such as `reviewed_1`: like `name`, and free in every format."""
    keys = set(map(shapefile_key, taken))
    endings = (f"_{number}" for number in itertools.count(1))
    candidates = (_cut(name, SHAPEFILE_NAME_BYTES - len(ending)) + ending for ending in endings)
    return next(candidate for candidate in candidates if shapefile_key(candidate) not in keys)
