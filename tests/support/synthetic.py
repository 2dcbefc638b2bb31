"""Arrays saved as georeferenced rasters. As a script, it writes the demo's synthetic scene."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import shapely
from affine import Affine
from rasterio.features import shapes

from .scenery import landslide_scene

UTM = "EPSG:32648"


def placed(gsd: float) -> Affine:
    """Near the zone's central meridian, where a UTM metre is a ground metre."""
    return Affine(gsd, 0, 480_000, 0, -gsd, 3_000_000)


def write_raster(
    path: Path, pixels: np.ndarray, transform: Affine | None = None, crs: str | None = UTM, **profile: Any
) -> Path:
    rows, columns, bands = pixels.shape
    profile = {"driver": "GTiff", "transform": transform or placed(0.8), "crs": crs, **profile}
    with rasterio.open(path, "w", width=columns, height=rows, count=bands, dtype=pixels.dtype, **profile) as raster:
        raster.write(np.moveaxis(pixels, -1, 0))
    return path


def mask_polygons(mask: np.ndarray, transform: Affine) -> shapely.Geometry:
    return shapely.union_all(
        [shapely.geometry.shape(outline) for outline, _ in shapes(mask.view(np.uint8), mask, transform=transform)]
    )


if __name__ == "__main__":
    write_raster(Path(sys.argv[1]), landslide_scene(1536, seed=3)[0], tiled=True, compress="deflate")
