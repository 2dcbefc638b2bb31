"""The one raster reader: any photograph as RGB and validity, on a grid of square ground pixels."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import shapely
from affine import Affine
from rasterio.enums import Resampling
from rasterio.windows import Window

from ...core.errors import InputError, UnknownResolution
from ...core.inputs.sources import file_name
from ...core.model_card import STRIDE
from ...core.options import Raster
from ...core.progress import Progress
from .colour.false_colour import question_band_order
from .colour.photographs import GREY, why_not_a_photograph, why_not_black_and_white
from .colour.stretch import Stretch
from .grid import Box, Grid
from .ground import Ground, apply_affine, crs_for_span
from .masks.clouds import CELL, CloudMask
from .masks.collars import find_collar, has_white_corner
from .opening import open_reader
from .reader import PIXELS_A_READ, Values, no_size_error

_RELIEF = (
    "is placed only by its sensor's model (RPCs), at the scene's mean height. On hills and in valleys the map can lie "
    "tens of metres off, or more. Orthorectify it with a DEM for a true place."
)


class Pixels(NamedTuple):
    rgb: np.ndarray  # uint8, rows x columns x 3, black where not valid
    valid: np.ndarray


class Scene:
    """Safe to read from several threads.

    The grid keeps the raster's own axes and only rescales them, which is far cheaper than warping and
    puts polygons back in the raster's CRS exactly. Only a raster without such axes is warped.
    """

    def __init__(
        self,
        source: Raster | str,
        bands: Sequence[int] | None = None,
        gsd: float | None = None,
        mask_cloud: bool = True,
    ) -> None:
        self.source = Raster(source) if isinstance(source, str) else source
        self.path, self.name = self.source.path, file_name(self.source.path)
        self._choices = (None if bands is None else tuple(bands), gsd, mask_cloud)
        self.masks_cloud = mask_cloud
        self.is_grey = False  # known once it has been checked to be a photograph
        self._reader = open_reader(self.source, bands)
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            self.bands, self.dates = self._reader.bands, self._reader.dates
            self.acquired = max(self.dates, default=None)
            self._locate(gsd)
            self._measure(gsd)
            self.use_stretch(None if self._reader.has_bytes else Stretch.fit(self._sample))
            on_failure.pop_all()

    def __reduce__(self) -> tuple[Any, ...]:
        """Let a cluster's worker open the raster for itself."""
        path = Path(self.path)
        source = self.source._replace(path=str(path.absolute()) if path.exists() else self.path)
        return Scene, (source, *self._choices), self.stretch, None, None, Scene.use_stretch

    @property
    def identity(self) -> tuple[object, ...] | None:
        """Return a key that differs whenever the pixels may. None where that cannot be told, as for a remote raster."""
        try:
            stats = [(os.path.realpath(file), Path(file).stat()) for file in self._reader.files()]
        except OSError:
            return None
        files = [(file, each.st_size, each.st_mtime_ns) for file, each in stats]
        choices = (self.source, self._choices, self.bands, self._reader.nodata, self.stretch)
        return (*choices, self.transform, self.gsd, files) if files else None

    @cached_property
    def warnings(self) -> list[str]:
        """Return what a reader of this scene's map must know."""
        texts = [self.source.warning, self._reader.is_by_rpcs and f"{self.name} {_RELIEF}"]
        if len(self.dates) > 1:
            texts.append(f"{self.name} joins views from {min(self.dates)} to {self.acquired}. The newest lies on top.")
        return [text for text in texts if text]

    def __enter__(self) -> Scene:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the files. A later read opens them again."""
        self._reader.close()

    def _locate(self, gsd: float | None) -> None:
        self.crs, (self.height, self.width) = self._reader.crs, self._reader.box.shape
        placed = self._reader.transform
        # QGIS draws a plain picture below the x axis, one unit to a pixel.
        self.transform = Affine.scale(1, -1) if placed is None else placed
        if not (np.isfinite(self.transform[:6]).all() and self.transform.determinant):
            raise no_size_error(self.name)
        if self.crs is None or placed is None:
            if gsd is None:
                lacks = "is not georeferenced; georeference it" if placed is None else "has no CRS; assign one"
                raise UnknownResolution(
                    f"{self.name} {lacks}, or give its pixel size in the option 'Ground resolution' (--gsd)."
                )
            self.crs, self.ground = None, Ground(None, 0, 0, gsd / math.sqrt(abs(self.transform.determinant)))
        else:
            self.ground = Ground(self.crs, *(self.transform @ (self.width / 2, self.height / 2)))
            xs = [(self.transform @ corner)[0] for corner in itertools.product((0, self.width), (0, self.height))]
            self.crs = crs_for_span(self.crs, min(xs), max(xs))

    def _measure(self, gsd: float | None) -> None:
        steps = self.ground.pixel_sides(self.transform, self.width / 2, self.height / 2)
        self._sides = np.hypot(*steps.T)
        if not (np.isfinite(self._sides).all() and self._sides.all()):
            raise no_size_error(self.name)
        # South-up: a network would see the ground in a mirror, and answer differently.
        self._to_file = Affine(1, 0, 0, 0, -1, self.height) if np.linalg.det(steps) > 0 else Affine.identity()
        self.transform @= self._to_file
        if gsd is not None:
            self._sides *= gsd / math.sqrt(self._sides.prod())
        self.gsd, self.coarsest_gsd = math.sqrt(self._sides.prod()), float(self._sides.max())

    @cached_property
    def _sample(self) -> list[Values]:
        return self._reader.sample()

    def stretch_within(self, area: shapely.Geometry) -> Stretch | None:
        """Return the stretch that suits an area, which is in the scene's CRS. None if the scene has bytes."""
        bounds = apply_affine(np.array([area]), self._to_file @ ~self.transform)[0].bounds
        box = Box(*map(round, bounds)).clipped(self._reader.box)
        if self.stretch is None or not self.stretch.black.any() or not 256**2 < box.area < 0.8 * self._reader.box.area:
            return self.stretch
        sample = self._reader.sample(box)
        return Stretch.fit(sample) if sum(valid.sum() for _, valid in sample) > 128**2 else self.stretch

    def use_stretch(self, stretch: Stretch | None) -> None:
        self.stretch, cells = stretch, self.grid(self.gsd / max(CELL, self.coarsest_gsd))
        exposures = stretch.exposures() if stretch else [None]
        self._clouds = [CloudMask(cells, partial(self._read_ground, each)) for each in exposures if self.masks_cloud]

    def check_is_photograph(self, needs_colour: bool = True) -> None:
        """Refuse heights, radar, drawn maps and false colour, and a black and white photograph if colour is needed."""
        reason = GREY if len(set(self.bands)) == 1 else why_not_a_photograph(self._reader.patches(), self._to_bytes)
        self.is_grey = reason == GREY
        if self.is_grey and not needs_colour:
            reason = why_not_black_and_white(self._reader.patches())
        if reason:
            kind, remedy = ("colour photograph", "colour") if needs_colour else ("photograph", "optical")
            raise InputError(f"{self.name} {reason}, so it is not a {kind}; use {remedy} imagery.")
        if self._reader.order_is_assumed and not self.is_grey:
            pictures = [(self._to_bytes(colours), valid) for colours, valid in self._sample]
            question_band_order(pictures, self.name, self.bands, bool(self.stretch and self.stretch.black.any()))

    @cached_property
    def _white_corner(self) -> bool:
        return has_white_corner(self._reader, self._to_bytes)

    def grid(self, zoom: float) -> Grid:
        """Return the scene's grid with `zoom` times as many pixels along each side."""
        gsd = self.gsd / zoom
        zooms = [1.0 if abs(side / gsd - 1) < 0.03 else float(f"{side / gsd:.3g}") for side in self._sides]
        width, height = (max(1, round(length * factor)) for length, factor in zip((self.width, self.height), zooms))
        phase_x, phase_y = (round(-origin * factor) % STRIDE for origin, factor in zip(~self.transform @ (0, 0), zooms))
        scale = Affine.scale(self.width / width, self.height / height)
        covered = self._reader.covered and apply_affine(np.array([self._reader.covered]), ~scale @ self._to_file)[0]
        return Grid(width, height, self.transform @ scale, gsd, (phase_x, phase_y), covered)

    def read(self, grid: Grid, box: Box, progress: Progress) -> Pixels:
        return self.read_with_cloud(grid, box, progress)[0]

    def read_with_cloud(self, grid: Grid, box: Box, progress: Progress) -> tuple[Pixels, np.ndarray | None]:
        """Return a box's pixels, and those that are not valid because of cloud or smoke, if any are."""
        rgb, valid = self._read_ground(self.stretch, grid, box, progress)
        inside, cloud = box.clipped(grid.box), None
        for clouds in self._clouds:
            if valid.any() and (found := clouds.over(grid, inside, progress)) is not None:
                cloud = np.zeros_like(valid) if cloud is None else cloud
                cloud[inside.within(box)] |= found & valid[inside.within(box)]
                valid &= ~cloud
        return Pixels(rgb if valid.all() else cv2.copyTo(rgb, valid.view(np.uint8)), valid), cloud

    def _read_ground(self, stretch: Stretch | None, grid: Grid, box: Box, progress: Progress) -> Values:
        """Read a box with the cloud still on it, and not yet black where it is not valid."""
        pixels = Values(np.zeros((*box.shape, 3), np.uint8), np.zeros(box.shape, bool))
        inside = box.clipped(grid.box)
        if 0 in inside.shape:
            return pixels
        across, down = self.width / grid.width, self.height / grid.height
        resampling = Resampling.average if across * down > 1 else Resampling.bilinear
        rows, order = max(1, int(PIXELS_A_READ / (inside.shape[1] * across * down))), int(self._to_file.e)
        for top in range(inside.top, inside.bottom, rows):
            progress.check()
            strip = Box(inside.left, top, inside.right, min(top + rows, inside.bottom))
            left, upper = strip.left * across, strip.top * down
            right, lower = min(strip.right * across, self.width), min(strip.bottom * down, self.height)
            window = Window(left, upper if order > 0 else self.height - lower, right - left, lower - upper)
            colours, valid = self._reader.read(window, strip.shape, resampling)
            pixels.colours[strip.within(box)] = (stretch(colours) if stretch else colours)[::order]
            pixels.valid[strip.within(box)] = valid[::order]
        rgb, valid = (part[inside.within(box)] for part in pixels)
        if (collar := find_collar(rgb, valid, self._white_corner)) is not None:
            valid &= ~collar
        return pixels

    def _to_bytes(self, colours: np.ndarray) -> np.ndarray:
        return colours if self.stretch is None else self.stretch(colours)


def open_scene(
    raster: Raster,
    bands: Sequence[int] | None = None,
    gsd: float | None = None,
    mask_cloud: bool = True,
    needs_colour: bool = True,
) -> Scene:
    """Open a user's imagery, and check that it is a photograph. `bands` are those that a job's option names."""
    with ExitStack() as on_failure:
        scene = on_failure.enter_context(Scene(raster, bands, gsd, mask_cloud))
        scene.check_is_photograph(needs_colour)
        on_failure.pop_all()
    return scene
