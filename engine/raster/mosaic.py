"""Many files as one image. They may differ in CRS, resolution, depth and band order, and may overlap."""

from __future__ import annotations

import copy
import functools
import math
import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from datetime import date
from typing import NamedTuple

import cv2
import numpy as np
import pyproj
import shapely
from affine import Affine
from rasterio.enums import Resampling
from rasterio.io import MemoryFile
from rasterio.windows import Window

from ...core.errors import InputError
from ...core.inputs.deliveries import MOST_COARSER, WIDEST_METRES
from .colour.stretch import Stretch
from .grid import Box
from .ground import Ground, apply_affine, crs_for_span, reproject
from .masks.collars import WHITE, find_collar, has_white_corner
from .reader import FileReader, Reader, Values

# macOS lets a process have 256 files open, and a run can have two mosaics.
_MOST_OPEN = 80
# Opening a small tile costs more than reading it, so it is read whole, and the last ones are kept.
_SMALL_PIXELS, _KEPT_BYTES = 600**2, 160 * 2**20


class _Tile(NamedTuple):
    reader: FileReader
    box: Box  # in the mosaic's pixels
    has_collar_to_lose: bool  # another tile may have ground under its black margin


class Mosaic(Reader):
    """The grid is that of the tiles that cover most ground, and the others are warped to it. The newest lies on top."""

    def __init__(self, readers: Sequence[FileReader], name: str) -> None:
        self.name, self._open, self._lock = name, dict[FileReader, None](), threading.Lock()
        self._lay_out(readers)
        readers = [tile.reader for tile in self._tiles]
        self.check_size()
        self.bands = max((reader.bands for reader in readers), key=lambda bands: len(set(bands)))
        self.dates = set().union(*(reader.dates for reader in readers))
        self.order_is_assumed = any(reader.order_is_assumed for reader in readers)
        self.is_by_rpcs = any(reader.is_by_rpcs for reader in readers)
        self.has_overviews = all(reader.has_overviews for reader in readers)
        self._has_white_corner = functools.cache(has_white_corner)
        self._stretches: dict[str, Stretch] = {}
        sizes = [tile.box.area * (4 if tile.reader.has_bytes else 13) for tile in self._tiles if _is_small(tile)]
        self._whole = functools.lru_cache(_KEPT_BYTES // max(sizes, default=_KEPT_BYTES))(self._read_whole)
        depths = {reader.dtype for reader in readers}
        if len(depths) > 1:  # Their values cannot be compared, so each depth becomes bytes by itself.
            self._stretches = {depth: Stretch.fit(self._of_depth(depth).sample()) for depth in depths - {"uint8"}}
        self.has_bytes = len(depths) > 1 or depths == {"uint8"}

    def _lay_out(self, readers: Sequence[FileReader]) -> None:
        outlines = _outlines(readers, readers[0].crs, self.name)
        sizes = shapely.area(outlines) / [reader.box.area for reader in readers]
        readers, sizes = _without_coarse_copies(np.array(readers), outlines, np.sqrt(sizes), self.name)
        self.crs, lattice = _common_grid(readers, sizes)
        outlines = apply_affine(_outlines(readers, self.crs, self.name), ~lattice)
        bounds = shapely.bounds(outlines)
        bounds -= np.tile(origin := np.floor(bounds[:, :2].min(axis=0) + 0.5), 2)
        self.transform = lattice @ Affine.translation(*origin)
        boxes = [self._put_on_grid(reader, each) for reader, each in zip(readers, bounds)]
        self.box = Box(0, 0, max(box.right for box in boxes), max(box.bottom for box in boxes))
        order = sorted(
            range(len(boxes)), key=lambda n: (-max(readers[n].dates, default=date.min).toordinal(), sizes[n])
        )
        self._tree = shapely.STRtree([boxes[n].polygon for n in order])
        neighbours = np.bincount(self._tree.query(shapely.buffer(self._tree.geometries, -1), "intersects")[0])
        self._tiles = [_Tile(readers[n], boxes[n], count > 1) for n, count in zip(order, neighbours)]
        covered = shapely.union_all(self._tree.geometries)
        self.covered = None if covered.area == self.box.area else covered

    def _put_on_grid(self, reader: FileReader, bounds: np.ndarray) -> Box:
        """Return a tile's box. One that fits the grid to half a pixel is read as it is, since warping blurs."""
        assert self.crs and self.transform and reader.transform  # nosec B101
        rows, columns = reader.box.shape
        steps = np.subtract((~self.transform @ reader.transform)[:6], (1, 0, 0, 0, 1, 0))[[0, 1, 3, 4]]
        if reader.crs == self.crs and np.abs(steps).max() * max(rows, columns) < 0.5:
            left, top = (math.floor(each + 0.5) for each in bounds[:2])
            return Box(left, top, left + columns, top + rows)
        box = Box(*(max(0, math.floor(each)) for each in bounds[:2]), *map(math.ceil, bounds[2:]))
        reader.warp_onto(self.crs, self.transform @ Affine.translation(*box[:2]), box.shape)
        reader.close()
        return box

    def _of_depth(self, depth: str) -> Mosaic:
        part = copy.copy(self)
        part._tiles, part.has_bytes = [tile for tile in self._tiles if tile.reader.dtype == depth], False
        part._tree = shapely.STRtree([tile.box.polygon for tile in part._tiles])
        return part

    def filled_boxes(self) -> list[Box]:
        return [tile.box for tile in self._tiles]

    def files(self) -> list[str]:
        return sorted(file for tile in self._tiles for file in tile.reader.files())

    def close(self) -> None:
        self._whole.cache_clear()
        for tile in self._tiles:
            tile.reader.close()

    def read(self, window: Window, shape: tuple[int, int], resampling: Resampling) -> Values:
        """Join the tiles before resampling them, so that no seam shows. Far out, they are joined at a coarser step."""
        scale = min(window.width / shape[1], window.height / shape[0])
        step = max(1, int(scale if resampling == Resampling.nearest else scale / 4))
        (top, bottom), (left, right) = window.toranges()
        box = Box(math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom))
        if box.shape == shape and box.window == window:
            return self._joined(box, 1, resampling)
        box = box.grown(2).clipped(self.box)
        colours, valid = self._joined(box, step, resampling)
        down, across = np.divide(valid.shape, box.shape)
        part = Window((left - box.left) * across, (top - box.top) * down, window.width * across, window.height * down)
        return _resampled(Values(colours, valid), part, shape, resampling)

    def _joined(self, box: Box, step: int, resampling: Resampling) -> Values:
        shape = (math.ceil(box.shape[0] / step), math.ceil(box.shape[1] / step))
        joined = Values(np.zeros((*shape, 3), np.uint8 if self.has_bytes else np.float32), np.zeros(shape, bool))
        scale = np.tile(np.divide(shape, box.shape)[::-1], 2)
        for number in np.sort(self._tree.query(box.polygon)):
            tile = self._tiles[number]
            common = tile.box.clipped(box)
            target = Box(*np.round(np.subtract(common, box[:2] * 2) * scale).astype(int).tolist())
            colours, valid = (each[target.within(Box(0, 0, *shape[::-1]))] for each in joined)
            if target.area and not valid.all():
                new = self._read_tile(tile, common, target.shape, resampling)
                wanted = new.valid & ~valid
                np.copyto(colours, new.colours, where=True if wanted.all() else wanted[..., None])
                valid |= wanted
        return joined

    def _read_tile(self, tile: _Tile, box: Box, shape: tuple[int, int], resampling: Resampling) -> Values:
        if _is_small(tile):
            colours, valid = (each[box.within(tile.box)] for each in self._whole(tile))
            if shape != box.shape:
                method = cv2.INTER_NEAREST_EXACT if resampling == Resampling.nearest else cv2.INTER_AREA
                colours = cv2.resize(colours, shape[::-1], interpolation=method)
                valid = cv2.resize(valid * np.uint8(255), shape[::-1], interpolation=method) == 255
        else:
            colours, valid = self._read_file(tile, box, shape, resampling)
            self._note_open(tile.reader)
        stretch = self._stretches.get(tile.reader.dtype)
        return Values(stretch(colours) if stretch else colours, valid)

    def _read_whole(self, tile: _Tile) -> Values:
        with closing(tile.reader):
            return self._read_file(tile, tile.box, tile.box.shape, Resampling.nearest)

    def _read_file(self, tile: _Tile, box: Box, shape: tuple[int, int], resampling: Resampling) -> Values:
        """Read part of a tile, less any blank margin."""
        colours, valid = tile.reader.read(Window.from_slices(*box.within(tile.box)), shape, resampling)
        if tile.reader.has_bytes:
            corners = colours[:: max(1, shape[0] - 1), :: max(1, shape[1] - 1)]
            is_white = corners.min(axis=2).max() >= WHITE and self._has_white_corner(tile.reader)
            if (is_white or tile.has_collar_to_lose) and (collar := find_collar(colours, valid, is_white)) is not None:
                valid &= ~collar
        return Values(colours, valid)

    def _note_open(self, reader: FileReader) -> None:
        with self._lock:
            self._open[reader] = self._open.pop(reader, None)
            if len(self._open) > _MOST_OPEN:
                (oldest := next(iter(self._open))).close()
                del self._open[oldest]


