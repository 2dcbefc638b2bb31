"""A raster's three colour bands as GDAL holds them, and which pixels it has no data for."""

from __future__ import annotations

import itertools
import math
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

import cv2
import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError, RasterioIOError
from rasterio.io import DatasetReader
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from ...core.errors import InputError
from ...core.sources import file_name, raster_address
from .colour import alpha_band, choose_bands, is_filler

# 180,000 square kilometres at 0.3 m.
MOST_PIXELS = 2 * 10**12
# GDAL may hold a whole row at once.
LONGEST_SIDE = 5 * 10**6
# A read of this many source pixels takes well under a second, so a cancel is seen soon.
PIXELS_A_READ = 2**24
_PATCH = 64
_RETRY_PAUSE_SECONDS = (0, 1)

warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


class Values(NamedTuple):
    colours: np.ndarray  # rows x columns x 3: bytes if the file has bytes, else float32
    valid: np.ndarray


class RasterReader:
    """Safe to read from several threads. After `close`, a read opens the file again."""

    def __init__(self, path: str, bands: Sequence[int] | None, nodata: float | None) -> None:
        self._address, self._assigned_nodata = raster_address(path), nodata
        self._name = file_name(path)
        self._idle: list[DatasetReader] = []
        self._opened = ExitStack()
        self._warp: dict[str, Any] = {}
        self._mirrored = False
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            _check_size(self.dataset, self._name)
            self.bands = choose_bands(self.dataset, self._name, bands)
            self._alpha = alpha_band(self.dataset, self.bands)
            self.has_bytes = self.dataset.dtypes[self.bands[0] - 1] == "uint8"
            on_failure.pop_all()

    def close(self) -> None:
        self._opened.close()
        self._idle = []

    @property
    def dataset(self) -> DatasetReader:
        """For what the raster is, while no thread reads it."""
        with self._borrowed() as dataset:
            return dataset

    @contextmanager
    def _borrowed(self) -> Iterator[DatasetReader]:
        """A handle serves one thread at a time. The one used last goes first: its cache holds the nearest pixels."""
        idle = self._idle
        try:
            dataset = idle.pop()
        except IndexError:
            dataset = rasterio.open(self._address)
            self._opened.callback(dataset.close)
            if self._warp:
                dataset = WarpedVRT(dataset, **self._warp)
                self._opened.callback(dataset.close)
        yield dataset
        idle.append(dataset)  # Not after an error, which a handle can remember.

    def files(self) -> list[str]:
        """A mosaic's sources too. Not the statistics that QGIS writes beside any raster that it draws."""
        with rasterio.open(self._address) as dataset:
            files = (files_of(self._address, set()) - {self._address}).union(dataset.files)
        return sorted(file for file in files if not file.endswith(".aux.xml"))

    def warp_by_control_points(self, crs: str) -> None:
        add_alpha = ColorInterp.alpha not in self.dataset.colorinterp
        self._warp = {
            "src_crs": crs,
            "crs": crs,
            "resampling": Resampling.bilinear,
            "tolerance": 1e-4,
            "add_alpha": add_alpha,
        }
        self.close()
        _check_size(self.dataset, self._name)
        self._alpha = alpha_band(self.dataset, self.bands)

    def turn_upside_down(self) -> None:
        self._mirrored = True

    def read(self, window: Window, shape: tuple[int, int], resampling: Resampling) -> Values:
        """Read a window, resampled to `shape`. GDAL itself does not repeat a remote read that stalls or breaks off."""
        for pause in _RETRY_PAUSE_SECONDS:
            with suppress(RasterioIOError), self._borrowed() as dataset:
                return self._read(dataset, window, shape, resampling)
            time.sleep(pause)
        with self._borrowed() as dataset:
            return self._read(dataset, window, shape, resampling)

    def _read(self, dataset: DatasetReader, window: Window, shape: tuple[int, int], resampling: Resampling) -> Values:
        if self._mirrored:
            top = max(0, dataset.height - window.row_off - window.height)
            window = Window(window.col_off, top, window.width, window.height)
        flags = dataset.mask_flag_enums[self.bands[0] - 1]
        colours = np.zeros((*shape, 3), np.uint8 if self.has_bytes else np.float32)
        valid = np.ones(shape, bool)
        if MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags:
            valid &= dataset.read_masks(self.bands[0], window=window, out_shape=shape) > 0
        if self._alpha:  # GDAL overlooks one in a float raster, beside a nodata value, or after a fourth band.
            valid &= dataset.read(self._alpha, window=window, out_shape=shape) > 0
        if valid.any():
            dataset.read(self.bands, window=window, out=np.moveaxis(colours, -1, 0), resampling=resampling)
            if MaskFlags.nodata in flags:
                valid &= _matching(colours, dataset.nodata) == 0
            if self._assigned_nodata is not None:
                missing = _matching(colours, self._assigned_nodata)
                # GDAL does not know this value, so it blends it into the ground beside it.
                blended = shape != (window.height, window.width) and resampling != Resampling.nearest
                valid &= (cv2.dilate(missing, np.ones((3, 3), np.uint8)) if blended else missing) == 0
            if not self.has_bytes:
                valid &= ~is_filler(colours)
        return Values(colours[::-1].copy(), valid[::-1].copy()) if self._mirrored else Values(colours, valid)

    def sample(self) -> list[Values]:
        """Pictures that stand for the whole raster, the same ones every time."""
        height, width = self.dataset.shape
        if width * height <= 2 * PIXELS_A_READ or self.dataset.overviews(self.bands[0]):
            step = max(1, math.sqrt(width * height) / 768)
            shape = (math.ceil(height / step), math.ceil(width / step))
            return [self.read(Window(0, 0, width, height), shape, Resampling.nearest)]
        corners = np.random.default_rng(0).random((2000, 2))
        patches: list[Values] = []
        pixels = 0
        while pixels <= 2**19 and len(patches) < len(corners):
            patches.append(self._patch(*corners[len(patches)]))
            pixels += int(patches[-1].valid.sum())
        return patches

    def patches(self) -> Iterator[Values]:
        """At full resolution, from all over. Top first, since a JPEG or a PNG can be read only from the top."""
        return (self._patch(across, down) for down, across in itertools.product(np.linspace(0.05, 0.95, 7), repeat=2))

    def _patch(self, across: float, down: float) -> Values:
        height, width = self.dataset.shape
        rows, columns = min(_PATCH, height), min(_PATCH, width)
        window = Window(round(across * (width - columns)), round(down * (height - rows)), columns, rows)
        return self.read(window, (rows, columns), Resampling.nearest)


def files_of(raster: str, found: set[str]) -> set[str]:
    """A mosaic's members are inputs too."""
    found.add(raster)
    if raster.lower().endswith(".vrt") or raster.startswith("vrt://"):
        with suppress(RasterioError), rasterio.open(raster) as dataset:  # The job says what is wrong with it.
            for file in set(dataset.files) - found:
                files_of(file, found)
    return found


def _matching(colours: np.ndarray, value: float) -> np.ndarray:
    """In every band: a deep shadow often reaches zero in one."""
    return cv2.inRange(colours, np.full(3, value, float), np.full(3, value, float))


def _check_size(dataset: DatasetReader, name: str) -> None:
    if dataset.width * dataset.height > MOST_PIXELS or max(dataset.shape) > LONGEST_SIDE:
        raise InputError(
            f"{name} has {dataset.width:,} x {dataset.height:,} pixels, over the limit of {LONGEST_SIDE:,} a side "
            f"and {MOST_PIXELS:,} in all; clip it first."
        )
