"""The filter that keeps only what is new since a pre-event image."""

from __future__ import annotations

import numpy as np
import shapely

from ...core.errors import InputError
from ..raster.grid import Grid
from ..raster.ground import apply_affine, reproject
from ..raster.scene import Scene, check_placed_alike
from ..tiling.block_runs import BlockRuns
from ..vector.layers import mended_polygons
from ..vector.polygons import Shapes
from .scene_mapper import SceneMapper

# In anchored pixels: how far two dates' outlines of one scar may differ.
SLACK = 3
LEAST_NEW_SHARE = 0.2


def check_overlap(before: Scene, before_grid: Grid, footprint: shapely.Geometry, scene: Scene) -> None:
    check_placed_alike(before, scene)
    there = apply_affine(mended_polygons(np.array([footprint]), scene.crs, before.crs), ~before_grid.transform)
    if not shapely.intersects(there, before_grid.box.polygon).any():
        raise InputError(f"{before.name} does not overlap {scene.name}; choose a pre-event image of the same place.")


def keep_new(shapes: Shapes, scene: Scene, grid: Grid, before: SceneMapper, runs: BlockRuns) -> Shapes:
    """Cut out what the model finds in the earlier image too. Where that has no data, everything stays."""
    if not len(shapes.polygons):
        return shapes
    there = apply_affine(reproject(shapes.polygons, scene.crs, before.scene.crs), ~before.grid.transform)
    earlier = before.map(
        runs, shapely.union_all(shapely.buffer(shapely.envelope(there), 4 * SLACK, join_style="mitre"))
    )
    old, seen = (
        apply_affine(mended_polygons(part, before.scene.crs, scene.crs), ~grid.transform)
        for part in (earlier.landslides.polygons, earlier.analysed)
    )
    scars = shapely.STRtree(shapely.buffer(old, SLACK * max(1, before.grid.gsd / grid.gsd), quad_segs=2))
    polygons = apply_affine(shapes.polygons, ~grid.transform)
    unchecked = len(polygons) - len(
        set(shapely.STRtree(seen).query(shapely.point_on_surface(polygons), "intersects")[0])
    )
    if unchecked:
        before.progress.warn(
            f"{unchecked:,} polygon(s) lie outside {before.scene.name}, "
            "and were kept without knowing whether they are new."
        )
    new = np.array([_new_part(polygon, scars) for polygon in polygons])
    before.progress.log(
        f"{np.count_nonzero(shapely.is_empty(new)):,} of {len(new):,} polygon(s) were already in {before.scene.name}, "
        "and were dropped."
    )
    parts, source = shapely.get_parts(new, return_index=True)
    return Shapes(apply_affine(parts, grid.transform), shapes.values[source]).take(shapely.area(parts) > 0)


def _new_part(polygon: shapely.Polygon, scars: shapely.STRtree) -> shapely.Geometry:
    touched = scars.geometries[scars.query(polygon, "intersects")]
    rest = polygon.difference(shapely.union_all(touched)) if len(touched) else polygon
    return rest if rest.area >= LEAST_NEW_SHARE * polygon.area else shapely.Polygon()
