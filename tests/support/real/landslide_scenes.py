"""The labelled landslide sets as scenes on disk, and the score of the real job on them."""

from __future__ import annotations

import itertools
import math
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import rasterio
import rasterio.shutil
from rasterio.features import rasterize
from rasterio.vrt import WarpedVRT
from rasterio.warp import Resampling

from ....core.jobs import JOBS
from ....core.progress import Progress
from ....engine.dispatch import run_job
from ....engine.raster.ground import reproject
from ....engine.vector.layers import read_layer
from ....models.landslide.tiles import Label, Tile
from ..synthetic import placed, write_raster

GAP = 64  # pixels of nodata between a mosaic's tiles


class LabelledScene(NamedTuple):
    image: Path
    labels: np.ndarray
    gsd: float


class Score(NamedTuple):
    """Counts of labelled pixels, which add up over scenes."""

    both: int
    flagged: int
    true: int
    pixels: int

    @classmethod
    def of(cls, flagged: np.ndarray, labels: np.ndarray) -> Score:
        counted, true = labels < Label.UNMAPPED, labels == Label.LANDSLIDE
        return cls(*(int(np.count_nonzero(each)) for each in (flagged & true, flagged & counted, true, counted)))

    @classmethod
    def pooled(cls, scores: Iterable[Score]) -> Score:
        return cls(*map(sum, zip(*scores)))

    @property
    def iou(self) -> float:
        return self.both / max(1, self.flagged + self.true - self.both)

    @property
    def precision(self) -> float:
        return self.both / max(1, self.flagged)

    @property
    def recall(self) -> float:
        return self.both / max(1, self.true)

    @property
    def share_flagged(self) -> float:
        return self.flagged / self.pixels


def mosaic(tiles: Sequence[Tile], gap: int = GAP) -> Tile:
    """Lay tiles of one GSD out in rows, with nodata between them."""
    area = sum((rows + gap) * (columns + gap) for rows, columns in (tile.labels.shape for tile in tiles))
    corners, top, left, bottom = [], 0, 0, 0
    for rows, columns in (tile.labels.shape for tile in tiles):
        if left >= math.sqrt(area):
            top, left = bottom + gap, 0
        corners.append((top, left, top + rows, left + columns))
        left, bottom = left + columns + gap, max(bottom, top + rows)
    labels = np.full(np.max(corners, axis=0)[2:], Label.NODATA, np.uint8)
    rgb = np.zeros((*labels.shape, 3), np.uint8)
    for tile, (top, left, bottom, right) in zip(tiles, corners):
        rgb[top:bottom, left:right], labels[top:bottom, left:right] = tile.rgb, tile.labels
    return Tile(rgb * (labels != Label.NODATA)[..., None], labels, tiles[0].gsd)


def province(struck: Sequence[Tile], quiet: Sequence[Tile], share: float) -> Tile:
    """Return a square of landslide-free tiles, with the `struck` ones together in one corner, as `share` of it."""
    side = len(struck[0].labels)
    count = math.ceil(math.sqrt(sum((tile.labels == Label.LANDSLIDE).mean() for tile in struck) / share))
    whole = [tile for tile in quiet if min(tile.labels.shape) >= side and (tile.labels != Label.NODATA).all()]
    tiles = itertools.islice(itertools.chain(struck, itertools.cycle(whole)), count**2)
    return mosaic([Tile(tile.rgb[:side, :side], tile.labels[:side, :side], struck[0].gsd) for tile in tiles], 0)


def save_tile(tile: Tile, path: Path) -> LabelledScene:
    return LabelledScene(write_raster(path, tile.rgb, placed(tile.gsd), tiled=True), tile.labels, tile.gsd)


def in_degrees(image: Path) -> Path:
    """Save a copy that is warped to EPSG:4326."""
    copy = image.with_name(f"{image.stem}-4326.tif")
    with (
        rasterio.open(image) as raster,
        WarpedVRT(raster, crs="EPSG:4326", resampling=Resampling.bilinear, src_nodata=0, add_alpha=False) as warped,
    ):
        rasterio.shutil.copy(warped, copy, "GTiff", tiled=True)
    return copy


def map_scene(scene: LabelledScene, image: Path | None = None, **options: Any) -> tuple[np.ndarray, dict[str, Any]]:
    """Map the scene, or another image of it, and return the flagged pixels and the job's result."""
    with tempfile.TemporaryDirectory() as scratch:
        job, output = JOBS["map_landslides"], f"{scratch}/result.gpkg"
        result = run_job(job, job.options(**{"input": image or scene.image, "output": output, **options}), Progress())
        found = read_layer(output, "landslides")
    flagged = np.zeros(scene.labels.shape, np.uint8)
    if len(found.geometries):
        with rasterio.open(scene.image) as raster:
            rasterize(reproject(found.geometries, found.crs, raster.crs), out=flagged, transform=raster.transform)
    return flagged.view(bool), result


def score_scene(scene: LabelledScene, **options: Any) -> Score:
    return Score.of(map_scene(scene, **options)[0], scene.labels)


def edge_recall_ratio(flagged: np.ndarray, labels: np.ndarray, width: int = 16) -> float:
    """Return the recall within `width` pixels of nodata or the scene's edge, over that further in."""
    distance = cv2.distanceTransform(np.pad(labels != Label.NODATA, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    near, far = (Score.of(flagged[part], labels[part]).recall for part in (distance <= width, distance > width))
    return near / far
