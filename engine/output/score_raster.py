"""A probability raster, gathered block by block and finished as a cloud-optimised GeoTIFF."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyproj
import rasterio
import rasterio.shutil
import shapely
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError

from ...core.errors import OutputError
from ..raster.grid import Box, Grid
from ..vector.layers import rasterize_box

NODATA = -1.0
BYTES_A_PIXEL = 1.0  # once compressed
# Finer steps would mean nothing, and would not compress.
_STEPS = 1024


def as_steps(probability: np.ndarray, valid: np.ndarray) -> np.ndarray:
    return np.where(valid, np.round(probability * _STEPS), -1).astype(np.int16)


class ScoreRaster:
    def __init__(
        self, scratch: Path, grid: Grid, crs: pyproj.CRS | None, area: shapely.Geometry | None, provenance: str
    ) -> None:
        self._draft, self._finished, self._bounds = scratch / "draft.tif", scratch / "probability.tif", grid.box
        self._area = None if area is None else shapely.STRtree([area])
        self._filled: dict[Box, int] = {}  # A box may be written again.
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

    def write(self, box: Box, steps: np.ndarray) -> None:
        valid = steps >= 0
        if self._area is not None:
            valid &= rasterize_box(self._area, box)
        values = np.where(valid, steps / np.float32(_STEPS), np.float32(NODATA))
        self._filled[box] = int(np.count_nonzero(valid))
        with self._writing():
            self._dataset.write(values, 1, window=box.within(self._bounds))

    def close(self) -> None:
        self._dataset.close()

    def finish(self) -> Path:
        with self._writing():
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
            # GDAL reports nothing if the disk fills as it closes a file, and the missing tiles read as nodata.
            with rasterio.open(self._finished) as raster:
                tiles = (raster.read(1, window=window) for _, window in raster.block_windows())
                if sum(np.count_nonzero(tile != NODATA) for tile in tiles) != sum(self._filled.values()):
                    raise RasterioError("it was cut short")
        return self._finished

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (RasterioError, CPLE_BaseError, SystemError) as error:
            raise OutputError(
                "The probability raster cannot be written; free some space on the drive of the temporary folder."
            ) from error
