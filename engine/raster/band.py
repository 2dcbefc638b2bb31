"""A raster of one measured quantity, such as height or probability."""

from __future__ import annotations

import numpy as np
import pyproj
import rasterio
from rasterio.enums import Resampling
from rasterio.errors import RasterioError

from ...core.errors import InputError
from ...core.options import Raster
from ...core.sources import file_name, raster_address, unreadable_raster
from .grid import Box


class Band:
    def __init__(self, raster: Raster, role: str) -> None:
        self._path, self.name, self._nodata = raster.path, file_name(raster.path), raster.nodata
        try:
            self.dataset = rasterio.open(raster_address(raster.path))
        except RasterioError as error:
            raise unreadable_raster(raster.path) from error
        if self.dataset.count not in (1, 2):  # A second band may be alpha.
            self.close()
            raise InputError(
                f"{self.name} has {self.dataset.count} bands, so it is not a {role}; choose a raster with one."
            )
        stated = raster.crs or (self.dataset.crs and self.dataset.crs.to_wkt())
        self.crs = pyproj.CRS(stated).to_2d() if stated else None
        self.box = Box(0, 0, self.dataset.width, self.dataset.height)

    def read(self, box: Box, shape: tuple[int, int] | None = None) -> np.ndarray:
        """NaN where there is no data."""
        # GDAL does not know a value that the user assigned, and would average it in.
        resampling = Resampling.average if self._nodata is None else Resampling.nearest
        try:
            values = self.dataset.read(
                1, window=box.within(self.box), out_shape=shape, masked=True, resampling=resampling
            )
        except RasterioError as error:
            raise unreadable_raster(self._path) from error
        if self._nodata is not None:
            values = np.ma.masked_equal(values, self._nodata)
        return values.astype(float).filled(np.nan) * self.dataset.scales[0] + self.dataset.offsets[0]

    def close(self) -> None:
        self.dataset.close()
