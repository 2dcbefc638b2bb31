"""The filter that keeps only what is new since a pre-event image."""

from __future__ import annotations

import numpy as np
import shapely

from ...core.errors import InputError
from ...core.model_card import AFTER
from ...core.progress import Progress
from ..raster.ground import apply_affine
from ..raster.stack import RasterStack
from ..raster.two_dates import check_order, check_placed_alike
from ..tiling.block_runs import BlockRuns
from ..tiling.segmentation import Segmentation
from ..vector.layers import mended_polygons
from ..vector.polygons import Shapes
from .sliding_windows import SlidingWindows

# In anchored pixels: how far two dates' outlines of one scar may differ.
SLACK = 3
LEAST_NEW_SHARE = 0.2


def check_overlap(earlier: RasterStack, stack: RasterStack) -> None:
    check_placed_alike(earlier.scenes[AFTER], stack.scenes[AFTER])
    check_order(earlier.scenes[AFTER], stack.scenes[AFTER])
    stack.scenes[AFTER].warnings += earlier.scenes[AFTER].warnings
    there = mended_polygons(np.array([stack.grid.footprint]), stack.crs, earlier.crs)
    if not shapely.intersects(there, earlier.grid.footprint).any():
        raise InputError(f"{earlier.name} does not overlap {stack.name}; choose a pre-event image of the same place.")


def keep_new(
    shapes: Shapes,
    stack: RasterStack,
    earlier: RasterStack,
    model: Segmentation | SlidingWindows,
    runs: BlockRuns,
    progress: Progress,
) -> Shapes:
    """Cut out what the model finds in the earlier image too. Where that has no data, everything stays."""
    if not len(shapes.polygons):
        return shapes
    around = shapely.buffer(
        shapely.envelope(earlier.to_grid(shapes.polygons, stack.crs)), 4 * SLACK, join_style="mitre"
    )
    found, coverage = model.run(earlier, shapely.union_all(around), runs, progress)
    old, seen = (
        apply_affine(mended_polygons(part, earlier.crs, stack.crs), ~stack.grid.transform)
        for part in (found.polygons, earlier.to_map(coverage.analysed))
    )
    scars = shapely.STRtree(shapely.buffer(old, SLACK * max(1, earlier.grid.gsd / stack.grid.gsd), quad_segs=2))
    polygons = stack.to_grid(shapes.polygons, stack.crs)
    checked = set(shapely.STRtree(seen).query(shapely.point_on_surface(polygons), "intersects")[0])
    if unchecked := len(polygons) - len(checked):
        progress.warn(
            f"{unchecked:,} polygon(s) lie outside {earlier.name}, and were kept without knowing whether they are new."
        )
    new = np.array([_new_part(polygon, scars) for polygon in polygons])
    dropped = np.count_nonzero(shapely.is_empty(new))
    progress.log(f"{dropped:,} of {len(new):,} polygon(s) were already in {earlier.name}, and were dropped.")
    parts, source = shapely.get_parts(new, return_index=True)
    return Shapes(stack.to_map(parts), shapes.values[source]).take(shapely.area(parts) > 0)


def _new_part(polygon: shapely.Polygon, scars: shapely.STRtree) -> shapely.Geometry:
    touched = scars.geometries[scars.query(polygon, "intersects")]
    rest = polygon.difference(shapely.union_all(touched)) if len(touched) else polygon
    return rest if rest.area >= LEAST_NEW_SHARE * polygon.area else shapely.Polygon()
