"""One layer into one file, in each format's own way."""

from __future__ import annotations

import json
import sqlite3
import warnings
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pyogrio
import pyproj
import shapely
from pyogrio.errors import DataLayerError

from ...core.destinations import DRIVERS, ROW_NUMBER, unmistakable_wkt
from ...core.products import style_file
from ..raster.ground import reproject
from ..vector.fields import as_written, spare_name
from ..vector.layers import Layer, polygon_parts


def write_layer(path: Path, name: str, layer: Layer, style: str, provenance: str) -> None:
    driver = DRIVERS[path.suffix.lower()]
    geometries, geometry_type = _of_one_type(layer.geometries)
    settings = {} if driver == "ESRI Shapefile" else {"DESCRIPTION": provenance}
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
            crs=crs,
            encoding="UTF-8",
            layer_options=settings,
            # 1.4 makes the GDAL of older QGIS releases warn.
            dataset_options={"VERSION": "1.2"} if driver == "GPKG" else None,
        )
    if driver == "ESRI Shapefile" and layer.crs and layer.crs.is_bound:  # Esri's form would drop the datum shift.
        path.with_suffix(".prj").write_text(layer.crs.to_wkt("WKT1_GDAL"), encoding="utf-8")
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


def _crs_text(crs: pyproj.CRS) -> str:
    if crs.is_projected and crs.axis_info[0].unit_conversion_factor != 1:
        with suppress(pyproj.exceptions.CRSError):  # A projection that WKT1 lacks is not one that GDAL mistakes.
            return unmistakable_wkt(crs.to_wkt("WKT1_GDAL"))
    return crs.to_wkt()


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
