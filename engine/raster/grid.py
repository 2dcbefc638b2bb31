"""The anchored pixel grid, and its division into blocks."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import shapely
from affine import Affine
from rasterio.windows import Window

from ...core.model_card import STRIDE, Tiling
from .ground import apply_affine


class Box(NamedTuple):
    """Pixels of a grid, right and bottom excluded. It may reach past the grid's edges."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def shape(self) -> tuple[int, int]:
        return max(0, self.bottom - self.top), max(0, self.right - self.left)

    @property
    def polygon(self) -> shapely.Polygon:
        return shapely.box(*self)

    @property
    def window(self) -> Window:
        return Window(self.left, self.top, *self.shape[::-1])

    @property
    def area(self) -> int:
        return math.prod(self.shape)

    def aligned(self, x: int, y: int) -> Box:
        """Return the smallest box around this one whose sides are whole strides from the point `x`, `y`."""
        left, top = self.left - (self.left - x) % STRIDE, self.top - (self.top - y) % STRIDE
        return Box(left, top, self.right + (x - self.right) % STRIDE, self.bottom + (y - self.bottom) % STRIDE)

    def grown(self, margin: int) -> Box:
        return Box(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def clipped(self, other: Box) -> Box:
        return Box(
            max(self.left, other.left),
            max(self.top, other.top),
            min(self.right, other.right),
            min(self.bottom, other.bottom),
        )

    def within(self, outer: Box) -> tuple[slice, slice]:
        """Return this box's slices of an array that holds `outer`."""
        return slice(self.top - outer.top, self.bottom - outer.top), slice(
            self.left - outer.left, self.right - outer.left
        )


class Block(NamedTuple):
    core: Box  # what the block answers for
    window: Box  # what the network sees


@dataclass(frozen=True)
class Grid:
    width: int
    height: int
    transform: Affine  # to the scene's CRS
    gsd: float
    # A strided network answers slightly differently when its input moves by part of a stride. Windows
    # start on a lattice tied to the CRS's origin, so that a clip of a scene gets the scene's own map.
    phase: tuple[int, int] = (0, 0)
    covered: shapely.Geometry | None = field(default=None, repr=False)  # the pixels that have a file, unless all do

    @property
    def box(self) -> Box:
        return Box(0, 0, self.width, self.height)

    @property
    def outline(self) -> shapely.Geometry:
        return self.box.polygon if self.covered is None else self.covered

    @property
    def footprint(self) -> shapely.Geometry:
        """Return the grid's outline in the scene's CRS."""
        return apply_affine(np.array([self.outline]), self.transform)[0]

    def blocks(self, tiling: Tiling) -> Iterator[Block]:
        lattice = self.box.aligned(-self.phase[0], -self.phase[1])
        # Windows reach past the scene's edge, since in training an edge is followed by nodata.
        bounds = lattice.grown(STRIDE // 2)
        columns = np.array(_spans(lattice.left, lattice.right, tiling))
        shapely.prepare(outline := self.outline)
        for upper, lower in _spans(lattice.top, lattice.bottom, tiling):
            row = shapely.box(columns[:, 0], upper, columns[:, 1], lower)
            for start, end in columns[shapely.intersects(outline, row)].tolist():
                core = Box(start, upper, end, lower)
                window = core.grown(tiling.halo)
                yield Block(core.clipped(self.box), window if tiling.fixed else window.clipped(bounds))


def _spans(start: int, end: int, tiling: Tiling) -> list[tuple[int, int]]:
    if tiling.fixed:
        end += (start - end) % tiling.block
    edges = [*range(start, end, tiling.block * tiling.grouped), end]
    if not tiling.fixed and len(edges) > 2 and end - edges[-2] <= tiling.halo:
        del edges[-2]  # The block before sees this sliver anyway.
    return list(zip(edges, edges[1:]))
