"""One layer into one file, in each format's own way."""

from __future__ import annotations

import sqlite3
import warnings
from contextlib import closing
from pathlib import Path

import numpy as np
import pyogrio
import pyproj
import shapely
from pyogrio.errors import DataLayerError

from ...core.destinations import DRIVERS, ROW_NUMBER
from ...core.products import style_file
from ..raster.ground import reproject
from ..vector.fields import as_written, spare_name
from ..vector.layers import Layer, polygon_parts


def write_layer(path: Path, name: str, layer: Layer, style: str, provenance: str) -> None:
    driver = DRIVERS[path.suffix.lower()]
    geometries, geometry_type = _of_one_type(layer.geometries)
    crs = layer.crs
    if driver == "GeoJSON" and crs and not crs.to_epsg():
        # GeoJSON can name a CRS only by its code, and with none is read as longitude and latitude.
        geometries, crs = reproject(geometries, crs, pyproj.CRS(4326)), pyproj.CRS(4326)
    settings = {} if driver == "ESRI Shapefile" else {"DESCRIPTION": provenance}
    if driver == "GPKG":
        taken = set(map(str.lower, layer.fields))
        settings["FID"] = ROW_NUMBER if "fid" in taken else "fid"
        settings["GEOMETRY_NAME"] = spare_name("geom", taken) if "geom" in taken else "geom"
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided|.* created as String field")
        pyogrio.raw.write(
            path,
            shapely.to_wkb(geometries),
            **as_written(layer.fields, driver == "ESRI Shapefile"),
            layer=None if driver == "ESRI Shapefile" else name,
            driver=driver,
            geometry_type=geometry_type,
            promote_to_multi=geometry_type == "MultiPolygon",
            crs=crs.to_wkt() if crs else None,
            encoding="UTF-8",
            layer_options=settings,
            # 1.4 makes the GDAL of older QGIS releases warn.
            dataset_options={"VERSION": "1.2"} if driver == "GPKG" else None,
        )
    if driver == "GPKG":
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("PRAGMA synchronous=OFF")  # It is a draft.
            stored = _count_rows(database, name, settings["GEOMETRY_NAME"])
            _store_style(database, name, settings["GEOMETRY_NAME"], style)
    else:
        read = pyogrio.raw.read(path)[2]
        stored = len(read), int(np.count_nonzero(read))
    # GDAL does not always notice that the disk filled while it closed a file.
    if stored[0] != len(geometries) or stored[1] < np.count_nonzero(geometries):
        raise DataLayerError("it was cut short")


def _count_rows(database: sqlite3.Connection, layer: str, geometry_column: str) -> tuple[int, int]:
    """All, and those with a geometry."""
    table, column = (name.replace('"', '""') for name in (layer, geometry_column))
    return database.execute(f'SELECT count(*), count("{column}") FROM "{table}"').fetchone()  # nosec B608: quoted


def _of_one_type(geometries: np.ndarray) -> tuple[np.ndarray, str]:
    """A collection keeps its polygons. A stray point or line keeps its row, with no geometry."""
    kind = shapely.GeometryType
    geometries = np.array(geometries, object)
    for row in np.flatnonzero(~np.isin(shapely.get_type_id(geometries), (-1, kind.POLYGON, kind.MULTIPOLYGON))):
        parts = polygon_parts(geometries[row : row + 1])
        geometries[row] = shapely.multipolygons(parts) if len(parts) else None
    return geometries, "MultiPolygon" if (shapely.get_type_id(geometries) == kind.MULTIPOLYGON).any() else "Polygon"


def _store_style(database: sqlite3.Connection, layer: str, geometry_column: str, style: str) -> None:
    """In the table that QGIS reads default styles from. A style that the user saved there stays."""
    database.execute("BEGIN")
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
