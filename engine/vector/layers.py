"""Read the polygons that users give: areas of interest, inventories, footprints."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyproj
import shapely
from rasterio.features import rasterize

from ...core.destinations import ROW_NUMBER, LayerPlace
from ...core.errors import InputError
from ...core.inputs.cut_off import cut_off_error
from ...core.inputs.sources import LARGE_BYTES, VECTOR_SUFFIXES
from ..raster.grid import Box
from ..raster.ground import is_local, reproject
from .downloads import PARQUET, Bounds, choose_layer, readable_copy
from .fields import shapefile_key, spare_name

DEGREES = pyproj.CRS(4326)
# Text is sorted by a feature's first point, and no building is 1 km long.
_MARGIN_DEGREES = 0.01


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


class Place(NamedTuple):
    """The ground that a reader needs. Of a large file, the features elsewhere may be left out."""

    outline: shapely.Geometry
    crs: pyproj.CRS | None

    def bounds_in(self, crs: pyproj.CRS | None) -> Bounds | None:
        if (crs is None) != (self.crs is None) or is_local(crs) or is_local(self.crs):
            return None
        west, south, east, north = shapely.total_bounds(
            mended_polygons(np.array([self.outline.envelope]), self.crs, crs)
        )
        margin = _MARGIN_DEGREES if crs and crs.is_geographic else 0.1 * max(east - west, north - south)
        if crs and crs.is_geographic and (east > 180 or west < -180):
            west, east = -180, 180
        return (west - margin, south - margin, east + margin, north + margin) if west <= east else None


def read_layer(source: str, usual_name: str | None = None, place: Place | None = None) -> Layer:
    """Read a layer with its types and nulls. A file of several must name one, unless one has the usual name."""
    from pyogrio.errors import DataLayerError, DataSourceError  # It imports geopandas, so it waits until now.

    source, _, subset = source.partition("|subset=")  # QGIS's way of naming a filter
    path, name = LayerPlace.parse(source)
    try:
        with readable_copy(path, name or usual_name, place and place.bounds_in(DEGREES)) as file:
            if str(file).lower().endswith(PARQUET):
                return _read_parquet(Path(file), subset, place)
            is_large = path.is_dir() or (path.exists() and path.stat().st_size > LARGE_BYTES)
            return _read_with_gdal(file, path, name, usual_name, subset, place if is_large else None)
    except (DataSourceError, DataLayerError, OSError) as error:
        raise _unreadable(path, name, str(error)) from error
    except UnicodeError as error:
        raise InputError(f"{source} has text that is not in the encoding it states; save it again as UTF-8.") from error
    except ValueError as error:
        raise InputError(f"{source} cannot be read ({error}); check its filter, or export it again.") from error


def _unreadable(path: Path, name: str, complaint: str) -> InputError:
    if not path.exists():
        return InputError(f"{path} does not exist; check the path, and that its drive is connected.")
    if name and f"'{name}'" in complaint:
        return InputError(f"{path.name} has no layer called {name}; check the layer's name.")
    if path.suffix.lower() == ".shp" and ".shx" in complaint:
        return InputError(f"{path.name} lacks {path.stem}.shx; a Shapefile is several files, so copy them all.")
    if not os.access(path, os.R_OK):
        return InputError(f"{path.name} cannot be opened; check that you may read it.")
    if path.suffix.lower() in (*VECTOR_SUFFIXES, ".gpkg", ".json"):
        return InputError(f"{path.name} is incomplete or damaged; copy or download it again.")
    return InputError(
        f"{path.name} is not a vector layer in a format that the engine reads; export it as a GeoPackage."
    )


def _pandas_type(kind: Any) -> Any:
    """Return a column's type. Arrow's types keep nulls, but its text would move date-times into one zone."""
    import pandas

    return None if kind == "string" else pandas.ArrowDtype(kind)


def _read_parquet(file: Path, subset: str, place: Place | None) -> Layer:
    from .geoparquet import read_geoparquet

    if subset:
        raise InputError(f"The command cannot filter {file.name}; leave the filter out, or use QGIS.")
    shapes, table, crs = read_geoparquet(file, lambda crs: place and place.bounds_in(crs))
    frame = table.to_pandas(types_mapper=_pandas_type, ignore_metadata=True)
    return Layer(shapes, {field: layer_column(frame[field]) for field in frame.columns}, crs)


def _read_with_gdal(
    file: Path | str, path: Path, name: str, usual_name: str | None, subset: str, place: Place | None
) -> Layer:
    """Read `file`, which is `path` or stands for it."""
    import pyogrio

    address = vector_address(file) if isinstance(file, Path) else file
    is_csv = str(file).lower().endswith(".csv")
    opening = (
        {"GEOM_POSSIBLE_NAMES": "geometry,geom,the_geom,geometry_wkt", "KEEP_GEOM_COLUMNS": "NO"} if is_csv else {}
    )
    # A copy, or a zip's member, has one layer under a name of its own.
    is_named = name and (file == path or str(file).lower().endswith(".gpkg"))
    names = [name] if is_named else [] if is_csv else [name for name, kind in pyogrio.list_layers(address) if kind]
    layer = choose_layer(names, usual_name, path) if names else None
    about = pyogrio.read_info(address, layer=layer, **opening)
    if not about["geometry_type"]:
        raise InputError(f"{path.name} is a table without geometry; choose a layer that has shapes.")
    read = partial(
        pyogrio.read_dataframe,
        address,
        layer=layer,
        where=subset or None,
        encoding=about["encoding"] if about["encoding"] == "ISO-8859-1" else None,  # A Shapefile that states none.
        mixed_offsets_as_utc=False,
        use_arrow=True,
        arrow_to_pandas_kwargs={"types_mapper": _pandas_type},
        **opening,
    )
    bounds = None
    if place:
        first = [] if about["crs"] else read(max_features=50).geometry.to_numpy()
        bounds = place.bounds_in(
            pyproj.CRS(about["crs"]) if about["crs"] else likely_crs(first, None, place.crs) or place.crs
        )
    # A table's key, such as osm_id, is a field to its user.
    has_key = about["fid_column"] not in ("", "fid", ROW_NUMBER, *about["fields"])
    has_clash = "geometry" in about["fields"]  # In a frame, the shapes have that name.
    frame = read(fid_as_index=has_key, force_2d=True, on_invalid="fix", bbox=None if has_clash else bounds)
    if about["driver"] == "FlatGeobuf" and not (subset or bounds) and len(frame) < about["features"]:
        raise cut_off_error(path)
    table = read(read_geometry=False) if has_clash else frame
    fields = {about["fid_column"]: layer_column(frame.index)} if has_key else {}
    return Layer(
        frame.geometry.to_numpy(), fields | {field: layer_column(table[field]) for field in about["fields"]}, frame.crs
    )


def likely_crs(geometries: Any, stated: pyproj.CRS | None, target: pyproj.CRS | None) -> pyproj.CRS | None:
    """Return the CRS that a layer is in, beside imagery in `target`. None means that they share their coordinates.

    A CSV states no CRS, and is mostly in degrees. GeoJSON counts as degrees, whatever it holds.
    """
    if target is None or not len(geometries) or (stated and not stated.is_geographic):
        return None if is_local(stated) and target else stated
    in_degrees = not (np.abs(shapely.total_bounds(geometries)) > (360, 90, 360, 90)).any()
    if is_local(target):
        return stated if in_degrees else None
    return (stated or DEGREES) if in_degrees else None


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


def read_polygon_layer(source: str, usual_name: str | None = None, place: Place | None = None) -> Layer:
    """Read a layer, and refuse it unless it holds polygons."""
    layer = read_layer(source, usual_name, place)
    if len(layer.geometries) and shapely.get_dimensions(layer.geometries).max() in (0, 1):
        raise InputError(f"{source} holds points or lines; choose a polygon layer.")
    blank = shapely.is_missing(layer.geometries) | shapely.is_empty(layer.geometries)
    if (len(blank) and blank.all()) or not np.isfinite(shapely.get_coordinates(layer.geometries)).all():
        raise InputError(f"{source} has features whose geometry cannot be read; export it again from its source.")
    return layer


def placed_beside(layer: Layer, source: str, crs: pyproj.CRS | None, imagery: str = "the imagery") -> Layer:
    """Return the layer with a CRS that leads to the imagery's, or refuse it by name."""
    stated = likely_crs(layer.geometries, layer.crs, crs)
    if is_local(crs) and stated and not stated.is_geographic:
        stated = None  # QGIS draws such a layer by its bare coordinates.
    reproject(layer.geometries[:0], stated, crs, (LayerPlace.parse(source).path.name, imagery))
    return layer._replace(crs=stated)


def read_polygons(source: str, crs: pyproj.CRS | None, usual_name: str | None = None) -> np.ndarray:
    """Read a layer's shapes alone, as valid single polygons in a CRS."""
    layer = placed_beside(read_polygon_layer(source, usual_name), source, crs)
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