def _is_small(tile: _Tile) -> bool:
    return tile.box.area <= _SMALL_PIXELS


def _outlines(readers: Sequence[FileReader], crs: pyproj.CRS | None, name: str) -> np.ndarray:
    """Return the tiles' outlines in a CRS, all on the first one's side of the antimeridian."""
    outlines = np.empty(len(readers), object)
    for number, reader in enumerate(readers):
        if reader.crs is None or reader.transform is None:
            lacks = "has no CRS" if reader.transform else "is not georeferenced"
            raise InputError(f"{reader.name} {lacks}, so it has no place among the tiles of {name}; map it apart.")
        outline = apply_affine(np.array([reader.box.polygon]), reader.transform)
        if reader.crs != crs:
            outline = shapely.segmentize(outline, outline[0].length / 16)
            outline = reproject(outline, reader.crs, crs, (reader.name, "the other tiles"))
        outlines[number] = outline[0]
    assert crs  # nosec B101
    x, y = shapely.get_coordinates(outlines[0])[0]
    if crs.is_geographic:
        outlines = reproject(outlines, crs, crs_for_span(crs, x - 360, x + 360))
    bounds = shapely.total_bounds(Ground(crs, x, y).in_metres(outlines))
    if not max(bounds[2:] - bounds[:2]) < WIDEST_METRES:
        raise InputError(f"The tiles of {name} lie over {WIDEST_METRES // 1000:,} km apart; map each place by itself.")
    return outlines


