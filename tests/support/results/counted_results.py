"""Small results and the layers that go with them, whose totals can be worked out by hand."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import geopandas
import numpy as np
import shapely
from affine import Affine
from scipy import ndimage

from ....core.products import BUILDINGS, LANDSLIDES
from ..synthetic import UTM, write_raster
from .made_results import NORTH, WEST, save_result, square

TYPED = '=1+1 </script><b id=x>"Ş" & ]]> <img src=x onerror=alert(1)>'  # must stay text
SCORES = {"Destroyed": 0.99, "Damaged": 0.8, "Possibly damaged": 0.55, "No visible damage": 0.1, "Not Analysed": np.nan}
# From west to east, ten in each 200 m. The last ten stand beyond the analysed area.
TOWN = ["Damaged"] * 3 + ["Destroyed"] * 2 + ["No visible damage"] * 14 + ["Possibly damaged"] + ["Not Analysed"] * 10


def rectangle(west: float, south: float, east: float, north: float) -> shapely.Polygon:
    return shapely.box(WEST + west, NORTH + south, WEST + east, NORTH + north)


def line(*points: tuple[float, float]) -> shapely.LineString:
    return shapely.LineString(np.add(points, (WEST, NORTH)))


def point(x: float, y: float) -> shapely.Point:
    return shapely.Point(WEST + x, NORTH + y)


def save_layer(path: Path, shapes: Any, crs: Any = UTM, **fields: Any) -> Path:
    geopandas.GeoDataFrame(fields, geometry=list(shapes), crs=UTM).to_crs(crs).to_file(path)
    return path


def save_town(path: Path) -> Path:
    """Write thirty buildings of 10 m in a street, and 400 m by 100 m of analysed ground with a gap of 20 m by 20 m."""
    analysed = rectangle(0, 0, 400, 100) - rectangle(50, 50, 70, 70)
    shapes = square(5 + 20 * np.arange(30), 5)
    return save_result(path, BUILDINGS, shapes, [SCORES[each] for each in TOWN], analysed, "2023-02-07")


def save_slides(path: Path) -> Path:
    """Write a landslide of 1 ha that lies across x = 200, and one of 400 m², in 20 ha of analysed ground."""
    shapes = [rectangle(50, 300, 70, 320), rectangle(125, 100, 225, 200)]
    return save_result(path, LANDSLIDES, shapes, [0.7, 0.9], rectangle(0, 0, 400, 500))


def save_wards(path: Path, names: Any = ("West", "Middle", "East"), height: float = 200) -> Path:
    """Write districts of 200 m from west to east, in degrees, with a code beside each name."""
    shapes = [rectangle(200 * at, 0, 200 * at + 200, height) for at in range(len(names))]
    codes = [f"PC{at}" for at in range(len(names))]
    return save_layer(path, shapes, "EPSG:4326", country=["One"] * len(names), adm2=list(names), code=codes)


def save_city(path: Path, count: int) -> Path:
    """Write so many buildings in a square, 20 m apart, of which a fifth are flagged."""
    side, rng = int(np.ceil(np.sqrt(count))), np.random.default_rng(0)
    x, y = np.divmod(np.arange(count), side)
    scores = np.where(rng.random(count) < 0.2, rng.uniform(0.5, 1, count), rng.uniform(0, 0.5, count)).round(3)
    shapes = square(20 * x + rng.uniform(1, 3, count), 20 * y + rng.uniform(1, 3, count), rng.uniform(7, 16, count))
    return save_result(path, BUILDINGS, shapes, scores.tolist(), rectangle(0, 0, 20 * side, 20 * side), "2023-02-07")


def save_halves(path: Path, west: tuple[int, int, int], east: tuple[int, int, int]) -> Path:
    """Write an image of the town's analysed ground, in one colour on each side of x = 200."""
    rng, colours = np.random.default_rng(0), np.where(np.arange(800)[None, :, None] < 400, west, east)
    grain = ndimage.gaussian_filter(rng.normal(0, 25, (200, 800, 3)), (1.5, 1.5, 0.5))
    return write_raster(
        path, (colours + grain).clip(1, 254).astype(np.uint8), Affine(0.5, 0, WEST, 0, -0.5, NORTH + 100)
    )
