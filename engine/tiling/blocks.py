"""Which blocks a job needs, and running a function over them."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import pyproj
import shapely

from ...core.errors import InputError
from ...core.model_card import Tiling
from ...core.options import Extent
from ...core.progress import Progress
from ..raster.grid import Block, Grid
from ..raster.ground import apply_affine
from ..raster.scene import Scene
from ..vector.layers import mended_polygons, read_polygons

# On a processor, the network has every core, and more blocks in hand would only take memory.
_MOST_THREADS = {"cpu": 3, "mps": 4, "cuda": 16}

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def area_of_interest(scene: Scene, grid: Grid, extent: Extent | None, polygons: str | None) -> shapely.Geometry | None:
    """Return the area that the extent and the polygons share, in the grid's pixels. None for the whole scene."""
    limits = []
    if extent:
        limits.append(
            mended_polygons(
                np.array([shapely.box(*extent[:4])]), pyproj.CRS(extent.crs) if extent.crs else None, scene.crs
            )
        )
    if polygons:
        limits.append(read_polygons(polygons, scene.crs))
    if not limits:
        return None
    area = shapely.intersection_all(
        [grid.box.polygon, *(shapely.union_all(apply_affine(limit, ~grid.transform)) for limit in limits)]
    )
    if area.area == 0:
        raise InputError(
            f"The area to map does not overlap {scene.name}; check its place and its CRS, or leave it out."
        )
    return area


def blocks_in(grid: Grid, tiling: Tiling, area: shapely.Geometry | None) -> list[Block]:
    shapely.prepare(area)
    return [block for block in grid.blocks(tiling) if area is None or area.intersects(block.core.polygon)]


def run_blocks(
    function: Callable[[Item], Answer], items: Sequence[Item], device: str, progress: Progress
) -> Iterator[Answer]:
    """Yield `function` of each item, in order. Threads let reading and outlining overlap with the network."""
    threads = min(_MOST_THREADS[device], (os.cpu_count() or 1) + 1)
    with ThreadPoolExecutor(threads) as pool:
        try:
            yield from in_order(lambda item: pool.submit(function, item), Future.result, items, 2 * threads, progress)
        finally:
            pool.shutdown(cancel_futures=True)


def in_order(
    start: Callable[[Item], Any], wait: Callable[[Any], Answer], items: Sequence[Item], ahead: int, progress: Progress
) -> Iterator[Answer]:
    """Yield the items' answers in order, with only `ahead` items in memory at once."""
    running = deque(map(start, items[:ahead]))
    for index in range(len(items)):
        answer = wait(running.popleft())
        progress.advance((index + 1) / len(items))
        running.extend(map(start, items[index + ahead : index + ahead + 1]))
        yield answer