def _without_coarse_copies(
    readers: np.ndarray, outlines: np.ndarray, sizes: np.ndarray, name: str
) -> tuple[list[FileReader], list[float]]:
    """Return the tiles and their pixel sizes, less any that show the ground of much finer ones."""
    kept, coarse = np.ones(len(readers), bool), sizes > 1.9 * sizes.min()
    if coarse.any():
        shared = shapely.area(shapely.intersection(outlines[coarse], shapely.union_all(outlines[~coarse])))
        kept[coarse] = shared < 0.95 * shapely.area(outlines[coarse])
    if sizes[kept].max() > MOST_COARSER * 1.01 * sizes.min():
        coarsest, finest = readers[kept][sizes[kept].argmax()].name, readers[sizes.argmin()].name
        raise InputError(f"In {name}, {coarsest} has far coarser pixels than {finest}; map them apart.")
    return list(readers[kept]), [float(f"{size:.2g}") for size in sizes[kept]]


def _common_grid(readers: Sequence[FileReader], sizes: Sequence[float]) -> tuple[pyproj.CRS | None, Affine]:
    """Return the CRS and the upright lattice of the tiles that cover most ground."""
    ground: Counter[tuple[str, float]] = Counter()
    kinds = [(reader.crs.srs if reader.crs else "", size) for reader, size in zip(readers, sizes)]
    for kind, reader in zip(kinds, readers):
        ground[kind] += round(reader.box.area * (kind[1] / min(sizes)) ** 2)
    chosen = readers[kinds.index(ground.most_common(1)[0][0])]
    a, b, x, d, e, y = (chosen.transform or Affine.identity())[:6]
    return chosen.crs, Affine(math.hypot(a, d), 0, x, 0, -math.hypot(b, e), y)


def _resampled(values: Values, window: Window, shape: tuple[int, int], resampling: Resampling) -> Values:
    """Resample with GDAL, which then gives what it would for the same pixels in one file."""
    colours, valid = values
    resampled = Values(np.zeros((*shape, 3), colours.dtype), np.full(shape, valid.all()))
    if valid.any():
        profile = {"height": valid.shape[0], "width": valid.shape[1], "count": 3, "dtype": colours.dtype}
        with MemoryFile() as file, file.open("MEM", **profile) as raster:
            raster.write(np.stack(cv2.split(colours)))
            if not valid.all():
                raster.write_mask(valid)
                resampled.valid[:] = raster.read_masks(1, window=window, out_shape=shape) > 0
            raster.read(window=window, out=np.moveaxis(resampled.colours, -1, 0), resampling=resampling)
    return resampled
