"""Save a refinement into the result's own GeoPackage, which QGIS may have open and a person may be reviewing."""

from __future__ import annotations

import operator
import os
from typing import Any

import numpy as np
import pandas
import shapely

from ...core.destinations import LayerPlace
from ...core.errors import OptionError, OutputError
from ...core.products import Product
from ...core.result_store import ResultStore, UndoStep, Written, open_store, quoted
from ...core.reviews import NOTE, REVIEWED
from ..output.geopackage_rows import geometry_blob, with_spatial_functions
from ..results.map_result import ROW, MapResult, nulled
from ..vector.layers import Layer

_SQL_TYPES = {"b": "BOOLEAN", "i": "INTEGER", "f": "REAL"}


class LayerUpdate:
    """Make it before the layer is read. A row that someone saves from then on is left as they saved it."""

    def __init__(self, place: LayerPlace, product: Product) -> None:
        if not place.is_geopackage:
            raise OptionError(f"{place.path.name} is not a GeoPackage, so it cannot be changed itself; give an output.")
        if not os.access(place.path, os.W_OK):
            raise OutputError(f"{place.path} is read-only; give an output, or work on a copy.")
        self._place, self._table = place, quoted(place.name)
        with open_store(place) as store:
            ((shape, self._srs, self._shape_type),) = store.database.execute(
                "SELECT column_name, srs_id, geometry_type_name FROM gpkg_geometry_columns "
                "WHERE table_name = ? COLLATE NOCASE",
                [place.name],
            )
            self._shape, names = quoted(shape), store.layer_columns()
            self._watched = [self._shape, *(name for name in (REVIEWED, NOTE, product.grade_field) if name in names)]
            self._before = self._snapshot(store)

    def _snapshot(self, store: ResultStore) -> list[tuple[Any, ...]]:
        query = f"SELECT rowid, {', '.join(self._watched)} FROM {self._table} ORDER BY rowid"  # nosec B608
        return store.database.execute(query).fetchall()

    def save(self, saved: Layer, start: MapResult, result: MapResult) -> None:
        """Write, in one transaction, how `result` differs from the layer as it was `saved` and read as `start`."""
        with open_store(self._place, to_write=True) as store:
            with_spatial_functions(store.database)
            now, keys = self._snapshot(store), np.array([row[0] for row in self._before], int)
            is_old = np.isfinite(result.stored[ROW])
            rows = result.stored[ROW][is_old].astype(int)
            is_untouched = np.fromiter(map(set(now).__contains__, self._before), bool, len(keys))
            # New outlines were drawn around the verdicts that were read, and would lie on any later ones.
            if len(keys) != len(start) or (not result.product.grades and now != self._before):
                raise OutputError(f"{self._place.path.name} was edited during this run, so it was kept; run it again.")
            self._add_fields(store, result.layer)
            free = is_untouched[rows]
            moved = self._update(store, saved.take(rows[free]), result.take(is_old).layer.take(free), keys[rows[free]])
            dropped = np.delete(np.arange(len(keys)), rows)
            store.database.executemany(f"DELETE FROM {self._table} WHERE rowid = ?", zip(keys[dropped].tolist()))  # nosec B608
            self._insert(store, result.layer.take(~is_old))
            self._remember(store, result, [*start.ids[dropped], *result.ids[is_old][free][moved]])
            if moved.any() or not is_old.all():  # GDAL then takes the extent from the spatial index.
                store.database.execute(
                    "UPDATE gpkg_contents SET min_x = NULL, min_y = NULL, max_x = NULL, max_y = NULL "
                    "WHERE table_name = ? COLLATE NOCASE",
                    [self._place.name],
                )

    def _add_fields(self, store: ResultStore, layer: Layer) -> None:
        present = set(map(str.lower, store.layer_columns()))
        for name, column in layer.fields.items():
            if name.lower() not in present:
                kind = _SQL_TYPES.get(column.dtype.kind, "TEXT")
                store.database.execute(f"ALTER TABLE {self._table} ADD COLUMN {quoted(name)} {kind}")

    def _update(self, store: ResultStore, old: Layer, new: Layer, keys: np.ndarray) -> np.ndarray:
        """Write the fields and the outlines that differ, and mark the rows whose outlines do."""
        differing = {name: _differs(old.fields.get(name), column) for name, column in new.fields.items()}
        if differing := {name: rows for name, rows in differing.items() if rows.any()}:
            rows, names = np.logical_or.reduce(list(differing.values())), map(quoted, differing)
            values = [_plain(new.fields[name][rows]) for name in differing]
            update = f"UPDATE {self._table} SET {' = ?, '.join(names)} = ? WHERE rowid = ?"  # nosec B608
            store.database.executemany(update, zip(*values, keys[rows].tolist()))
        moved = ~(shapely.equals_identical(old.geometries, new.geometries) | shapely.is_missing(new.geometries))
        update = f"UPDATE {self._table} SET {self._shape} = ? WHERE rowid = ?"  # nosec B608
        store.database.executemany(update, zip(self._blobs(new.geometries[moved]), keys[moved].tolist()))
        return moved

    def _insert(self, store: ResultStore, new: Layer) -> None:
        fields = {name: column for name, column in new.fields.items() if not pandas.isna(column).all()}
        names = ", ".join([self._shape, *map(quoted, fields)])
        insert = f"INSERT INTO {self._table} ({names}) VALUES (?{', ?' * len(fields)})"  # nosec B608
        store.database.executemany(insert, zip(self._blobs(new.geometries), *map(_plain, fields.values())))

    def _blobs(self, shapes: np.ndarray) -> list[bytes]:
        """Return shapes in the layer's own type. In a layer of single polygons, the rows are single already."""
        if self._shape_type == "MULTIPOLYGON":
            shapes = np.array([shapely.multipolygons(shapely.get_parts(each)) for each in shapes], object)
        return [geometry_blob(each, self._srs) for each in shapes]

    def _remember(self, store: ResultStore, result: MapResult, outdated: list[str]) -> None:
        """Bring the store up to date, so that the model's own changes are not taken for a person's."""
        store.remove(Written, "id", outdated)
        complete = {
            name for name, source in store.rows(Written, ["id", "source"]) if source or not result.product.grades
        }
        lacking = np.array([name not in complete for name in result.ids.tolist()], bool)
        store.remove(Written, "id", result.ids[lacking].tolist())
        store.add(Written, result.take(lacking).written_rows())
        store.replace(UndoStep, result.undo)


def _differs(old: Any, new: Any) -> np.ndarray:
    if old is None:
        return ~pandas.isna(new)
    return np.fromiter(map(operator.ne, _plain(old), _plain(new)), bool, len(new))


def _plain(column: Any) -> list[Any]:
    """Return a column as the values that SQLite takes."""
    values = np.empty(len(column), object)
    values[:] = (
        [each.isoformat() if hasattr(each, "isoformat") else each for each in column]
        if column.dtype.kind == "M"
        else column.tolist()
    )
    return nulled(values, pandas.isna(column)).tolist()
