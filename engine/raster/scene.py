"""The one raster reader: any photograph as RGB and validity, on a grid of square ground pixels."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import pyproj
from affine import Affine
from rasterio._err import CPLE_BaseError
from rasterio.enums import Resampling
from rasterio.errors import RasterioError
from rasterio.windows import Window

from ...core.dates import date_in_name, date_in_tags
from ...core.errors import InputError, UnknownResolution
from ...core.model_card import STRIDE
from ...core.options import Raster
from ...core.progress import Progress
from ...core.sources import file_name, unreadable_raster
from .colour import Stretch
from .grid import Box, Grid
from .ground import Ground, crs_for_span
from .masks.clouds import CELL, CloudMask
from .masks.collars import WHITE, find_collar
from .photographs import GREY, why_not_a_photograph, why_not_black_and_white
from .reader import PIXELS_A_READ, RasterReader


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
        self.path = path
        self.name = file_name(path)
        self._choices = (None if bands is None else tuple(bands), gsd, crs, nodata, mask_cloud)
        self.masks_cloud = mask_cloud
        self.met_cloud = False  # in any read so far
        self.is_grey = False  # known once it has been checked to be a photograph
        with self._reading(), ExitStack() as on_failure:
            self._reader = RasterReader(path, bands, nodata)
            on_failure.callback(self.close)
            self.bands = self._reader.bands
            tags = self._reader.dataset.tags(ns="IMAGERY") | self._reader.dataset.tags()
            self.acquired = date_in_tags(tags) or date_in_name(self.name)
            self._locate(pyproj.CRS(crs) if crs else None, gsd)
            self._measure(gsd)
            self._stretch = None if self._reader.has_bytes else Stretch.fit(self._reader.sample())
            cells = self.grid(self.gsd / max(CELL, self.coarsest_gsd))
            exposures = self._stretch.exposures() if self._stretch else [None]
            self._clouds = [CloudMask(cells, partial(self._read_ground, each)) for each in exposures if mask_cloud]
            on_failure.pop_all()

    def __reduce__(self) -> tuple[Any, ...]:
        """A cluster's worker opens the raster for itself."""
        path = Path(self.path)
        return Scene, (str(path.absolute()) if path.exists() else self.path, *self._choices)

    @property
    def identity(self) -> tuple[object, ...] | None:
        """Differs whenever the pixels may. None where that cannot be told, as for a remote raster."""
        try:
            stats = [(os.path.realpath(file), Path(file).stat()) for file in self._reader.files()]
        except OSError:
            return None
        return (
            (
                self.path,
                self._choices,
                self.transform,
                self.gsd,
                self.bands,
                self._reader.dataset.nodata,
                [(file, each.st_size, each.st_mtime_ns) for file, each in stats],
            )
            if stats
            else None
        )

    def __enter__(self) -> Scene:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """A later read opens the file again."""
        self._reader.close()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (RasterioError, CPLE_BaseError) as error:
            raise unreadable_raster(self.path) from error

    def _locate(self, assigned: pyproj.CRS | None, gsd: float | None) -> None:
        dataset = self._reader.dataset
        points, points_crs = dataset.gcps
        by_points = dataset.transform.is_identity and len(points) >= 3
        stored = points_crs if by_points else dataset.crs
        self.crs = assigned or (pyproj.CRS(stored.to_wkt()) if stored else None)
        if by_points and self.crs:
            try:
                self._reader.warp_by_control_points(self.crs.to_wkt())
            except CPLE_BaseError as error:
                raise self._sizeless() from error
            dataset = self._reader.dataset
        self.transform, (self.height, self.width) = dataset.transform, dataset.shape
        if not (np.isfinite(self.transform).all() and self.transform.determinant):
            raise self._sizeless()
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
            self.ground = Ground(self.crs, *(self.transform @ (self.width / 2, self.height / 2)))
            xs = [(self.transform @ corner)[0] for corner in itertools.product((0, self.width), (0, self.height))]
            self.crs = crs_for_span(self.crs, min(xs), max(xs))

    def _measure(self, gsd: float | None) -> None:
        steps = self.ground.pixel_sides(self.transform, self.width / 2, self.height / 2)
        self._sides = np.hypot(*steps.T)
        if not (np.isfinite(self._sides).all() and self._sides.all()):
            raise self._sizeless()
        if np.linalg.det(steps) > 0:  # South-up: a network would see the ground in a mirror, and answer differently.
            self._reader.turn_upside_down()
            self.transform @= Affine(1, 0, 0, 0, -1, self.height)
        if gsd is not None:
            self._sides *= gsd / math.sqrt(self._sides.prod())
        self.gsd, self.coarsest_gsd = math.sqrt(self._sides.prod()), float(self._sides.max())

    def _sizeless(self) -> InputError:
        return InputError(f"The pixels of {self.name} have no size on the ground; georeference it again.")

    def check_is_photograph(self, needs_colour: bool = True) -> None:
        """Refuse heights, radar and drawn maps, and a black and white photograph too where colour is needed."""
        with self._reading():
            reason = GREY if len(set(self.bands)) == 1 else why_not_a_photograph(self._reader.patches(), self._to_bytes)
            self.is_grey = reason == GREY
            if self.is_grey and not needs_colour:
                reason = why_not_black_and_white(self._reader.patches())
        if reason:
            kind, remedy = ("colour photograph", "colour") if needs_colour else ("photograph", "optical")
            raise InputError(f"{self.name} {reason}, so it is not a {kind}; use {remedy} imagery.")

    @cached_property
    def _white_corner(self) -> bool:
        side = min(8, self.width, self.height)
        for left, top in itertools.product((0, self.width - side), (0, self.height - side)):
            colours, valid = self._reader.read(Window(left, top, side, side), (side, side), Resampling.nearest)
            if valid.all() and self._to_bytes(colours).min() >= WHITE:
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
        pixels = self._read_ground(self._stretch, grid, box, progress)
        inside = box.clipped(grid.box)
        for clouds in self._clouds:
            if pixels.valid.any() and (cloud := clouds.over(grid, inside, progress)) is not None:
                pixels.valid[inside.within(box)] &= ~cloud
                self.met_cloud = True
        if pixels.valid.all():
            return pixels
        return Pixels(cv2.copyTo(pixels.rgb, pixels.valid.view(np.uint8)), pixels.valid)

    def _read_ground(self, stretch: Stretch | None, grid: Grid, box: Box, progress: Progress) -> Pixels:
        """With the cloud still on it, and not yet black where it is not valid."""
        pixels = Pixels(np.zeros((*box.shape, 3), np.uint8), np.zeros(box.shape, bool))
        inside = box.clipped(grid.box)
        if 0 in inside.shape:
            return pixels
        across, down = self.width / grid.width, self.height / grid.height
        resampling = Resampling.average if across * down > 1 else Resampling.bilinear
        rows = max(1, int(PIXELS_A_READ / (inside.shape[1] * across * down)))
        with self._reading():
            for top in range(inside.top, inside.bottom, rows):
                progress.check()
                strip = Box(inside.left, top, inside.right, min(top + rows, inside.bottom))
                left, upper = strip.left * across, strip.top * down
                right, lower = min(strip.right * across, self.width), min(strip.bottom * down, self.height)
                window = Window(left, upper, right - left, lower - upper)
                colours, pixels.valid[strip.within(box)] = self._reader.read(window, strip.shape, resampling)
                pixels.rgb[strip.within(box)] = stretch(colours) if stretch else colours
            rgb, valid = (part[inside.within(box)] for part in pixels)
            collar = find_collar(rgb, valid, self._white_corner)
        if collar is not None:
            valid &= ~collar
        return pixels

    def _to_bytes(self, colours: np.ndarray) -> np.ndarray:
        return colours if self._stretch is None else self._stretch(colours)


def open_scene(
    raster: Raster,
    bands: Sequence[int] | None = None,
    gsd: float | None = None,
    mask_cloud: bool = True,
    needs_colour: bool = True,
) -> Scene:
    """A user's imagery. Bands that a job's option names go before those that the layer is displayed with."""
    with ExitStack() as on_failure:
        scene = Scene(raster.path, bands or raster.bands, gsd, raster.crs, raster.nodata, mask_cloud)
        on_failure.enter_context(scene).check_is_photograph(needs_colour)
        on_failure.pop_all()
    return scene


def check_placed_alike(before: Scene, after: Scene) -> None:
    if (before.crs is None) != (after.crs is None):
        raise InputError(f"Only one of {before.name} and {after.name} is georeferenced; georeference the other.")
