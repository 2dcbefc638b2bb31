"""Imagery as a small pyramid of Web Mercator tiles, to carry inside a web map or a KMZ."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from ...core.errors import InputError
from ...core.options import Raster
from ...core.progress import Progress
from ..raster.grid import Box, Grid
from ..raster.ground import DEGREES, apply_affine, reproject
from ..raster.scene import Scene, open_scene
from ..summary.survey import Survey

TILE = 512
_MOST_TILES = 160  # of one date, at full detail: about 10 MB
_EQUATOR_M = 40_075_017

Tiles = dict[tuple[int, int], np.ndarray]  # RGBA, by column and row


class Pyramid(NamedTuple):
    levels: dict[int, Tiles]  # by zoom. At zoom 0 the world is 256 pixels wide

    @property
    def zoom(self) -> int:
        return max(self.levels)


def to_world(shapes: np.ndarray, survey: Survey) -> np.ndarray:
    """Return shapes of the survey's plane on Web Mercator's unit square. Across 180°, they stay side by side."""
    middle = survey.plane.degrees(np.array([survey.analysed.representative_point()]))[0, 0]

    def project(points: np.ndarray) -> np.ndarray:
        longitudes = (points[:, 0] - middle + 180) % 360 + middle - 180
        northings = np.arcsinh(np.tan(np.radians(points[:, 1])))
        return np.column_stack([longitudes / 360 + 0.5, 0.5 - northings / math.tau])

    return shapely.transform(survey.plane.send(shapes, DEGREES), project)


def tile_bounds(zoom: int, column: int, row: int) -> tuple[float, float, float, float]:
    """Return west, south, east and north, in degrees."""
    side = TILE / 256 / 2**zoom
    north, south = (math.degrees(math.atan(math.sinh(math.tau * (0.5 - each * side)))) for each in (row, row + 1))
    west = column * side % 1 * 360 - 180
    return west, south, west + side * 360, north


def read_pyramid(raster: Raster, bands: Sequence[int] | None, survey: Survey, progress: Progress) -> Pyramid:
    """Read the imagery over the analysed area, at its own resolution or else at the finest that is small enough."""
    with open_scene(raster, bands, mask_cloud=False, needs_colour=False) as scene:
        latitude = survey.plane.degrees(np.array([survey.analysed.representative_point()]))[0, 1]
        metres_at_zoom_0 = _EQUATOR_M * math.cos(math.radians(latitude)) / 256
        outline = to_world(np.array([survey.outline]), survey)[0]
        zoom = min(22, math.ceil(math.log2(metres_at_zoom_0 / scene.gsd) - 0.25))
        while (places := _tiles_over(outline, zoom)) is None:
            zoom -= 1
        grid, tiles = scene.grid(min(1, scene.gsd * 2**zoom / metres_at_zoom_0)), {}
        for done, place in enumerate(places):
            progress.advance(done / len(places))
            if (tile := _read_tile(scene, grid, tile_bounds(zoom, *place), progress))[..., 3].any():
                tiles[place] = tile
        if not tiles:
            raise InputError(f"{scene.name} does not overlap the result; choose the imagery that was mapped.")
    levels, width = {zoom: tiles}, np.ptp(np.reshape(outline.bounds, (2, 2)), axis=0).max()
    while zoom > 1 and width * 2**zoom > 0.25:
        zoom, tiles = zoom - 1, _halved(tiles)
        levels[zoom] = tiles
    return Pyramid(levels)


def _tiles_over(outline: shapely.Geometry, zoom: int) -> list[tuple[int, int]] | None:
    """List the tiles that an outline touches, or return None if they are too many."""
    parts = shapely.get_parts(shapely.transform(outline, lambda points: points * 2**zoom * 256 / TILE))
    if shapely.area(parts).sum() > _MOST_TILES:
        return None
    places = {
        place
        for part, (left, top, right, bottom) in zip(parts, shapely.bounds(parts).astype(int).tolist())
        for place in itertools.product(range(left, right + 1), range(top, bottom + 1))
        if part.intersects(shapely.box(*place, place[0] + 1, place[1] + 1))
    }
    return sorted(places) if len(places) <= _MOST_TILES else None


def _read_tile(scene: Scene, grid: Grid, bounds: tuple[float, ...], progress: Progress) -> np.ndarray:
    west, south, east, north = bounds
    corners = shapely.points([(west, north), (east, north), (east, south), (west, south)])
    there = shapely.get_coordinates(apply_affine(reproject(corners, DEGREES, scene.crs), ~grid.transform))
    box = Box(*np.floor([*there.min(axis=0), *there.max(axis=0)]).astype(int).tolist()).grown(2).clipped(grid.box)
    if not box.area:
        return np.zeros((TILE, TILE, 4), np.uint8)
    rgb, valid = scene.read(grid, box, progress)
    here = np.array([(0, 0), (TILE, 0), (TILE, TILE), (0, TILE)])
    # OpenCV counts from pixel centres.
    matrix = cv2.getPerspectiveTransform((there - box[:2] - 0.5).astype("f4"), (here - 0.5).astype("f4"))
    return cv2.warpPerspective(np.dstack([rgb, valid.view(np.uint8) * 255]), matrix, (TILE, TILE))


def _halved(tiles: Tiles) -> Tiles:
    parents: Tiles = {}
    half = TILE // 2
    for (column, row), tile in tiles.items():
        parent = parents.setdefault((column // 2, row // 2), np.zeros_like(tile))
        top, left = row % 2 * half, column % 2 * half
        parent[top : top + half, left : left + half] = cv2.resize(tile, (half, half), interpolation=cv2.INTER_AREA)
    return parents


def encoded(tile: np.ndarray, with_gaps: str) -> tuple[str, bytes]:
    """Return a tile's format and bytes: JPEG, or `with_gaps` (png or webp) if a part of it is transparent."""
    if tile[..., 3].min() == 255:
        return "jpeg", cv2.imencode(".jpg", cv2.cvtColor(tile, cv2.COLOR_RGBA2BGR), [cv2.IMWRITE_JPEG_QUALITY, 80])[
            1
        ].tobytes()
    quality = [cv2.IMWRITE_WEBP_QUALITY, 80] if with_gaps == "webp" else []
    return with_gaps, cv2.imencode(f".{with_gaps}", cv2.cvtColor(tile, cv2.COLOR_RGBA2BGRA), quality)[1].tobytes()
