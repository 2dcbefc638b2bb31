"""Reading the polygons that users give: areas of interest, inventories, footprints."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyogrio
import pyproj
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from rasterio.features import rasterize

from ...core.cut_off import cut_off_error, refuse_cut_off
from ...core.destinations import ROW_NUMBER, LayerPlace
from ...core.errors import InputError
from ..raster.grid import Box
from ..raster.ground import reproject
from .fields import restore_column, shapefile_key, spare_name


class Layer(NamedTuple):
    geometries: np.ndarray
    fields: dict[str, np.ndarray]
    crs: pyproj.CRS | None

    def take(self, chosen: np.ndarray) -> Layer:
        return Layer(self.geometries[chosen], {name: column[chosen] for name, column in self.fields.items()}, self.crs)

    def with_fields(self, ours: dict[str, np.ndarray]) -> Layer:
        """With our fields last. A user's field that has the name of one stays, under a name such as `reviewed_1`."""
        keys = set(map(shapefile_key, ours))
        kept: dict[str, np.ndarray] = {}
        for name, column in self.fields.items():
            kept[spare_name(name, [*self.fields, *kept, *ours]) if shapefile_key(name) in keys else name] = column
        return self._replace(fields=kept | ours)


def vector_address(path: Path) -> str:
    """pyogrio would cut a plain path at a "!" or a ";"."""
    return f"/vsisubfile/0,{path}" if {"!", ";"} & set(str(path)) else str(path)


def read_layer(source: str, usual_name: str | None = None) -> Layer:
    """A file of several layers must name one, unless one has the usual name."""
    source, _, subset = source.partition("|subset=")  # QGIS's way of naming a filter
    path, name = LayerPlace.parse(source)
    address = vector_address(path)
    refuse_cut_off(path)
    try:
        names = [name] if name else [name for name, kind in pyogrio.list_layers(address) if kind]
        if len(names) > 1 and usual_name not in names:
            raise InputError(
                f'{path.name} has the layers {", ".join(names)}; name one, as in "{path}|layername={names[0]}".'
            )
        if not names:
            raise InputError(f"{source} has no layer with geometry; choose a polygon layer.")
        layer = usual_name if len(names) > 1 else names[0]
        about, rows, geometries, columns = pyogrio.raw.read(
            address, layer=layer, where=subset or None, force_2d=True, return_fids=True, datetime_as_string=True
        )
        if geometries is None:
            raise InputError(f"{source} is a table without geometry; choose a polygon layer.")
        info = pyogrio.read_info(address, layer=layer)
        if info["driver"] == "FlatGeobuf" and not subset and len(geometries) < info["features"]:
            raise cut_off_error(path)
        key = info["fid_column"]
        # A table's key, such as osm_id, is a field to its user.
        fields = {} if key in ("", "fid", ROW_NUMBER, *about["fields"]) else {key: rows}
        for field, column, dtype in zip(about["fields"], columns, about["dtypes"]):
            fields[field] = restore_column(column, dtype, partial(_read_rows, address, layer, field, rows))
    except (DataSourceError, DataLayerError) as error:
        raise InputError(
            f"{source} is missing, damaged or not a vector layer; check the path and the layer's name."
        ) from error
    except UnicodeError as error:
        raise InputError(f"{source} has text that is not in the encoding it states; save it again as UTF-8.") from error
    except ValueError as error:
        raise InputError(f"{source} cannot be read ({error}); check its filter, or export it again.") from error
    crs = pyproj.CRS(about["crs"]) if about["crs"] else None
    return Layer(shapely.from_wkb(geometries, on_invalid="fix"), fields, crs)


def _read_rows(address: str, layer: str | None, field: str, rows: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    return pyogrio.raw.read(address, layer=layer, columns=[field], fids=rows[chosen], read_geometry=False)[3][0]


def polygon_parts(geometries: np.ndarray) -> np.ndarray:
    parts = shapely.get_parts(shapely.get_parts(geometries))
    return parts[(shapely.get_type_id(parts) == shapely.GeometryType.POLYGON) & ~shapely.is_empty(parts)]


def mended_polygons(geometries: np.ndarray, source: pyproj.CRS | None, target: pyproj.CRS | None) -> np.ndarray:
    """Valid single polygons in the target CRS, less any that cannot be expressed in it."""
    parts = polygon_parts(geometries)
    if len(parts) and source != target:
        # A long straight edge is a curve in another CRS.
        parts = shapely.segmentize(parts, np.maximum(shapely.length(parts), 1e-9) / 32)
    parts = reproject(parts, source, target)
    return polygon_parts(shapely.make_valid(parts[np.isfinite(shapely.bounds(parts)).all(axis=1)], method="structure"))


def read_polygon_layer(source: str, usual_name: str | None = None) -> Layer:
    layer = read_layer(source, usual_name)
    if len(layer.geometries) and shapely.get_dimensions(layer.geometries).max() in (0, 1):
        raise InputError(f"{source} holds points or lines; choose a polygon layer.")
    blank = shapely.is_missing(layer.geometries) | shapely.is_empty(layer.geometries)
    if (len(blank) and blank.all()) or not np.isfinite(shapely.get_coordinates(layer.geometries)).all():
        raise InputError(f"{source} has features whose geometry cannot be read; export it again from its source.")
    return layer


def read_polygons(source: str, crs: pyproj.CRS | None, usual_name: str | None = None) -> np.ndarray:
    layer = read_polygon_layer(source, usual_name)
    return mended_polygons(layer.geometries, layer.crs, crs)


def rasterize_box(polygons: shapely.STRtree, box: Box) -> np.ndarray:
    """The pixels of a box whose centres lie in polygons that are given in the grid's pixels."""
    nearby = polygons.geometries[polygons.query(box.polygon)]
    if not len(nearby):
        return np.zeros(box.shape, bool)
    return rasterize(nearby, box.shape, transform=(1, 0, box.left, 0, 1, box.top), dtype=np.uint8).view(bool)


def mended_rows(geometries: np.ndarray) -> np.ndarray:
    """One valid shape for each row, or None where it has no area or no place."""
    shapes = np.array(geometries, object)
    shapes[~np.isfinite(shapely.bounds(shapes)).all(axis=1)] = None
    broken = ~shapely.is_valid(shapes)
    shapes[broken] = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)
    shapes[~(shapely.area(shapes) > 0)] = None
    return shapes
