"""A raster stack: named rasters, read onto one metric grid with one mask."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np
import pyproj
import shapely

from ...core.errors import InputError
from ...core.model_card import AFTER, BEFORE, ELEVATION
from ...core.progress import Progress
from ..vector.layers import mended_polygons
from .grid import Box, Grid
from .ground import apply_affine, reproject
from .scene import Pixels, Scene, check_placed_alike
from .terrain import Terrain


class StackPixels(NamedTuple):
    rasters: dict[str, np.ndarray]  # by name: rows x columns x bands, each in its own type
    valid: np.ndarray  # where every raster has data
    shift: np.ndarray | None = None  # columns and rows between the dates, if they were matched

    @property
    def before(self) -> np.ndarray:
        return self.rasters[BEFORE]

    @property
    def after(self) -> np.ndarray:
        return self.rasters[AFTER]

    def bands(self, names: Iterable[str]) -> np.ndarray:
        """Return these rasters as one array, as a network takes them."""
        first, *rest = (self.rasters[name] for name in names)
        return np.dstack([first, *rest]) if rest else first


class RasterStack:
    """`grid` is one of the first scene's. Results are in the after image's CRS. Safe to read from several threads."""

    def __init__(self, scenes: dict[str, Scene], grid: Grid, elevation: Terrain | None = None) -> None:
        self.scenes, self.grid, self._elevation = scenes, grid, elevation
        self.first, *others = scenes
        self.grid_crs, self.crs = scenes[self.first].crs, scenes[AFTER].crs
        self.name = " and ".join(scene.name for scene in scenes.values())
        self._grids = {name: scenes[name].grid(scenes[name].gsd / grid.gsd) for name in others}
        self.overlap = grid.box.polygon
        for name, own in self._grids.items():
            check_placed_alike(scenes[self.first], scenes[name])
            covered = mended_polygons(np.array([own.footprint]), scenes[name].crs, self.grid_crs)
            self.overlap = shapely.union_all(apply_affine(covered, ~grid.transform)).intersection(self.overlap)
        if others and self.overlap.area * grid.gsd**2 < 100:
            raise InputError(f"{self.name} do not overlap; choose two images of the same place, and check their CRSs.")

    @property
    def description(self) -> str:
        scenes = " and ".join(f"{scene.name} (GSD {scene.gsd:.3g} m)" for scene in self.scenes.values())
        return f"{scenes}, mapped at {self.grid.gsd:.3g} m."

    @property
    def identity(self) -> tuple[object, ...]:
        """Differs whenever the pixels may. Holds None where that cannot be told, as with a DEM."""
        return self.grid, *(scene.identity for scene in self.scenes.values()), None if self._elevation else ""

    def close(self) -> None:
        """Free GDAL's cache of the scenes. A later read opens them again."""
        for scene in self.scenes.values():
            scene.close()

    def to_grid(self, geometries: np.ndarray, crs: pyproj.CRS | None) -> np.ndarray:
        return apply_affine(reproject(geometries, crs, self.grid_crs), ~self.grid.transform)

    def to_map(self, geometries: np.ndarray) -> np.ndarray:
        return reproject(apply_affine(geometries, self.grid.transform), self.grid_crs, self.crs)

    def areas(self, geometries: np.ndarray) -> np.ndarray:
        """Return square metres, for geometries in the result's CRS."""
        # A few at a time: each step copies the geometries, and a city's take a tenth of a gigabyte.
        parts = np.array_split(geometries, len(geometries) // 10_000 + 1)
        return np.concatenate([shapely.area(self.scenes[AFTER].ground.in_metres(part)) for part in parts])

    def read(self, box: Box, progress: Progress) -> StackPixels:
        return self._stacked({name: self._read_scene(name, box, progress) for name in self.scenes}, box)

    def _stacked(self, read: dict[str, Pixels], box: Box) -> StackPixels:
        rasters, masks = {name: each.rgb for name, each in read.items()}, [each.valid for each in read.values()]
        if self._elevation:
            heights = self._elevation.heights_on(self.grid, box)
            rasters[ELEVATION] = heights[..., None]
            masks.append(np.isfinite(heights))
        return StackPixels(rasters, np.logical_and.reduce(masks))

    def _read_scene(self, name: str, box: Box, progress: Progress, shift: np.ndarray | int = 0) -> Pixels:
        """Over one box, any change of CRS is affine to far less than a pixel."""
        scene = self.scenes[name]
        if name == self.first:
            return scene.read(self.grid, box, progress)
        (rows, columns), grid = box.shape, self._grids[name]
        corners = np.array([(0, 0), (columns, 0), (0, rows), (columns, rows)], float)
        here = apply_affine(shapely.points(corners + shift + box[:2]), self.grid.transform)
        there = shapely.get_coordinates(apply_affine(reproject(here, self.grid_crs, scene.crs), ~grid.transform))
        offsets = there - corners
        if np.ptp(offsets, axis=0).max() < 0.5:
            left, top = offsets.mean(axis=0).round().astype(int).tolist()
            return scene.read(grid, Box(left, top, left + columns, top + rows), progress)
        source = Box(*np.r_[np.floor(there.min(axis=0) - 2), np.ceil(there.max(axis=0) + 2)].astype(int).tolist())
        rgb, valid = scene.read(grid, source, progress)
        # OpenCV counts from pixel centres.
        matrix = np.linalg.lstsq(np.column_stack([corners - 0.5, np.ones(4)]), there - source[:2] - 0.5)[0].T
        rgb, coverage = (
            cv2.warpAffine(each, matrix, (columns, rows), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
            for each in (rgb, valid.view(np.uint8) * 255)
        )
        return Pixels(rgb, coverage == 255)
