"""A raster of one measured quantity, such as height or probability."""

from __future__ import annotations

import numpy as np
import pyproj
import rasterio
from rasterio.enums import Resampling

from ...core.errors import InputError
from ...core.inputs.deliveries import list_rasters
from ...core.inputs.sources import file_name, missing_member
from ...core.options import Raster
from .grid import Box
from .reader import reading
from .virtual import missing_members


class Band:
    def __init__(self, raster: Raster, role: str) -> None:
        self._path, self.name, self._nodata = raster.path, file_name(raster.path), raster.nodata
        first, *others = list_rasters(raster.path)
        if others:
            raise InputError(f'{self.name} holds {len(others) + 1} rasters; name one, as in "{first}", or merge them.')
        with reading(raster.path):
            self.dataset = rasterio.open(first)
        if missing := missing_members(self.dataset):
            self.close()
            raise missing_member(raster.path, file_name(missing[0]))
        if self.dataset.count not in (1, 2):  # A second band may be alpha.
            self.close()
            raise InputError(
                f"{self.name} has {self.dataset.count} bands, so it is not a {role}; choose a raster with one."
            )
        stated = raster.crs or (self.dataset.crs and self.dataset.crs.to_wkt())
        self.crs = pyproj.CRS(stated).to_2d() if stated else None
        self.box = Box(0, 0, self.dataset.width, self.dataset.height)

    def read(
        self, box: Box, shape: tuple[int, int] | None = None, resampling: Resampling = Resampling.average
    ) -> np.ndarray:
        """Return the values in a box, with NaN where there is no data."""
        # GDAL does not know a value that the user assigned, and would average it in.
        resampling = resampling if self._nodata is None else Resampling.nearest
        with reading(self._path):
            values = self.dataset.read(
                1, window=box.within(self.box), out_shape=shape, masked=True, resampling=resampling
            )
        if self._nodata is not None:
            values = np.ma.masked_equal(values, self._nodata)
        return values.astype(float).filled(np.nan) * self.dataset.scales[0] + self.dataset.offsets[0]

    def close(self) -> None:
        self.dataset.close()
