"""The one raster reader: any colour raster as RGB and validity, on a grid of square ground pixels."""

from __future__ import annotations

import itertools
import math
import threading
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np
import pyproj
import rasterio
from affine import Affine
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from ..models.card import STRIDE
from ..models.errors import InputError, UnknownResolution
from ..models.progress import Progress
from .collars import WHITE, find_collar
from .colour import Stretch, choose_bands, is_filler
from .grid import Box, Grid
from .ground import Ground
from .options import Raster
from .sources import file_name, unreadable_raster

# 180,000 square kilometres at 0.3 m.
MOST_PIXELS = 2 * 10**12
# A read of this many source pixels takes well under a second, so a cancel is seen soon.
_PIXELS_A_READ = 2**24

warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


class Pixels(NamedTuple):
    rgb: np.ndarray  # uint8, rows x columns x 3, black where not valid
    valid: np.ndarray


class Scene:
    """Safe to read from several threads.

    The grid keeps the raster's own axes and only rescales them, which is far cheaper than warping and
    puts polygons back in the raster's CRS exactly. Only a raster placed by control points is warped.
    """

    def __init__(
        self,
        path: str,
        bands: Sequence[int] | None = None,
        gsd: float | None = None,
        crs: str | None = None,
        nodata: float | None = None,
        mask_cloud: bool = True,
    ) -> None:
        self._nodata, self._mask_cloud = nodata, mask_cloud
        self.path = path
        self.name = file_name(path)
        self._local = threading.local()
        self._opened = ExitStack()
        self._warp: dict[str, Any] = {}
        try:
            self.bands = choose_bands(self._dataset, self.name, bands)
            self._locate(pyproj.CRS(crs) if crs else None, gsd)
            self._stretch = None if self._dataset.dtypes[self.bands[0] - 1] == "uint8" else Stretch.fit(self._sample())
        except BaseException as error:
            self.close()
            if isinstance(error, RasterioError):
                raise unreadable_raster(self.path) from error
            raise

    def __enter__(self) -> Scene:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """A later read opens the file again."""
        self._opened.close()
        self._local = threading.local()

    @property
    def _dataset(self) -> DatasetReader:
        if not hasattr(self._local, "dataset"):
            dataset = rasterio.open(self.path)
            self._opened.callback(dataset.close)
            if self._warp:
                dataset = WarpedVRT(dataset, **self._warp)
                self._opened.callback(dataset.close)
            self._local.dataset = dataset
        return self._local.dataset

    def _locate(self, assigned: pyproj.CRS | None, gsd: float | None) -> None:
        dataset = self._dataset
        if dataset.width * dataset.height > MOST_PIXELS:
            raise InputError(
                f"{self.name} has {dataset.width:,} x {dataset.height:,} pixels, over the limit of {MOST_PIXELS:,}; "
                "clip it first."
            )
        points, points_crs = dataset.gcps
        by_points = dataset.transform.is_identity and len(points) >= 3
        stored = points_crs if by_points else dataset.crs
        self.crs = assigned or (pyproj.CRS(stored.to_wkt()) if stored else None)
        placed = by_points or not dataset.transform.is_identity
        if self.crs is None or not placed:
            if gsd is None:
                lacks = "has no CRS; assign one" if placed else "is not georeferenced; georeference it"
                raise UnknownResolution(
                    f"{self.name} {lacks}, or give its pixel size in the option 'Ground resolution' (--gsd)."
                )
            # QGIS draws a plain picture below the x axis, one unit to a pixel.
            self.crs, self.transform = None, Affine.scale(1, -1) if dataset.transform.is_identity else dataset.transform
            self.ground = Ground(None, 0, 0, gsd / math.sqrt(abs(self.transform.determinant)))
        else:
            self.transform = rasterio.transform.from_gcps(points) if by_points else dataset.transform
            self.ground = Ground(self.crs, *(self.transform @ (dataset.width / 2, dataset.height / 2)))
            if by_points:
                self._warp = {
                    "src_crs": self.crs.to_wkt(),
                    "crs": self.crs.to_wkt(),
                    "resampling": Resampling.bilinear,
                    "tolerance": 1e-4,
                }
                self._warp["add_alpha"] = ColorInterp.alpha not in dataset.colorinterp
                del self._local.dataset
                self.transform = self._dataset.transform
        self.width, self.height = self._dataset.width, self._dataset.height
        self._sides = np.hypot(*self.ground.pixel_sides(self.transform, self.width / 2, self.height / 2).T)
        if not (np.isfinite(self._sides).all() and self._sides.all()):
            raise InputError(f"The pixels of {self.name} have no size on the ground; georeference it again.")
        if gsd is not None:
            self._sides *= gsd / math.sqrt(self._sides.prod())
        self.gsd = math.sqrt(self._sides.prod())

    def _sample(self) -> np.ndarray:
        """Valid pixels from all over the scene, the same ones every time."""
        if self.width * self.height <= 2 * _PIXELS_A_READ or self._dataset.overviews(self.bands[0]):
            step = max(1, math.sqrt(self.width * self.height) / 768)
            reads = [
                (Window(0, 0, self.width, self.height), (math.ceil(self.height / step), math.ceil(self.width / step)))
            ]
        else:
            rows, columns = min(64, self.height), min(64, self.width)
            corners = np.random.default_rng(0).integers(
                (self.width - columns + 1, self.height - rows + 1), size=(2000, 2)
            )
            reads = [(Window(left, top, columns, rows), (rows, columns)) for left, top in corners]
        found = [np.empty((0, 3))]
        for window, shape in reads:
            values, valid = self._read_values(window, shape, Resampling.nearest)
            found.append(values[valid])
            if sum(map(len, found)) > 2**19:
                break
        return np.concatenate(found)

    @cached_property
    def _white_corner(self) -> bool:
        side = min(8, self.width, self.height)
        for left, top in itertools.product((0, self.width - side), (0, self.height - side)):
            rgb, valid = self._read_bytes(Window(left, top, side, side), (side, side), Resampling.nearest)
            if valid.all() and rgb.min() >= WHITE:
                return True
        return False

    def grid(self, zoom: float) -> Grid:
        """The scene with `zoom` times as many pixels along each side."""
        gsd = self.gsd / zoom
        zooms = [1.0 if abs(side / gsd - 1) < 0.03 else float(f"{side / gsd:.3g}") for side in self._sides]
        width, height = (max(1, round(length * factor)) for length, factor in zip((self.width, self.height), zooms))
        phase_x, phase_y = (round(-origin * factor) % STRIDE for origin, factor in zip(~self.transform @ (0, 0), zooms))
        transform = self.transform @ Affine.scale(self.width / width, self.height / height)
        return Grid(width, height, transform, gsd, (phase_x, phase_y))

    def read(self, grid: Grid, box: Box, progress: Progress) -> Pixels:
        pixels = Pixels(np.zeros((*box.shape, 3), np.uint8), np.zeros(box.shape, bool))
        inside = box.clipped(grid.box)
        if 0 in inside.shape:
            return pixels
        across, down = self.width / grid.width, self.height / grid.height
        resampling = Resampling.average if across * down > 1 else Resampling.bilinear
        rows = max(1, int(_PIXELS_A_READ / (inside.shape[1] * across * down)))
        try:
            for top in range(inside.top, inside.bottom, rows):
                progress.check()
                strip = Box(inside.left, top, inside.right, min(top + rows, inside.bottom))
                left, upper = strip.left * across, strip.top * down
                window = Window(
                    left,
                    upper,
                    min(strip.right * across, self.width) - left,
                    min(strip.bottom * down, self.height) - upper,
                )
                pixels.rgb[strip.within(box)], pixels.valid[strip.within(box)] = self._read_bytes(
                    window, strip.shape, resampling
                )
            rgb, valid = (part[inside.within(box)] for part in pixels)
            collar = find_collar(rgb, valid, self._white_corner)
        except RasterioError as error:
            raise unreadable_raster(self.path) from error
        if collar is not None:
            valid &= ~collar
        if valid.all():
            return pixels
        return Pixels(cv2.copyTo(pixels.rgb, pixels.valid.view(np.uint8)), pixels.valid)

    def _read_bytes(
        self, window: Window, shape: tuple[int, int], resampling: Resampling
    ) -> tuple[np.ndarray, np.ndarray]:
        values, valid = self._read_values(window, shape, resampling)
        return values if self._stretch is None else self._stretch(values), valid

    def _read_values(
        self, window: Window, shape: tuple[int, int], resampling: Resampling
    ) -> tuple[np.ndarray, np.ndarray]:
        dataset = self._dataset
        flags = dataset.mask_flag_enums[self.bands[0] - 1]
        as_bytes = dataset.dtypes[self.bands[0] - 1] == "uint8"
        values = np.zeros((*shape, 3), np.uint8 if as_bytes else np.float32)
        valid = np.ones(shape, bool)
        if MaskFlags.per_dataset in flags:
            valid = dataset.read_masks(self.bands[0], window=window, out_shape=shape) > 0
        if valid.any():
            dataset.read(self.bands, window=window, out=np.moveaxis(values, -1, 0), resampling=resampling)
            for nodata in {dataset.nodata if MaskFlags.nodata in flags else None, self._nodata} - {None}:
                # In every band: a deep shadow often reaches zero in one.
                valid &= cv2.inRange(values, np.full(3, nodata, float), np.full(3, nodata, float)) == 0
            if not as_bytes:
                valid &= ~is_filler(values)
        return values, valid


def open_scene(
    raster: Raster, bands: Sequence[int] | None = None, gsd: float | None = None, mask_cloud: bool = True
) -> Scene:
    """Bands that a job's option names go before those that the layer is displayed with."""
    return Scene(raster.path, bands or raster.bands, gsd, raster.crs, raster.nodata, mask_cloud)
