"""Where a pipeline's buildings come from: footprints, or a model's finds. Geometries are in the grid's pixels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from ...models.damage.stages import Finder, Instance, Outliner, View
from ..raster.grid import Block
from ..vector.layers import Layer
from .instances import as_instances, as_polygons


class Found(NamedTuple):
    """The buildings that reach into a block's core."""

    keys: np.ndarray  # what their finder needs to match them across blocks
    polygons: np.ndarray
    instances: list[Instance]


@dataclass(frozen=True)
class Footprints:
    tree: shapely.STRtree  # one for each row of the layer: valid, or None where the row has no polygon
    layer: Layer | None = None  # as the user gave it

    def find(self, view: View, block: Block, in_core: np.ndarray) -> Found:
        rows = np.sort(self.tree.query(block.core.polygon, "intersects"))
        return Found(rows, self.tree.geometries[rows], as_instances(self.tree.geometries[rows], block.window))

    def unite(self, keys: np.ndarray, blocks: np.ndarray, areas: np.ndarray) -> tuple[np.ndarray, ...]:
        """From every block's pieces, return each piece's building, and each building's polygon and whole area."""
        return keys, self.tree.geometries, shapely.area(self.tree.geometries)


@dataclass(frozen=True)
class Detections:
    finder: Finder
    outliner: Outliner
    area: shapely.Geometry

    def find(self, view: View, block: Block, in_core: np.ndarray) -> Found:
        found = self.finder(view)
        boxes = shapely.box(*(np.reshape([each.box for each in found], (-1, 4)) + block.window[:2] * 2).T)
        wanted = [found[row] for row in np.sort(shapely.STRtree(boxes).query(self.area, "intersects"))]
        instances = self.outliner(view, [each for each in wanted if (each.mask & in_core[each.place]).any()])
        polygons = as_polygons(instances, block.window)
        return Found(polygons, polygons, instances)

    def unite(self, keys: np.ndarray, blocks: np.ndarray, areas: np.ndarray) -> tuple[np.ndarray, ...]:
        owners = same_buildings(polygons := keys.astype(object), blocks)
        firsts = np.unique(owners, return_index=True)[1]
        buildings = polygons[firsts]
        for row in np.setdiff1d(np.arange(len(owners)), firsts):
            buildings[owners[row]] = buildings[owners[row]].union(polygons[row])
        return owners, buildings, np.bincount(owners, areas, len(buildings))


def same_buildings(polygons: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """Number the polygons by building, from 0 up. Blocks see past their edges, so two finds of one overlap widely."""
    from scipy import sparse  # Slow to import, and a run with footprints does without it.

    first, second = pairs = shapely.STRtree(polygons).query(polygons)
    first, second = pairs = pairs[:, blocks[first] < blocks[second]]
    shared = shapely.area(shapely.intersection(polygons[first], polygons[second]))
    # The two parts of a hall that is longer than the view share just the strip that both blocks see.
    same = (shared > 0.4 * np.minimum(shapely.area(polygons[first]), shapely.area(polygons[second]))) | (shared > 2000)
    links = sparse.coo_array((same[same], pairs[:, same]), shape=(len(polygons),) * 2)
    return sparse.csgraph.connected_components(links, directed=False)[1]
