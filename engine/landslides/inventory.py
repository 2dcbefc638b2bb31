"""Labelled tiles for training, from rasters with polygons or from folders of images and masks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import rasterio
import shapely
from rasterio.errors import RasterioError

from ...core.anchors import zoom_to_anchor
from ...core.errors import InputError
from ...core.model_card import Tiling
from ...core.progress import Progress
from ...models.landslide.tiles import Label, Tile
from ..raster.ground import apply_affine
from ..raster.scene import Scene
from ..vector.layers import rasterize_box


def scene_tiles(
    scene: Scene,
    landslides: np.ndarray,
    mapped: np.ndarray | None,
    finest_anchor: float,
    progress: Progress,
    size: int = 1024,
) -> Iterator[tuple[shapely.Point, Tile]]:
    """Yield a scene's mapped tiles with their centres, no finer than training needs. Geometries are in its CRS."""
    grid = scene.grid(min(1.0, zoom_to_anchor(scene.gsd, finest_anchor)))
    scars = shapely.STRtree(apply_affine(landslides, ~grid.transform))
    area = shapely.STRtree([grid.box.polygon] if mapped is None else apply_affine(mapped, ~grid.transform))
    for box, _ in grid.blocks(Tiling(size)):
        inside = rasterize_box(area, box)
        if inside.any():
            rgb, valid = scene.read(grid, box, progress)
            if (inside & valid).any():
                labels = np.where(valid, np.where(inside, rasterize_box(scars, box), Label.UNMAPPED), Label.NODATA)
                yield (
                    shapely.Point(grid.transform @ box.polygon.centroid.coords[0]),
                    Tile(rgb, labels.astype(np.uint8), grid.gsd),
                )


def picture_tile(
    image: Path, mask: Path | None, gsd: float | None, progress: Progress, bands: Sequence[int] | None = None
) -> Tile:
    """Read an image with its mask, which is non-zero on landslides. With no mask, it has no landslide."""
    with Scene(str(image), bands, gsd) as scene:
        grid = scene.grid(1)
        rgb, valid = scene.read(grid, grid.box, progress)
        labels = np.zeros(valid.shape, bool) if mask is None else _read_mask(mask, scene, valid.shape)
        return Tile(rgb, np.where(valid, labels, Label.NODATA).astype(np.uint8), scene.gsd)


def _read_mask(path: Path, scene: Scene, shape: tuple[int, ...]) -> np.ndarray:
    try:
        with rasterio.open(path) as mask:
            if mask.shape != (scene.height, scene.width):
                raise InputError(
                    f"The mask {path.name} is {mask.width} x {mask.height} pixels but its image is "
                    f"{scene.width} x {scene.height}; make them the same size."
                )
            colours = [1, 2, 3] if mask.count >= 3 else [1]
            values = mask.read(colours, out_shape=(len(colours), *shape)).max(axis=0)
            # JPEG leaves faint noise around the outlines of a 0 and 255 mask.
            return values > (127 if mask.driver == "JPEG" else 0)
    except RasterioError as error:
        raise InputError(f"The mask {path} cannot be read; replace it, or remove it and its image.") from error
