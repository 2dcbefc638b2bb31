"""Writing result layers."""

from __future__ import annotations

import sqlite3
import tempfile
import warnings
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyogrio
import pyproj
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from ..models.errors import OutputError
from .destinations import DRIVERS, LayerPlace, check_destinations, check_new_folder, staged
from .fields import as_written, spare_name
from .ground import reproject
from .jobs.common import RESOURCES
from .options import Kind, Options
from .vectors import ROW_NUMBER, Layer, polygon_parts


class Result(NamedTuple):
    layer: Layer
    place: LayerPlace
    style: str


def plan_outputs(options: Options) -> dict[str, LayerPlace]:
    """Where each new layer goes, by its option's name, once every output is known to be safe to write."""
    layers: dict[str, LayerPlace] = {}
    files, folders, inputs = [], [], []
    for each in options.declared():
        value = getattr(options, each.name)
        if each.kind is Kind.NEW_LAYER:
            layers[each.name] = LayerPlace.parse(value, each.layer) if value else layers["output"].beside(each.layer)
        elif value and each.kind in (Kind.NEW_RASTER, Kind.NEW_REPORT):
            files.append(LayerPlace.parse(value))
            if each.kind is Kind.NEW_RASTER and files[-1].path.suffix.lower() not in (".tif", ".tiff"):
                raise OutputError(f"{each} is written as a GeoTIFF; end its name in .tif.")
        elif value and each.kind is Kind.NEW_FOLDER:
            folders.append(Path(value))
        elif value and each.kind in (Kind.POLYGONS, Kind.FOLDER):
            inputs.append(LayerPlace.parse(value))
        elif value and each.kind in (Kind.RASTER, Kind.RASTERS):
            inputs += [LayerPlace.parse(raster.path) for raster in (value if each.kind is Kind.RASTERS else [value])]
    check_destinations([*layers.values(), *files], inputs)
    for folder in folders:
        check_new_folder(folder, inputs)
    for place in layers.values():
        if place.path.suffix.lower() not in DRIVERS:
            raise OutputError(
                f"{place.path.name} is not a format that Aftermap writes; end the name in one of {', '.join(DRIVERS)}."
            )
        _refuse_to_replace_reviews(place)
    return layers


def _refuse_to_replace_reviews(place: LayerPlace) -> None:
    if not place.path.exists() or not place.path.stat().st_size:
        return
    try:
        reviews = pyogrio.raw.read(
            place.path, layer=place.name if place.is_geopackage else None, columns=["reviewed"], read_geometry=False
        )[3]
    except DataLayerError:
        return
    except DataSourceError as error:
        with place.path.open("rb") as file:
            # A GeoPackage of rasters alone does not open as vectors either.
            if place.is_geopackage and file.read(6) != b"SQLite":
                raise OutputError(
                    f"{place.path} exists and is not a GeoPackage; delete it, or choose another output."
                ) from error
        return
    if len(reviews) and (reviews[0] == 1).any():
        raise OutputError(
            f"{place} holds reviewed features, which this run would replace; "
            "choose another output, or delete that layer first."
        )


def write_results(results: Sequence[Result], provenance: str) -> None:
    """Nothing takes its name until every file is written."""
    by_file: dict[Path, list[Result]] = {}
    for result in results:
        _refuse_to_replace_reviews(result.place)
        by_file.setdefault(result.place.path, []).append(result)
    with ExitStack() as stack:
        for path, members in sorted(by_file.items(), key=lambda item: _updates_in_place(item[1][0].place)):
            try:
                if _updates_in_place(members[0].place):
                    _update_geopackage(path, members, provenance)
                else:
                    _write_file(stack.enter_context(staged(path)), members, provenance)
            except (DataSourceError, DataLayerError, sqlite3.Error) as error:
                raise OutputError(
                    f"{path} cannot be written ({error}); free some space, close it, or choose another place."
                ) from error


def _updates_in_place(place: LayerPlace) -> bool:
    return place.is_geopackage and place.path.exists() and place.path.stat().st_size > 0


