"""A damage pipeline's inputs: the imagery, the area, and the footprints if there are any."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

import numpy as np
import shapely

from ...core.errors import InputError
from ...core.jobs.damage import PairOptions
from ...core.model_card import STRIDE, ModelCard, Tiling
from ...core.options import Raster
from ...core.progress import Progress
from ..raster.grid import Block
from ..raster.scene import Scene, open_scene
from ..tiling.blocks import area_of_interest, blocks_in
from ..vector.buildings import is_building, is_duplicate
from ..vector.layers import Place, mended_rows, placed_beside, read_polygon_layer, read_polygons
from .finders import Footprints
from .pair import COARSE, Pair
from .sharpness import check_sharpness

_LARGE_PIXELS = 10**8


@dataclass(frozen=True)
class PipelineInputs:
    pair: Pair
    area: shapely.Geometry  # in the grid's pixels
    footprints: Footprints | None

    def blocks(self, tiling: Tiling, int8: bool = False, everywhere: bool = False) -> list[Block]:
        """Return the blocks that hold a footprint. Without footprints, or if `everywhere`, add those of the area."""
        # A large scene fills GDAL's cache and has many buildings to hold, so a network in floats gets smaller blocks.
        if self.area.area > _LARGE_PIXELS and not int8:
            tiling = replace(tiling, block=max(1, tiling.block * 3 // 4 // STRIDE) * STRIDE)
        if self.footprints is None:
            return blocks_in(self.pair.grid, tiling, self.area)
        blocks = blocks_in(self.pair.grid, tiling, self.pair.overlap)
        built_on = self.footprints.tree.query(shapely.box(*np.array([block.core for block in blocks]).T))[0]
        wanted = set(blocks_in(self.pair.grid, tiling, self.area) if everywhere else ())
        wanted.update(blocks[index] for index in np.unique(built_on))
        return [block for block in blocks if block in wanted]


@contextmanager
def open_inputs(options: PairOptions, card: ModelCard, align: bool, progress: Progress) -> Iterator[PipelineInputs]:
    """Open and check a damage job's imagery, area and footprints."""
    with ExitStack() as opened:

        def scene(raster: Raster, bands: tuple[int, ...] | None) -> Scene:
            return opened.enter_context(open_scene(raster, bands, options.gsd, options.mask_cloud, needs_colour=False))

        before = scene(options.pre, options.before_bands) if options.pre else None
        after = scene(options.post, options.bands)
        earliest = before or after
        clouds = read_polygons(options.clouds, earliest.crs) if options.clouds else None
        pair = Pair(before, after, card.anchors[0], clouds, align)
        # An extent with no CRS is in that of the result.
        extent = options.extent
        if extent and not extent.crs and after.crs:
            extent = extent._replace(crs=after.crs.to_wkt())
        asked = area_of_interest(earliest, pair.grid, extent, options.area)
        check_sharpness(pair, area := _area_to_map(pair, asked), progress)
        if before:
            pair.check_dates(area, progress)
            area = _area_to_map(pair, asked)
        footprints = _read_footprints(options.footprints, pair, asked, progress) if options.footprints else None
        progress.log(f"Imagery: {pair.description}")
        for each in pair.scenes.values():
            if each.is_grey:
                progress.warn(f"{each.name} is black and white, so mud, floodwater and burns are harder to see.")
        if (gsd := max(earliest.gsd, after.gsd)) > COARSE:
            progress.warn(
                f"{gsd:.3g} m pixels are coarse for this; expect it to miss small buildings and light damage."
            )
        yield PipelineInputs(pair, area, footprints)


def _area_to_map(pair: Pair, asked: shapely.Geometry | None) -> shapely.Geometry:
    area = pair.overlap if asked is None else shapely.intersection(asked, pair.overlap)
    if area.area == 0:
        raise InputError(f"The area to map does not overlap {pair.name}; check its place, or leave it out.")
    return area


def _read_footprints(source: str, pair: Pair, asked: shapely.Geometry | None, progress: Progress) -> Footprints:
    """Read the buildings that lie on the imagery and in the asked area, once each."""
    place = Place(pair.to_map(np.array([pair.overlap.envelope]))[0], pair.crs)
    layer = placed_beside(read_polygon_layer(source, "buildings", place), source, pair.crs, pair.name)
    if not (buildings := is_building(layer)).all():
        progress.log(f"{np.count_nonzero(~buildings):,} feature(s) are not tagged as buildings, and are left out.")
        layer = layer.take(buildings)
    remedy = "check the footprints' CRS" if layer.crs else "they have no CRS that fits, so assign theirs"
    layer = layer._replace(crs=layer.crs or pair.crs)
    shapes = mended_rows(pair.to_grid(layer.geometries, layer.crs))
    if pair.follow(shapes, progress):
        shapes = mended_rows(pair.to_grid(layer.geometries, layer.crs))
    shapely.prepare([pair.overlap, asked])
    in_view = shapely.intersects(pair.overlap, shapes)
    wanted = np.ones_like(in_view) if asked is None else shapely.intersects(asked, shapes)
    if not (wanted & in_view).any():
        raise InputError(
            "No footprint lies on the imagery in the area to map; "
            f"{remedy}, or leave them out to have the buildings found."
        )
    off = wanted & ~in_view & (shapely.area(layer.geometries) > 0)
    if off.any():
        progress.log(f"At least {off.sum():,} footprint(s) lie off the imagery, and are left out of the result.")
    shapes, layer = shapes[wanted & ~off], layer.take(wanted & ~off)
    if (repeated := is_duplicate(shapes, layer)).any():
        progress.warn(f"{repeated.sum():,} footprint(s) repeat another. Each building is counted once.")
    return Footprints(shapely.STRtree(shapes[~repeated]), layer.take(~repeated))
