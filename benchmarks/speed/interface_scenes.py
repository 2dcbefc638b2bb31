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
from ...tests.support.scenery import landslide_scene
from ...tests.support.synthetic import UTM, mask_polygons, placed
from ...tests.support.town import town_pair
from .timing import save_scene


def write_scenes(folder: Path, side: int) -> None:
    rgb, scars = landslide_scene(side, 31)
    save_scene(folder / f"hills-{side}.tif", rgb)
    for name, polygons in (
        ("scars", shapely.get_parts(mask_polygons(scars, placed(0.8)))),
        ("area", apply_affine(np.array([shapely.box(0, 0, side, side)]), placed(0.8))),
    ):
        write_layer(folder / f"{name}-{side}.gpkg", name, Layer(polygons, {}, pyproj.CRS(UTM)), "analysed_area", "")
    for name, date in zip(("pre", "post"), town_pair(512, seed=31)[:2]):
        save_scene(folder / f"{name}-{side}.tif", np.tile(date, (side // 512, side // 512, 1)), transform=placed(0.5))


if __name__ == "__main__":
    for each in (512, 2048, 4096):
        write_scenes(Path(sys.argv[1]), each)
