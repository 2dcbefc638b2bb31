"""Write one layer to a GeoPackage, a Shapefile or a GeoJSON file."""

from __future__ import annotations

import json
import sqlite3
import warnings
from contextlib import closing, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import geopandas
import numpy as np
import pyogrio
import pyproj
import shapely
from pyogrio.errors import DataLayerError

from ...core.destinations import DRIVERS, ROW_NUMBER, unmistakable_wkt
from ...core.products import style_file
from ..raster.ground import reproject
from ..vector.fields import distinct_names, spare_name
from ..vector.layers import Layer, polygon_parts


class _VerbatimCRS(pyproj.CRS):
    """A CRS that pyogrio hands to GDAL as it was given. It would swap any other for the nearest EPSG code."""

    def to_epsg(self, *_: Any) -> None:
        return None

    def to_wkt(self, *_: Any) -> str:
        return self.srs


def write_layer(path: Path, name: str, layer: Layer, style: str, provenance: str, dimension: int = 2) -> None:
    """Write a layer in the format of the path's suffix, with its provenance and its style where that can hold them."""
    driver = DRIVERS[path.suffix.lower()]
    is_shapefile = driver == "ESRI Shapefile"
    geometries, geometry_type = (
        _of_one_type(layer.geometries)
        if dimension == 2
        else (layer.geometries, ("Point", "MultiLineString")[dimension])
    )
    settings = {"ENCODING": "UTF-8"} if is_shapefile else {"DESCRIPTION": provenance}
    crs = _crs_text(layer.crs) if layer.crs else None
    if driver == "GeoJSON" and layer.crs:
        # GDAL names a CRS there only by its code, and a file without one is read as longitude and latitude.
        if code := layer.crs.to_2d().to_epsg(min_confidence=90):
            crs = f"EPSG:{code}"
        elif layer.crs.geodetic_crs:
            geometries, crs = reproject(geometries, layer.crs, pyproj.CRS(4326)), "EPSG:4326"
        else:  # A local CRS has no way to degrees. GDAL and QGIS read a definition in the place of a code.
            member = {"crs": {"type": "name", "properties": {"name": crs}}}
            settings["FOREIGN_MEMBERS_COLLECTION"], crs = json.dumps(member), None
    columns = dict(zip(distinct_names(layer.fields, is_shapefile), layer.fields.values()))
    taken = set(map(str.lower, columns))
    shapes = spare_name("geom", taken) if "geom" in taken else "geom"
    if driver == "GPKG":
        settings |= {"FID": ROW_NUMBER if "fid" in taken else "fid", "GEOMETRY_NAME": shapes}
    frame = geopandas.GeoDataFrame(columns | {shapes: geometries}, geometry=shapes, crs=crs and _VerbatimCRS(crs))
    for field, dtype in frame.dtypes.astype(str).items():
        if dtype.startswith(("object", "list", "struct", "map")) or (is_shapefile and dtype.startswith("datetime")):
            frame[field] = frame[field].astype(object).map(partial(_storable, is_shapefile), na_action="ignore")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided|.* created as String field")
        pyogrio.write_dataframe(
            frame,
            path,
            layer=None if is_shapefile else name,
            driver=driver,
            geometry_type=geometry_type,
            promote_to_multi=geometry_type.startswith("Multi"),
            use_arrow=True,
            layer_options=settings,
            # 1.4 makes the GDAL of older QGIS releases warn.
            dataset_options={"VERSION": "1.2"} if driver == "GPKG" else None,
        )
    if is_shapefile and layer.crs and layer.crs.is_bound:  # Esri's form would drop the datum shift.
        path.with_suffix(".prj").write_text(layer.crs.to_wkt("WKT1_GDAL"), encoding="utf-8")
    # GDAL does not always notice that the disk filled while it closed a file.
    stored = pyogrio.raw.read(path, layer=name if driver == "GPKG" else None, columns=[])[2]
    if len(stored) != len(geometries) or np.count_nonzero(stored) < np.count_nonzero(geometries):
        raise DataLayerError("it was cut short")
    if driver == "GPKG":
        with closing(sqlite3.connect(path)) as database, database:
            _store_style(database, name, shapes, style)


def _storable(is_shapefile: bool, value: Any) -> Any:
    """Return nested values as JSON. A Shapefile has no date-times, and GDAL's text for one cuts its zone short."""
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds") if is_shapefile else value
    return (
        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=lambda array: array.tolist())
    )


def _crs_text(crs: pyproj.CRS) -> str:
    if crs.is_projected and crs.axis_info[0].unit_conversion_factor != 1:
        with suppress(pyproj.exceptions.CRSError):  # A projection that WKT1 lacks is not one that GDAL mistakes.
            return unmistakable_wkt(crs.to_wkt("WKT1_GDAL"))
    return crs.to_wkt()


def _of_one_type(geometries: np.ndarray) -> tuple[np.ndarray, str]:
    """Return polygons only, and the layer's type. A collection keeps its polygons. A point or a line becomes None."""
    kind = shapely.GeometryType
    geometries = np.array(geometries, object)
    for row in np.flatnonzero(~np.isin(shapely.get_type_id(geometries), (-1, kind.POLYGON, kind.MULTIPOLYGON))):
        parts = polygon_parts(geometries[row : row + 1])
        geometries[row] = shapely.multipolygons(parts) if len(parts) else None
    return geometries, "MultiPolygon" if (shapely.get_type_id(geometries) == kind.MULTIPOLYGON).any() else "Polygon"


def _store_style(database: sqlite3.Connection, layer: str, geometry_column: str, style: str) -> None:
    """Add the style to the table that QGIS reads default styles from. A style that the user saved there stays."""
    database.executescript("PRAGMA synchronous=OFF; BEGIN")  # The file is a draft.
    database.execute(
        """CREATE TABLE IF NOT EXISTS layer_styles (
            id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, f_table_catalog TEXT(256), f_table_schema TEXT(256),
            f_table_name TEXT(256), f_geometry_column TEXT(256), styleName TEXT(30), styleQML TEXT, styleSLD TEXT,
            useAsDefault BOOLEAN, description TEXT, owner TEXT(30), ui TEXT(30), update_time DATETIME)"""
    )
    database.execute(
        """INSERT OR IGNORE INTO gpkg_contents (table_name, data_type, identifier, srs_id)
        VALUES ('layer_styles', 'attributes', 'layer_styles', 0)"""
    )
    qml = style_file(style).read_text(encoding="utf-8")
    database.execute(
        """INSERT INTO layer_styles
            (f_table_catalog, f_table_schema, f_table_name, f_geometry_column, styleName, styleQML, useAsDefault)
        SELECT '', '', :layer, :column, 'Aftermap', :qml, 1
        WHERE NOT EXISTS (SELECT 1 FROM layer_styles WHERE f_table_name = :layer)""",
        {"layer": layer, "column": geometry_column, "qml": qml},
    )
