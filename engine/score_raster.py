"""A probability raster, gathered block by block and finished as a cloud-optimised GeoTIFF."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pyproj
import rasterio
import rasterio.shutil
import shapely

from .grid import Box, Grid
from .vectors import burn

NODATA = -1.0


class ScoreRaster:
    def __init__(
        self, scratch: Path, grid: Grid, crs: pyproj.CRS | None, area: shapely.Geometry | None, provenance: str
    ) -> None:
        self._draft, self._finished, self._bounds = scratch / "draft.tif", scratch / "probability.tif", grid.box
        self._area = None if area is None else shapely.STRtree([area])
        self._dataset = rasterio.open(
            self._draft,
            "w",
            driver="GTiff",
            width=grid.width,
            height=grid.height,
            count=1,
            dtype="float32",
            crs=crs.to_wkt() if crs else None,
            transform=grid.transform,
            nodata=NODATA,
            tiled=True,
            sparse_ok=True,
            compress="zstd",
            zstd_level=1,
            bigtiff="if_safer",
        )
        self._dataset.update_tags(TIFFTAG_IMAGEDESCRIPTION=provenance)

    def write(self, box: Box, probability: np.ndarray, valid: np.ndarray) -> None:
        if self._area is not None:
            valid = valid & burn(self._area, box)
        # Finer steps would mean nothing, and would not compress.
        self._dataset.write(
            np.where(valid, np.round(probability * 1024) / 1024, NODATA), 1, window=box.within(self._bounds)
        )

    def close(self) -> None:
        self._dataset.close()

    def finish(self) -> Path:
        self.close()
        rasterio.shutil.copy(
            self._draft,
            self._finished,
            driver="COG",
            compress="deflate",
            level=1,
            overview_resampling="average",
            bigtiff="if_safer",
            num_threads="all_cpus",
        )
        return self._finished
