"""What a damage job looks at: the pair, the area, and the footprints if there are any."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import shapely

from ...core.errors import InputError
from ...core.jobs.damage import PairOptions
from ...core.model_card import ModelCard, Tiling
from ...core.progress import Progress
from ..raster.grid import Block
from ..raster.scene import open_scene
from ..tiling.blocks import area_of_interest, blocks_in
from ..tiling.journal import digest
from ..vector.layers import Layer, mended_rows, read_polygon_layer, read_polygons
from .pair import COARSE, Pair

TILING = Tiling(1024, 96, fixed=False)
# A large scene fills GDAL's cache and has many buildings to hold, so a network in floats gets smaller blocks.
_LARGE_PIXELS, _LARGE_TILING = 10**8, Tiling(768, 96, fixed=False)


@dataclass(frozen=True)
class Site:
    """Geometries other than the layer's are in the pair's pixels."""

    pair: Pair
    area: shapely.Geometry
    layer: Layer | None
    footprints: shapely.STRtree | None  # one for each row of the layer: valid, or None where the row has no polygon

    def blocks(self, int8: bool = False) -> list[Block]:
        tiling = _LARGE_TILING if self.area.area > _LARGE_PIXELS and not int8 else TILING
        if self.footprints is None:
            return blocks_in(self.pair.grid, tiling, self.area)
        blocks = blocks_in(self.pair.grid, tiling, self.pair.overlap)
        built_on = self.footprints.query(shapely.box(*np.array([block.core for block in blocks]).T))[0]
        return [blocks[index] for index in np.unique(built_on)]

    @property
    def identity(self) -> tuple[object, ...]:
        shapes = [self.area, *(() if self.footprints is None else self.footprints.geometries)]
        return (*self.pair.identity, digest(shapely.to_wkb(shapes)))

    @property
    def description(self) -> str:
        before, after = self.pair.before, self.pair.after
        return (
            f"Imagery: {before.name} (GSD {before.gsd:.3g} m) and {after.name} ({after.gsd:.3g} m), "
            f"mapped at {self.pair.grid.gsd:.3g} m."
        )


@contextmanager
def open_site(options: PairOptions, card: ModelCard, align: bool, progress: Progress) -> Iterator[Site]:
    with (
        open_scene(options.pre, options.before_bands, options.gsd, options.mask_cloud) as before,
        open_scene(options.post, options.bands, options.gsd, options.mask_cloud) as after,
    ):
        clouds = read_polygons(options.clouds, before.crs) if options.clouds else None
        pair = Pair(before, after, card.anchors[0], clouds, align)
        # An extent with no CRS is in that of the result.
        extent = options.extent
        if extent and not extent.crs and after.crs:
            extent = extent._replace(crs=after.crs.to_wkt())
        asked = area_of_interest(before, pair.grid, extent, options.area)
        area = pair.overlap if asked is None else shapely.intersection(asked, pair.overlap)
        if area.area == 0:
            raise InputError(f"The area to map does not overlap {after.name}; check its place, or leave it out.")
        footprints = _read_footprints(options.footprints, pair, asked) if options.footprints else (None, None)
        site = Site(pair, area, *footprints)
        progress.log(site.description)
        if (gsd := max(before.gsd, after.gsd)) > COARSE:
            progress.warn(
                f"{gsd:.3g} m pixels are coarse for this; expect it to miss small buildings and light damage."
            )
        yield site


def _read_footprints(source: str, pair: Pair, asked: shapely.Geometry | None) -> tuple[Layer, shapely.STRtree]:
    layer = read_polygon_layer(source, "buildings")
    shapes = mended_rows(pair.to_grid(layer.geometries, layer.crs))
    if asked is not None:
        shapely.prepare(asked)
        wanted = shapely.intersects(asked, shapes)
        layer, shapes = layer.take(wanted), shapes[wanted]
    tree = shapely.STRtree(shapes)
    if not len(tree.query(pair.overlap, "intersects")):
        raise InputError(
            "No footprint lies where both images have the area to map; "
            "check the footprints' CRS, or leave them out to have the buildings found."
        )
    return layer, tree
