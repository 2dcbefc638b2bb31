"""Where a pipeline's buildings come from: footprints, or a model's finds. Geometries are in the grid's pixels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from ...models.damage.stages import Finder, Instance, Outliner, View, disc, painted
from ..raster.grid import Block, Box
from ..vector.layers import Layer, rasterize_box
from .instances import as_instances, as_polygons

# Where a building's outline came from, as the result says it.
FOOTPRINT, FOUND, RUBBLE = "footprint", "found", "rubble"
# In metres. Footprints are seldom drawn on the image at hand, so they lie a little off, and some lie far off.
_USUAL_OFFSET, _LARGEST_OFFSET = 3.0, 15.0
# A smaller or narrower find is a shed, a vehicle or a sliver, which mappers leave out on purpose.
_SMALLEST_ADDED_M2, _NARROWEST_ADDED = 35.0, 4.0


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
        """Join all blocks' pieces. Return each piece's building, and each building's polygon and whole area."""
        return keys, self.tree.geometries, shapely.area(self.tree.geometries)


@dataclass(frozen=True)
class Gaps:
    """Tells which of a model's finds the footprints clearly lack."""

    footprints: Footprints
    gsd: float
    least_confidence: float = 0.0

    def among(self, found: list[Instance], window: Box) -> list[Instance]:
        """Return the finds that no footprint accounts for, less any ground that one covers."""
        covered = rasterize_box(self.footprints.tree, window)
        near = cv2.dilate(covered.view(np.uint8), disc(2 * round(_USUAL_OFFSET / self.gsd) + 1))
        apart = [each for each in found if each.confidence >= self.least_confidence and each.share_in(near) < 0.25]
        built_on = painted(found, window.shape)
        trimmed = (each._replace(mask=each.mask & ~covered[each.place]) for each in apart)
        return [each for each in trimmed if self._is_house_sized(each) and not self._is_offset(each, built_on, window)]

    def _is_house_sized(self, find: Instance) -> bool:
        width = 2 * cv2.distanceTransform(np.pad(find.mask, 1).view(np.uint8), cv2.DIST_L2, 3).max()
        return bool(find.mask.sum() * self.gsd**2 >= _SMALLEST_ADDED_M2 and width * self.gsd >= _NARROWEST_ADDED)

    def _is_offset(self, find: Instance, built_on: np.ndarray, window: Box) -> bool:
        """Tell whether a footprint of about the find's size lies nearby, with no building of its own under it."""
        tree, box = self.footprints.tree, shapely.box(*np.add(find.box, window[:2] * 2))
        nearby = tree.geometries[tree.query(box, "dwithin", _LARGEST_OFFSET / self.gsd)]
        sizes = shapely.area(nearby) / np.count_nonzero(find.mask)
        alike = as_instances(nearby[(sizes > 1 / 3) & (sizes < 3)], window)
        return any(each.share_in(built_on) < 0.5 for each in alike)


@dataclass(frozen=True)
class Detections:
    finder: Finder
    outliner: Outliner
    area: shapely.Geometry
    gaps: Gaps | None = None

    def find(self, view: View, block: Block, in_core: np.ndarray) -> Found:
        found = self.gaps.among(self.finder(view), block.window) if self.gaps else self.finder(view)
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


BuildingFinder = Footprints | Detections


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
