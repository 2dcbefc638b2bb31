"""A raster stack: named rasters, read onto one metric grid with one mask."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
import pyproj
import shapely
from affine import Affine

from ...core.errors import InputError
from ...core.model_card import AFTER, BEFORE, ELEVATION
from ...core.progress import Progress
from ..vector.layers import mended_polygons
from .grid import Box, Grid
from .ground import apply_affine, reproject
from .scene import Scene
from .terrain import Terrain
from .two_dates import check_placed_alike

CLOUD = "has thick cloud or smoke"


class StackPixels(NamedTuple):
    rasters: dict[str, np.ndarray]  # by name: rows x columns x bands, each in its own type
    valid: np.ndarray  # where every raster has data
    shift: np.ndarray | None = None  # columns and rows between the dates, if they were matched
    unseen: Mapping[str, np.ndarray] = {}  # ground with imagery that is still not valid, by a sentence that says why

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


class Reading(NamedTuple):
    """One scene's part of a stack's box."""

    rgb: np.ndarray
    valid: np.ndarray
    cloud: np.ndarray | None


class RasterStack:
    """`grid` is one of the first scene's. Results are in the after image's CRS. Safe to read from several threads."""

    def __init__(self, scenes: dict[str, Scene], grid: Grid, elevation: Terrain | None = None) -> None:
        self.scenes, self.grid, self._elevation = scenes, grid, elevation
        self.first, *others = scenes
        self.grid_crs, self.crs = scenes[self.first].crs, scenes[AFTER].crs
        self.name = " and ".join(scene.name for scene in scenes.values())
        self._grids = {name: scenes[name].grid(scenes[name].gsd / grid.gsd) for name in others}
        for name in others:
            check_placed_alike(scenes[self.first], scenes[name])
        self.overlap = self._shared_ground()
        if others and self.overlap.area * grid.gsd**2 < 100:
            raise InputError(f"{self.name} do not overlap; choose two images of the same place, and check their CRSs.")
        if others:
            self._stretch_alike(scenes[self.first], scenes[others[0]])

    def _shared_ground(self, across: float = 0, down: float = 0) -> shapely.Geometry:
        """Return the grid's pixels that every scene covers, if the later ones show things so many pixels off."""
        shared, to_pixels = self.grid.outline, ~(self.grid.transform @ Affine.translation(across, down))
        for name, own in self._grids.items():
            covered = mended_polygons(np.array([own.footprint]), self.scenes[name].crs, self.grid_crs)
            shared = shapely.union_all(apply_affine(covered, to_pixels)).intersection(shared)
        return shared

    def _stretch_alike(self, *dates: Scene) -> None:
        """Fit each date's stretch to the ground that they share, and give them one if their values are alike."""
        shared = apply_affine(np.array([self.overlap.envelope]), self.grid.transform)
        stretches = [scene.stretch_within(reproject(shared, self.grid_crs, scene.crs)[0]) for scene in dates]
        for scene, own, other in zip(dates, stretches, stretches[::-1]):
            if own:
                scene.use_stretch(own.shared_with(other) if other else own)

    @property
    def description(self) -> str:
        scenes = " and ".join(f"{scene.name} (GSD {scene.gsd:.3g} m)" for scene in self.scenes.values())
        return f"{scenes}, mapped at {self.grid.gsd:.3g} m."

    @property
    def identity(self) -> tuple[object, ...]:
        """Return a key that differs whenever the pixels may. It holds None where that cannot be told, as with a DEM."""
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

    def _stacked(self, read: dict[str, Reading], box: Box) -> StackPixels:
        rasters, masks = {name: each.rgb for name, each in read.items()}, [each.valid for each in read.values()]
        if self._elevation:
            heights = self._elevation.heights_on(self.grid, box)
            rasters[ELEVATION] = heights[..., None]
            masks.append(np.isfinite(heights))
        clouds = {self.scenes[name].name: each.cloud for name, each in read.items() if each.cloud is not None}
        unseen = {f"{name} {CLOUD}": cloud for name, cloud in clouds.items()}
        return StackPixels(rasters, np.logical_and.reduce(masks), None, unseen)

    def _read_scene(self, name: str, box: Box, progress: Progress, shift: np.ndarray | int = 0) -> Reading:
        """Read one scene onto a box of the grid. Over one box, any change of CRS is affine to far less than a pixel."""
        scene = self.scenes[name]
        if name == self.first:
            return _read(scene, self.grid, box, progress)
        (rows, columns), grid = box.shape, self._grids[name]
        corners = np.array([(0, 0), (columns, 0), (0, rows), (columns, rows)], float)
        here = apply_affine(shapely.points(corners + shift + box[:2]), self.grid.transform)
        there = shapely.get_coordinates(apply_affine(reproject(here, self.grid_crs, scene.crs), ~grid.transform))
        offsets = there - corners
        if np.ptp(offsets, axis=0).max() < 0.5:
            left, top = offsets.mean(axis=0).round().astype(int).tolist()
            return _read(scene, grid, Box(left, top, left + columns, top + rows), progress)
        source = Box(*np.r_[np.floor(there.min(axis=0) - 2), np.ceil(there.max(axis=0) + 2)].astype(int).tolist())
        rgb, valid, cloud = _read(scene, grid, source, progress)
        # OpenCV counts from pixel centres.
        matrix = np.linalg.lstsq(np.column_stack([corners - 0.5, np.ones(4)]), there - source[:2] - 0.5)[0].T
        warp = partial(cv2.warpAffine, M=matrix, dsize=(columns, rows), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        covered = warp(valid.view(np.uint8) * 255) == 255
        return Reading(warp(rgb), covered, None if cloud is None else warp(cloud.view(np.uint8)) > 0)


def _read(scene: Scene, grid: Grid, box: Box, progress: Progress) -> Reading:
    pixels, cloud = scene.read_with_cloud(grid, box, progress)
    return Reading(*pixels, cloud)
