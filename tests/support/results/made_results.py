"""Results made with no imagery, and edits to them as another program would save them, with no plugin running."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import shapely

from ....core.destinations import ANALYSED_AREA
from ....core.model_card import AFTER
from ....core.outputs.rule import Destination
from ....core.products import AREA, BUILDINGS, PERIMETER, Product
from ....core.provenance import Provenance
from ....core.result_store import SEEN, Mark
from ....engine.damage.grades import grade
from ....engine.output.geopackage_rows import geometry_blob, with_spatial_functions
from ....engine.results.map_result import FEATURES, SOURCE, area_layer, from_model, run_time
from ....engine.results.measures import true_areas
from ....engine.results.queue import with_queue
from ....engine.vector.layers import Layer
from ..synthetic import UTM

WEST, NORTH = 480_000, 3_000_000


def square(x: Any, y: Any, side: Any = 10) -> Any:
    """Return squares by their corners, in metres east and north of a point in `UTM`."""
    return shapely.box(WEST + x, NORTH + y, WEST + x + side, NORTH + y + side)


def save_result(
    path: Path,
    product: Product,
    shapes: Sequence[shapely.Geometry],
    scores: Sequence[float] | np.ndarray,
    analysed: shapely.Geometry,
    day: str | None = None,
    features: np.ndarray | None = None,
) -> Path:
    """Write what a mapping run would, had its model given these shapes, scores and features."""
    layer, values = Layer(np.array(list(shapes), object), {}, pyproj.CRS(UTM)), np.array(scores, float)
    fields = {AREA: true_areas(layer.geometries, layer).round(1), product.score_field: values}
    if product is BUILDINGS:
        fields[product.grade_field] = grade(values, values > 0.95, 0.5)
    else:
        fields[PERIMETER] = shapely.length(layer.geometries).round(1)
    record, now, seen = Provenance(product.name, "0.4.0", run_time()[:16]), run_time(), shapely.get_parts(analysed)
    record.note_date(AFTER, date.fromisoformat(day) if day else None)
    result = from_model(product, layer._replace(fields=fields), record, now)
    if features is not None:
        result.stored[FEATURES][:], result.stored[SOURCE][:] = [row.tobytes() for row in features.astype("<f2")], "made"
    marks = [Mark(SEEN, now, None, time=day)]
    result = replace(result, analysed=area_layer(seen, true_areas(seen, layer), layer), marks=marks)
    places = {"output": product.name, ANALYSED_AREA: ANALYSED_AREA}
    with_queue(result).write({key: Destination(path, name, name) for key, name in places.items()})
    return path


class Editor:
    """Changes rows by their numbers, from 1."""

    def __init__(self, database: sqlite3.Connection, layer: str) -> None:
        self._database, self._layer = database, layer
        ((self._srs,),) = database.execute("SELECT srs_id FROM gpkg_contents WHERE table_name = ?", [layer])

    def _values(self, values: dict[str, Any]) -> list[Any]:
        return [geometry_blob(value, self._srs) if name == "geom" else value for name, value in values.items()]

    def set(self, row: int, **values: Any) -> None:
        columns = ", ".join(f"{name} = ?" for name in values)
        self._database.execute(f"UPDATE {self._layer} SET {columns} WHERE fid = ?", [*self._values(values), int(row)])

    def add(self, **values: Any) -> None:
        insert = f"INSERT INTO {self._layer} ({', '.join(values)}) VALUES ({', '.join('?' * len(values))})"
        self._database.execute(insert, self._values(values))

    def delete(self, row: int) -> None:
        self._database.execute(f"DELETE FROM {self._layer} WHERE fid = ?", [int(row)])

    def row_of(self, feature_id: str) -> int:
        return self._database.execute(f"SELECT fid FROM {self._layer} WHERE aft_id = ?", [feature_id]).fetchone()[0]


@contextmanager
def editing(path: Path, product: Product) -> Iterator[Editor]:
    with closing(with_spatial_functions(sqlite3.connect(path))) as database, database:
        yield Editor(database, product.name)
