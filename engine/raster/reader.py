"""A raster's three colour bands as GDAL holds them, and which pixels it has no data for."""

from __future__ import annotations

import itertools
import math
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import date
from typing import Any, NamedTuple

import cv2
import numpy as np
import pyproj
import rasterio
import shapely
from affine import Affine
from rasterio._err import CPLE_BaseError
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError, RasterioIOError
from rasterio.io import DatasetReader
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from ...core.errors import InputError
from ...core.inputs.dates import date_in_name, date_in_tags
from ...core.inputs.sources import file_name, missing_member, unreadable_raster
from ...core.options import Raster
from .colour.band_order import alpha_band, choose_bands
from .grid import Box
from .placement import place
from .virtual import missing_members, with_members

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


@contextmanager
def reading(source: str) -> Iterator[None]:
    """Turn GDAL's failure to read a source into an error that names the cause."""
    try:
        yield
    except (RasterioError, CPLE_BaseError) as error:
        complaints, cause = [], error
        while cause:
            complaints.append(str(cause))
            cause = cause.__cause__ or cause.__context__
        raise unreadable_raster(source, "\n".join(complaints)) from error


def no_size_error(name: str) -> InputError:
    return InputError(f"The pixels of {name} have no size on the ground; georeference it again.")


class Reader(ABC):
    """One file or many, as one grid of pixels. Safe to read from several threads. After `close`, a read reopens."""

    name: str
    box: Box
    crs: pyproj.CRS | None
    transform: Affine | None  # None if it is not georeferenced
    bands: list[int]
    order_is_assumed: bool
    has_bytes: bool
    nodata: float | None = None
    has_overviews: bool
    dates: set[date]  # on which it was taken, as far as they are known
    is_by_rpcs: bool
    covered: shapely.Geometry | None = None  # the pixels that have a file, unless all do

    @abstractmethod
    def read(self, window: Window, shape: tuple[int, int], resampling: Resampling) -> Values:
        """Read a window, resampled to `shape`."""

    @abstractmethod
    def files(self) -> list[str]:
        """Return every file that its pixels depend on."""

    @abstractmethod
    def close(self) -> None: ...

    def filled_boxes(self) -> list[Box]:
        return [self.box]

    def sample(self, within: Box | None = None) -> list[Values]:
        """Return pictures that stand for the whole raster, or for a box of it. They are the same every time."""
        boxes = [box.clipped(within or self.box) for box in self.filled_boxes()]
        whole, filled = self.box.clipped(within or self.box), sum(box.area for box in boxes)
        if whole.area <= 4 * filled and (whole.area <= 2 * PIXELS_A_READ or self.has_overviews):
            step = max(1, math.sqrt(whole.area) / 768)
            rows, columns = (math.ceil(side / step) for side in whole.shape)
            return [self.read(whole.window, (rows, columns), Resampling.nearest)]
        rng, patches, pixels = np.random.default_rng(0), list[Values](), 0
        while filled and pixels <= 2**19 and len(patches) < 2000:
            box = boxes[rng.choice(len(boxes), p=[box.area / filled for box in boxes])]
            patches.append(self._patch(box, *rng.random(2)))
            pixels += int(patches[-1].valid.sum())
        return patches

    def patches(self) -> Iterator[Values]:
        """Yield patches at full resolution, from all over. The top is first: a JPEG or a PNG is read from there."""
        boxes, places = self.filled_boxes(), list(itertools.product(np.linspace(0.05, 0.95, 7), repeat=2))
        for number, (down, across) in enumerate(places):
            yield self._patch(boxes[number * len(boxes) // len(places)], across, down)

    def _patch(self, box: Box, across: float, down: float) -> Values:
        rows, columns = (min(_PATCH, side) for side in box.shape)
        left, top = box.left + round(across * (box.shape[1] - columns)), box.top + round(down * (box.shape[0] - rows))
        return self.read(Window(left, top, columns, rows), (rows, columns), Resampling.nearest)

    def check_size(self) -> None:
        height, width = self.box.shape
        if width * height > MOST_PIXELS or max(width, height) > LONGEST_SIDE:
            raise InputError(
                f"{self.name} has {width:,} x {height:,} pixels, over the limit of {LONGEST_SIDE:,} a side "
                f"and {MOST_PIXELS:,} in all; clip it first."
            )


class FileReader(Reader):
    """One raster that GDAL opens: at `raster.path`, or at `address` if that only stands for it."""

    def __init__(self, raster: Raster, bands: Sequence[int] | None, address: str | None = None) -> None:
        self.path, self.name, self._address = raster.path, file_name(raster.path), address or raster.path
        self._assigned_nodata, self._warps = raster.nodata, list[dict[str, Any]]()
        self._idle: list[tuple[DatasetReader, ExitStack]] = []
        with reading(self.path), self._borrowed() as dataset:
            self.box = Box(0, 0, dataset.width, dataset.height)
            self.check_size()
            if missing := missing_members(dataset):
                raise missing_member(self.path, file_name(missing[0]))
            self.bands, self.order_is_assumed = choose_bands(dataset, self.name, bands, raster.bands)
            self.dtype, self.has_overviews = dataset.dtypes[self.bands[0] - 1], bool(dataset.overviews(self.bands[0]))
            self.has_bytes, self._alpha = self.dtype == "uint8", alpha_band(dataset, self.bands)
            self.nodata, self._has_alpha_tag = dataset.nodata, ColorInterp.alpha in dataset.colorinterp
            day = date_in_tags(dataset.tags(ns="IMAGERY") | dataset.tags()) or date_in_name(self.name)
            self.dates, placement = {day} if day else set(), place(dataset, raster.crs)
        self.crs, self.transform, self.is_by_rpcs = placement.crs, placement.transform, placement.is_by_rpcs
        if placement.warp:
            self._start_warp(placement.warp | {"resampling": Resampling.bilinear, "tolerance": 1e-4})

    def warp_onto(self, crs: pyproj.CRS, transform: Affine, shape: tuple[int, int]) -> None:
        """Give the raster's pixels on another grid from now on."""
        source = {"src_crs": self.crs and self.crs.to_wkt(), "src_transform": self.transform}
        grid = {"crs": crs.to_wkt(), "transform": transform, "height": shape[0], "width": shape[1]}
        self._start_warp(source | grid | {"resampling": Resampling.cubic, "tolerance": 0.01})
        self.crs = crs

    def _start_warp(self, arguments: dict[str, Any]) -> None:
        self._warps.append(arguments | {"add_alpha": not (self._has_alpha_tag or self._warps)})
        self.close()
        try:
            with self._borrowed() as dataset:
                self.box, self.transform = Box(0, 0, dataset.width, dataset.height), dataset.transform
                self.check_size()
                self._alpha = alpha_band(dataset, self.bands)
        except (RasterioError, CPLE_BaseError) as error:
            raise no_size_error(self.name) from error

    def close(self) -> None:
        """Close the handles that no thread is using."""
        with suppress(IndexError):
            while True:
                self._idle.pop()[1].close()

    @contextmanager
    def _borrowed(self) -> Iterator[DatasetReader]:
        """Yield a handle for this thread alone. The one used last goes first: its cache holds the nearest pixels."""
        with ExitStack() as handle:  # It is closed after an error, which it can remember.
            try:
                dataset, closer = self._idle.pop()
                handle.enter_context(closer.pop_all())
            except IndexError:
                dataset = rasterio.open(self._address)
                handle.callback(dataset.close)
                for warp in self._warps:
                    dataset = WarpedVRT(dataset, **warp)
                    handle.callback(dataset.close)
            yield dataset
            self._idle.append((dataset, handle.pop_all()))

    def files(self) -> list[str]:
        with rasterio.open(self._address) as dataset:
            files = (with_members(self._address, set()) - {self._address}).union(dataset.files)
        # QGIS writes statistics beside any raster that it draws.
        return sorted(file for file in files if not file.endswith(".aux.xml"))

    def read(self, window: Window, shape: tuple[int, int], resampling: Resampling) -> Values:
        # GDAL itself does not repeat a remote read that stalls or breaks off.
        for pause in _RETRY_PAUSE_SECONDS:
            with suppress(RasterioIOError), self._borrowed() as dataset:
                return self._read(dataset, window, shape, resampling)
            time.sleep(pause)
        with reading(self.path), self._borrowed() as dataset:
            return self._read(dataset, window, shape, resampling)

    def _read(self, dataset: DatasetReader, window: Window, shape: tuple[int, int], resampling: Resampling) -> Values:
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
                valid &= ~_is_filler(colours)
        return Values(colours, valid)


def _matching(colours: np.ndarray, value: float) -> np.ndarray:
    """Mark where every band has a value. A deep shadow often reaches zero in one."""
    return cv2.inRange(colours, np.full(3, value, float), np.full(3, value, float))


def _is_filler(values: np.ndarray) -> np.ndarray:
    """Mark NaN, a float's largest value, and the zero or negative number that software writes where it has no data."""
    red, green, blue = np.moveaxis(values, -1, 0)
    finite = cv2.inRange(values, np.full(3, -1e30), np.full(3, 1e30))
    return (finite == 0) | ((red <= 0) & (red == green) & (red == blue))
