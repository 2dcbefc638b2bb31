"""Imagery and footprints, saved as their providers deliver them. The tests and a benchmark use them."""

from __future__ import annotations

import gzip
import json
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import geopandas
import numpy as np
import shapely
from affine import Affine

from .synthetic import UTM, write_raster

SENTINEL_2 = "S2A_MSIL2A_20230207T081111_N0509_R078_T48RVQ_20230208T120000"


def save_tiles(rgb: np.ndarray, transform: Affine, folder: Path, side: int, crs: str = UTM, **profile: Any) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for top in range(0, rgb.shape[0], side):
        for left in range(0, rgb.shape[1], side):
            tile, place = rgb[top : top + side, left : left + side], transform @ Affine.translation(left, top)
            write_raster(folder / f"R{top // side + 1}C{left // side + 1}.tif", tile, place, crs, **profile)
    return folder


def as_measured(rgb: np.ndarray, gain: float = 7, offset: float = 300) -> np.ndarray:
    """Return 16-bit values with steps between the bytes, as a sensor has."""
    return ((rgb + np.random.default_rng(0).random(rgb.shape)) * gain + offset).astype(np.uint16)


def zipped(folder: Path) -> Path:
    with zipfile.ZipFile(path := folder.with_suffix(".zip"), "w") as archive:
        for file in folder.rglob("*"):
            archive.write(file, file.relative_to(folder.parent))
    return path


def save_sentinel_2(values: np.ndarray, transform: Affine, folder: Path) -> Path:
    """Return a .SAFE folder with the usual names: bands at two resolutions, aerosol, a preview and masks."""
    safe = folder / f"{SENTINEL_2}.SAFE"
    granule, other = safe / "GRANULE" / "L2A_T48RVQ_A039876_20230207T081500", values[..., :1] // 2
    files = {
        f"IMG_DATA/R{metres}m/T48RVQ_20230207T081111_{band}_{metres}m.jp2": (pixels, metres // 10)
        for metres in (10, 20)
        for band, pixels in zip(("B04", "B03", "B02", "B08", "AOT"), [*np.split(values, 3, 2), other, other])
    }
    files["IMG_DATA/R10m/T48RVQ_20230207T081111_TCI_10m.jp2"] = ((values // 40).astype(np.uint8), 1)
    files |= {f"QI_DATA/MSK_DETFOO_B0{band}.jp2": (other, 2) for band in (2, 3, 4)}
    for name, (pixels, step) in files.items():
        (granule / name).parent.mkdir(parents=True, exist_ok=True)
        lossless: dict[str, Any] = {"driver": "JP2OpenJPEG", "reversible": "yes", "quality": 100}
        write_raster(granule / name, pixels[::step, ::step], transform @ Affine.scale(step), **lossless)
    (safe / "MTD_MSIL2A.xml").write_text("<Level-2A_User_Product/>")
    return safe


def _open_buildings(shapes: np.ndarray, header: bool = True) -> bytes:
    first = "latitude,longitude,area_in_meters,confidence,geometry,full_plus_code\n" * header
    rows = zip(shapely.bounds(shapes).tolist(), shapely.to_wkt(shapes, 9))
    return (first + "".join(f'{y:.7f},{x:.7f},80.5,0.81,"{text}",7PV7+2X\n' for (x, y, _, _), text in rows)).encode()


def _features(shapes: np.ndarray) -> list[str]:
    return [
        f'{{"type": "Feature", "properties": {{"height": -1.0}}, "geometry": {each}}}'
        for each in shapely.to_geojson(shapes)
    ]


def _collection(shapes: np.ndarray) -> bytes:
    return f'{{"type": "FeatureCollection", "features": [{",".join(_features(shapes))}]}}'.encode()


def _frame(shapes: np.ndarray, crs: int | None = 4326) -> geopandas.GeoDataFrame:
    return geopandas.GeoDataFrame({"osm_id": np.arange(len(shapes)), "building": "yes"}, geometry=shapes, crs=crs)


def _overture(shapes: np.ndarray, path: Path) -> None:
    frame = _frame(shapes).drop(columns="building").assign(names=[{"primary": "Inn"}] * len(shapes))
    frame.to_parquet(path, write_covering_bbox=True, row_group_size=50_000)


def _hot_export(shapes: np.ndarray, path: Path) -> None:
    (folder := path.with_suffix("")).mkdir()
    _frame(shapes).to_file(folder / "hotosm_buildings_polygons_shp.shp")
    _frame(shapely.centroid(shapes[:2])).to_file(folder / "hotosm_buildings_points_shp.shp")
    (folder / "README.txt").write_text("Exported from OpenStreetMap")
    zipped(folder)


def _zipped_collection(shapes: np.ndarray, path: Path) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("Texas.geojson", _collection(shapes))


def _osm(shapes: np.ndarray, path: Path) -> None:
    """Write the buildings, and a land-use polygon over a part of them."""
    nodes, ways = list[str](), list[str]()
    tags = ['k="building" v="yes"'] * len(shapes) + ['k="landuse" v="residential"']
    for number, (shape, tag) in enumerate(zip([*shapes, shapely.union_all(shapes[:3]).envelope], tags), 1):
        ring = shapely.get_exterior_ring(shapely.get_geometry(shape, 0)).coords[:-1]
        ids = range(len(nodes) + 1, len(nodes) + len(ring) + 1)
        nodes += [f'<node id="{each}" lon="{x:.7f}" lat="{y:.7f}"/>' for each, (x, y) in zip(ids, ring)]
        references = "".join(f'<nd ref="{each}"/>' for each in (*ids, ids[0]))
        ways.append(f'<way id="{number}">{references}<tag {tag}/></way>')
    path.write_text("\n".join(['<?xml version="1.0"?>\n<osm version="0.6">', *nodes, *ways, "</osm>"]))


def _lines(shapes: np.ndarray) -> bytes:
    return "".join(f"{each}\n" for each in _features(shapes)).encode()


# Each writes polygons in degrees to a file of its name.
FOOTPRINT_FILES: dict[str, Callable[[np.ndarray, Path], object]] = {
    "open_buildings.csv": lambda shapes, path: path.write_bytes(_open_buildings(shapes)),
    "open_buildings.csv.gz": lambda shapes, path: path.write_bytes(gzip.compress(_open_buildings(shapes), 1)),
    "no_header.csv.gz": lambda shapes, path: path.write_bytes(gzip.compress(_open_buildings(shapes, False), 1)),
    "microsoft.csv.gz": lambda shapes, path: path.write_bytes(gzip.compress(_lines(shapes), 1)),
    "microsoft.geojsonl": lambda shapes, path: path.write_bytes(_lines(shapes)),
    "microsoft.geojson.zip": _zipped_collection,
    "indented.geojson.gz": lambda shapes, path: path.write_bytes(
        gzip.compress(json.dumps(json.loads(_collection(shapes)), indent=1).encode(), 1)
    ),
    "overture.parquet": _overture,
    "plain.parquet": lambda shapes, path: _frame(shapes).to_parquet(path),
    "hot.zip": _hot_export,
    "region.gpkg": lambda shapes, path: _frame(shapes).to_file(path),
    "no_crs.shp": lambda shapes, path: _frame(shapes, None).to_file(path),
    "map.osm": _osm,
}
