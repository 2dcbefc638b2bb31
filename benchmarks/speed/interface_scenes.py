"""Writes the inputs of `benchmarks.speed.interfaces`, whose own Python has none of the engine's libraries."""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np
import pyproj
import shapely

from ...engine.output.layer_files import write_layer
from ...engine.raster.ground import apply_affine
from ...engine.vector.layers import Layer
from ...recipes.data import Data
from ...tests.support.scenery import landslide_scene
from ...tests.support.synthetic import UTM, mask_polygons, placed
from .real import save_city, save_hills
from .timing import save_scene


def write_scenes(data: Path, folder: Path, side: int) -> None:
    """Write real imagery to map, and a generated scene with its landslides to train on."""
    rgb, scars = landslide_scene(side, 31)
    save_scene(folder / f"hills-{side}.tif", rgb)
    for name, polygons in (
        ("scars", shapely.get_parts(mask_polygons(scars, placed(0.8)))),
        ("area", apply_affine(np.array([shapely.box(0, 0, side, side)]), placed(0.8))),
    ):
        write_layer(folder / f"{name}-{side}.gpkg", name, Layer(polygons, {}, pyproj.CRS(UTM)), "analysed_area", "")
    save_hills(Data(data, "val"), "hokkaido", folder / f"hokkaido-{side}.tif", side)
    for date in ("pre", "post"):
        save_city(data, date, folder / f"{date}-{side}.tif", side)


if __name__ == "__main__":
    for each in (512, 1024, 4096):
        write_scenes(Path(sys.argv[1]), Path(sys.argv[2]), each)