def _write_file(path: Path, results: Sequence[Result], provenance: str) -> None:
    driver = DRIVERS[path.suffix.lower()]
    for (geometries, fields, crs), place, style in results:
        if driver == "GeoJSON" and crs and not crs.to_epsg():
            # GeoJSON can name a CRS only by its code, and with none is read as longitude and latitude.
            geometries, crs = reproject(geometries, crs, pyproj.CRS(4326)), pyproj.CRS(4326)
        geometries, geometry_type = _of_one_type(geometries)
        settings = {} if driver == "ESRI Shapefile" else {"DESCRIPTION": provenance}
        if driver == "GPKG":
            taken = set(map(str.lower, fields))
            settings["FID"] = ROW_NUMBER if "fid" in taken else "fid"
            settings["GEOMETRY_NAME"] = spare_name("geom", taken) if "geom" in taken else "geom"
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided|.* created as String field")
            pyogrio.raw.write(
                path,
                shapely.to_wkb(geometries),
                **as_written(fields, driver == "ESRI Shapefile"),
                layer=place.name if driver == "GPKG" else None,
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
            qml = (RESOURCES / "styles" / f"{style}.qml").read_text(encoding="utf-8")
            _store_style(path, place.name, settings["GEOMETRY_NAME"], qml)


def _of_one_type(geometries: np.ndarray) -> tuple[np.ndarray, str]:
    """A collection keeps its polygons. A stray point or line keeps its row, with no geometry."""
    kind = shapely.GeometryType
    geometries = np.array(geometries, object)
    for row in np.flatnonzero(~np.isin(shapely.get_type_id(geometries), (-1, kind.POLYGON, kind.MULTIPOLYGON))):
        parts = polygon_parts(geometries[row : row + 1])
        geometries[row] = shapely.multipolygons(parts) if len(parts) else None
    return geometries, "MultiPolygon" if (shapely.get_type_id(geometries) == kind.MULTIPOLYGON).any() else "Polygon"


def _store_style(path: Path, layer: str, geometry_column: str, style: str) -> None:
    """In the table that QGIS reads default styles from. A style that the user saved there stays."""
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(
            "CREATE TABLE IF NOT EXISTS layer_styles (id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, "
            "f_table_catalog TEXT(256), "
            "f_table_schema TEXT(256), f_table_name TEXT(256), f_geometry_column TEXT(256), styleName TEXT(30), "
            "styleQML TEXT, "
            "styleSLD TEXT, useAsDefault BOOLEAN, description TEXT, owner TEXT(30), ui TEXT(30), update_time DATETIME)"
        )
        database.execute(
            "INSERT OR IGNORE INTO gpkg_contents (table_name, data_type, identifier, srs_id) VALUES ('layer_styles', "
            "'attributes', 'layer_styles', 0)"
        )
        database.execute(
            "INSERT INTO layer_styles (f_table_catalog, f_table_schema, f_table_name, f_geometry_column, styleName, "
            "styleQML, useAsDefault) "
            "SELECT '', '', :layer, :column, 'Aftermap', :style, "
            "1 WHERE NOT EXISTS (SELECT 1 FROM layer_styles WHERE f_table_name = :layer)",
            {"layer": layer, "column": geometry_column, "style": style},
        )


class _ChangedMeanwhile(Exception):
    pass


def _update_geopackage(path: Path, results: Sequence[Result], provenance: str) -> None:
    """Edit a copy, then write it back through SQLite in one transaction.

    GDAL deletes a layer before it writes the new one, and renaming a file over one that QGIS has open corrupts it.
    """
    for _ in range(5):
        try:
            return _try_update(path, results, provenance)
        except _ChangedMeanwhile:
            for result in results:
                _refuse_to_replace_reviews(result.place)
    raise OutputError(f"Another program keeps writing to {path}; wait for it to finish, or choose another output.")


def _stamp(path: Path) -> list[tuple[int, int]]:
    files = [file.stat() for file in (path, path.with_name(f"{path.name}-wal")) if file.exists()]
    return [(file.st_mtime_ns, file.st_size) for file in files if file.st_size]


def _try_update(path: Path, results: Sequence[Result], provenance: str) -> None:
    with tempfile.TemporaryDirectory() as scratch, closing(sqlite3.connect(path)) as target:
        copy = Path(scratch) / "copy.gpkg"
        unchecked = [_stamp(path)]

        def give_up_if_locked(status: int, *_: int) -> None:
            if status in (5, 6):  # SQLITE_BUSY and SQLITE_LOCKED, which Python would retry for ever
                raise sqlite3.OperationalError("another program has it locked")

        def check_once_locked(status: int, *_: int) -> None:
            give_up_if_locked(status)
            if unchecked and unchecked.pop() != _stamp(path):
                raise _ChangedMeanwhile

        with closing(sqlite3.connect(copy)) as database:
            target.backup(database, progress=give_up_if_locked)
        _write_file(copy, results, provenance)
        with closing(sqlite3.connect(copy)) as database:
            database.backup(target, pages=8, progress=check_once_locked)
