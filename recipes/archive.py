"""Training tiles on disk, small enough to carry to a GPU machine that has no GIS library.

Each named set is a folder. A tile is a PNG of labels, and a WebP of its dates side by side.
"""

from __future__ import annotations

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from ..models.damage.tiles import Kind, PairTile
from ..models.landslide.tiles import Tile

_QUALITY = 85


def write_tiles(folder: Path, tiles: Iterable[Tile | PairTile]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number, tile in enumerate(tiles):
        if isinstance(tile, Tile):
            name, rgb = f"{number:04}_{tile.gsd:.3f}", tile.rgb
        else:
            name, rgb = f"{number:04}", np.hstack(np.split(tile.pair, 2, axis=2))
        cv2.imwrite(str(folder / f"{name}.webp"), rgb[..., ::-1], [cv2.IMWRITE_WEBP_QUALITY, _QUALITY])
        cv2.imwrite(str(folder / f"{name}.png"), tile.labels, [cv2.IMWRITE_PNG_COMPRESSION, 6])


def _read_tile(labels: Path) -> tuple[np.ndarray, np.ndarray]:
    rgb = cv2.imread(str(labels.with_suffix(".webp")), cv2.IMREAD_COLOR_RGB)
    return np.asarray(rgb), np.asarray(cv2.imread(str(labels), cv2.IMREAD_UNCHANGED))


def _read_set(folder: Path) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    files = sorted(folder.glob("*.png"))
    with ThreadPoolExecutor() as pool:
        return dict(zip((file.stem for file in files), pool.map(_read_tile, files)))


def read_landslide_tiles(folder: Path) -> list[Tile]:
    return [Tile(rgb, labels, float(name.partition("_")[2])) for name, (rgb, labels) in _read_set(folder).items()]


def read_pair_tiles(folder: Path) -> list[PairTile]:
    return [
        PairTile(np.dstack(np.split(rgb, 2, axis=1)) * (labels != Kind.NODATA)[..., None], labels)
        for rgb, labels in _read_set(folder).values()
    ]
