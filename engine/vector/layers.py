"""Read the polygons that users give: areas of interest, inventories, footprints."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyproj
import shapely
from rasterio.features import rasterize

from ...core.cut_off import cut_off_error, refuse_cut_off
from ...core.destinations import ROW_NUMBER, LayerPlace
from ...core.errors import InputError
from ..raster.grid import Box
from ..raster.ground import reproject
from .fields import shapefile_key, spare_name


class Layer(NamedTuple):
    """Features as columns. One whose type or nulls NumPy cannot hold, such as dates, is a pandas array."""

    geometries: np.ndarray
    fields: dict[str, np.ndarray]
    crs: pyproj.CRS | None

    def take(self, chosen: np.ndarray) -> Layer:
        return Layer(self.geometries[chosen], {name: column[chosen] for name, column in self.fields.items()}, self.crs)

    def with_fields(self, ours: dict[str, np.ndarray]) -> Layer:
        """Add our fields at the end. A user's field of the same name stays, under a name such as `reviewed_1`."""
        keys = set(map(shapefile_key, ours))
        kept: dict[str, np.ndarray] = {}
        for name, column in self.fields.items():
            kept[spare_name(name, [*self.fields, *kept, *ours]) if shapefile_key(name) in keys else name] = column
        return self._replace(fields=kept | ours)


def vector_address(path: Path) -> str:
    """Return what pyogrio is to open. It would cut a plain path at a "!" or a ";"."""
    return f"/vsisubfile/0,{path}" if {"!", ";"} & set(str(path)) else str(path)


def read_layer(source: str, usual_name: str | None = None) -> Layer:
    """Read a layer with its types and nulls. A file of several must name one, unless one has the usual name."""
    import pandas
    import pyogrio  # It imports geopandas, so it waits until a table is needed.
    from pyogrio.errors import DataLayerError, DataSourceError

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
        layer = names[0] if len(names) == 1 else usual_name if names else None
        about = pyogrio.read_info(address, layer=layer)
        if not about["geometry_type"]:
            raise InputError(f"{source} is a table without geometry; choose a polygon layer.")
        read = partial(
            pyogrio.read_dataframe,
            address,
            layer=layer,
            where=subset or None,
            encoding=about["encoding"] if about["encoding"] == "ISO-8859-1" else None,  # A Shapefile that states none.
            mixed_offsets_as_utc=False,
            use_arrow=True,
            # Arrow's types keep nulls. Its text would have date-times of several zones moved into the first.
            arrow_to_pandas_kwargs={"types_mapper": lambda kind: None if kind == "string" else pandas.ArrowDtype(kind)},
        )
        # A table's key, such as osm_id, is a field to its user.
        has_key = about["fid_column"] not in ("", "fid", ROW_NUMBER, *about["fields"])
        frame = read(fid_as_index=has_key, force_2d=True, on_invalid="fix")
        if about["driver"] == "FlatGeobuf" and not subset and len(frame) < about["features"]:
            raise cut_off_error(path)
        table = read(read_geometry=False) if "geometry" in about["fields"] else frame  # There, shapes have that name.
        fields = {about["fid_column"]: layer_column(frame.index)} if has_key else {}
        fields |= {field: layer_column(table[field]) for field in about["fields"]}
    except (DataSourceError, DataLayerError, OSError) as error:
        raise InputError(
            f"{source} is missing, damaged or not a vector layer; check the path and the layer's name."
        ) from error
    except UnicodeError as error:
        raise InputError(f"{source} has text that is not in the encoding it states; save it again as UTF-8.") from error
    except ValueError as error:
        raise InputError(f"{source} cannot be read ({error}); check its filter, or export it again.") from error
    return Layer(frame.geometry.to_numpy(), fields, frame.crs)


def layer_column(series: Any) -> Any:
    """Return a column as a NumPy array where that loses nothing: a null is then NaN, or None in text."""
    if series.dtype == "str":
        return series.to_numpy(object, na_value=None)
    if series.dtype.kind == "f":
        return series.to_numpy(na_value=np.nan)
    return series.to_numpy() if series.dtype.kind in "ib" and not series.hasnans else series.array


def with_nulls(column: Any, count: int) -> Any:
    """Return a layer's column with so many null rows at its end."""
    import pandas

    rows = np.append(np.arange(len(column)), np.full(count, -1))
    if isinstance(column, np.ndarray) and column.dtype.kind in "fO":
        return np.append(column, np.full(1, np.nan if column.dtype.kind == "f" else None, column.dtype))[rows]
    return pandas.array(column).take(rows, allow_fill=True) if count else column


def polygon_parts(geometries: np.ndarray) -> np.ndarray:
    """Return the single polygons that the geometries are made of."""
    parts = shapely.get_parts(shapely.get_parts(geometries))
    return parts[(shapely.get_type_id(parts) == shapely.GeometryType.POLYGON) & ~shapely.is_empty(parts)]


def mended_polygons(geometries: np.ndarray, source: pyproj.CRS | None, target: pyproj.CRS | None) -> np.ndarray:
    """Return valid single polygons in the target CRS, less any that cannot be expressed in it."""
    parts = polygon_parts(geometries)
    if len(parts) and source != target:
        # A long straight edge is a curve in another CRS.
        parts = shapely.segmentize(parts, np.maximum(shapely.length(parts), 1e-9) / 32)
    parts = reproject(parts, source, target)
    return polygon_parts(shapely.make_valid(parts[np.isfinite(shapely.bounds(parts)).all(axis=1)], method="structure"))


def read_polygon_layer(source: str, usual_name: str | None = None) -> Layer:
    """Read a layer, and refuse it unless it holds polygons."""
    layer = read_layer(source, usual_name)
    if len(layer.geometries) and shapely.get_dimensions(layer.geometries).max() in (0, 1):
        raise InputError(f"{source} holds points or lines; choose a polygon layer.")
    blank = shapely.is_missing(layer.geometries) | shapely.is_empty(layer.geometries)
    if (len(blank) and blank.all()) or not np.isfinite(shapely.get_coordinates(layer.geometries)).all():
        raise InputError(f"{source} has features whose geometry cannot be read; export it again from its source.")
    return layer


def read_polygons(source: str, crs: pyproj.CRS | None, usual_name: str | None = None) -> np.ndarray:
    """Read a layer's shapes alone, as valid single polygons in a CRS."""
    layer = read_polygon_layer(source, usual_name)
    return mended_polygons(layer.geometries, layer.crs, crs)


def rasterize_box(polygons: shapely.STRtree, box: Box) -> np.ndarray:
    """Mark the pixels of a box whose centres lie in polygons that are given in the grid's pixels."""
    nearby = polygons.geometries[polygons.query(box.polygon)]
    if not len(nearby):
        return np.zeros(box.shape, bool)
    return rasterize(nearby, box.shape, transform=(1, 0, box.left, 0, 1, box.top), dtype=np.uint8).view(bool)


def mended_rows(geometries: np.ndarray) -> np.ndarray:
    """Return one valid shape for each row, or None where it has no area or no place."""
    shapes = np.array(geometries, object)
    shapes[~np.isfinite(shapely.bounds(shapes)).all(axis=1)] = None
    broken = ~shapely.is_valid(shapes)
    shapes[broken] = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)
    shapes[~(shapely.area(shapes) > 0)] = None
    return shapes
