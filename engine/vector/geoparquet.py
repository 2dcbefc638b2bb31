"""GeoParquet, such as Overture's, for which the engine's GDAL has no driver."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.compute
import pyarrow.dataset
import pyproj
import shapely

from ...core.errors import InputError
from .downloads import Bounds


def read_geoparquet(
    path: Path, bounds_in: Callable[[pyproj.CRS | None], Bounds | None]
) -> tuple[np.ndarray, Any, pyproj.CRS | None]:
    """Return the shapes that reach into some bounds, a table of their fields, and their CRS."""
    try:
        file = pyarrow.dataset.dataset(path, format="parquet")
        about = json.loads((file.schema.metadata or {}).get(b"geo", "{}"))
        name = about.get("primary_column", "geometry")
        column = about.get("columns", {}).get(name, {})
        if name not in file.schema.names or column.get("encoding", "WKB") != "WKB":
            raise InputError(f"{path.name} has no shapes as WKB; export it as a GeoPackage, or as plain GeoParquet.")
        stated = column.get("crs", 4326)
        crs = stated and pyproj.CRS.from_user_input(stated)
        bounds, shapes, batches = bounds_in(crs), [np.empty(0, object)], []
        boxes = column.get("covering", {}).get("bbox")
        chosen = _reaching(boxes, bounds) if boxes and bounds else None
        for batch in file.to_batches(filter=chosen, batch_size=20_000, batch_readahead=0, use_threads=False):
            found = shapely.force_2d(shapely.from_wkb(batch[name].to_numpy(zero_copy_only=False), on_invalid="fix"))
            west, south, east, north = shapely.bounds(found).T
            is_off = (
                (east < bounds[0]) | (north < bounds[1]) | (west > bounds[2]) | (south > bounds[3])
                if bounds
                else west != west
            )
            shapes.append(found[~is_off])
            batches.append(batch.filter(~is_off))
    except pyarrow.ArrowException as error:
        raise InputError(f"{path.name} is damaged or incomplete; copy or download it again.") from error
    table = pyarrow.Table.from_batches(batches, file.schema).drop_columns([name, *(boxes["xmin"][:1] if boxes else [])])
    return np.concatenate(shapes), pyarrow.table({each: _flat(table[each]) for each in table.column_names}), crs


def _reaching(boxes: dict[str, list[str]], bounds: Bounds) -> pyarrow.compute.Expression:
    """Return the filter on the columns of bounding boxes, with which whole row groups are skipped."""
    west, south, east, north = (pyarrow.compute.field(*boxes[side]) for side in ("xmin", "ymin", "xmax", "ymax"))
    return (east >= bounds[0]) & (north >= bounds[1]) & (west <= bounds[2]) & (south <= bounds[3])


def _flat(column: pyarrow.ChunkedArray) -> Any:
    """Return nested values as JSON text, and text in the type that the other readers give."""
    if pyarrow.types.is_nested(column.type):
        texts = [None if each is None else json.dumps(each, default=str) for each in column.to_pylist()]
        return pyarrow.array(texts, pyarrow.string())
    is_text = pyarrow.types.is_large_string(column.type) or pyarrow.types.is_dictionary(column.type)
    return column.cast(pyarrow.string()) if is_text else column
