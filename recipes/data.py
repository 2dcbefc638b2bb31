"""The layout of the labelled imagery that docs/development.md describes."""

from __future__ import annotations

import csv
import itertools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from ..core.progress import Progress
from ..engine.damage.grades import read_kinds
from ..engine.damage.pair import Pair
from ..engine.damage.pair_tiles import pair_tile
from ..engine.landslides.inventory import picture_tile, scene_tiles
from ..engine.raster.scene import Scene
from ..engine.vector.layers import Layer, read_layer
from ..models.damage.tiles import PairTile
from ..models.landslide.tiles import Tile

PICTURE_GSDS = {"bijie": 0.8, "hokkaido": 3.0}


@dataclass(frozen=True)
class XbdPair:
    event: str
    pre: Path
    post: Path
    buildings: Layer

    @property
    def kinds(self) -> np.ndarray:
        return np.asarray(read_kinds(self.buildings, "subtype", "xBD layer"))

    def tile(self, anchor: float) -> PairTile:
        with Scene(str(self.pre)) as before, Scene(str(self.post)) as after:
            pair = Pair(before, after, anchor)
            buildings = shapely.STRtree(pair.to_grid(self.buildings.geometries, self.buildings.crs))
            return pair_tile(pair, pair.grid.box, buildings, self.kinds, pair.overlap, Progress())


@dataclass(frozen=True)
class Data:
    root: Path
    split: str

    def pictures(self, name: str, pattern: str = "*") -> list[tuple[Path, Path]]:
        folder = self.root / "landslide" / name / self.split
        return [
            (image, folder / "masks" / f"{image.stem}.png")
            for image in sorted((folder / "images").glob(f"{pattern}.jpg"))
        ]

    def picture_tiles(self, name: str, pattern: str = "*") -> list[Tile]:
        return [
            picture_tile(image, mask, PICTURE_GSDS[name], Progress()) for image, mask in self.pictures(name, pattern)
        ]

    def hokkaido_mosaic(self, side: int) -> np.ndarray:
        """A large scene that is dense with landslides: `side` tiles by `side`."""
        tiles = itertools.cycle(tile.rgb for tile in self.picture_tiles("hokkaido"))
        return np.vstack([np.hstack(list(itertools.islice(tiles, side))) for _ in range(side)])

    @property
    def jiuzhaigou(self) -> Path:
        return self.root / "landslide" / "jiuzhaigou" / "scene.tif"

    def jiuzhaigou_reference(self) -> tuple[np.ndarray, np.ndarray]:
        """The landslides, and this split's mapped area."""
        reference = self.jiuzhaigou.with_name("reference.gpkg")
        mapped = read_layer(f"{reference}|layername=mapped_area")
        return read_layer(f"{reference}|layername=landslides").geometries, mapped.geometries[
            mapped.fields["split"] == self.split
        ]

    def jiuzhaigou_tiles(self, finest_anchor: float) -> list[Tile]:
        with Scene(str(self.jiuzhaigou)) as scene:
            return [tile for _, tile in scene_tiles(scene, *self.jiuzhaigou_reference(), finest_anchor, Progress())]

    def xbd_images(self, date: str) -> dict[str, list[Path]]:
        """The "pre" or the "post" tiles, by event."""
        images: dict[str, list[Path]] = {}
        for pair in self.xbd_pairs():
            images.setdefault(pair.event, []).append(getattr(pair, date))
        return images

    def xbd_pairs(self) -> list[XbdPair]:
        folder = self.root / "damage"
        buildings = read_layer(str(folder / "buildings.gpkg"))
        with (folder / "tiles.csv").open(encoding="utf-8") as table:
            places = [(row["event"], row["tile"]) for row in csv.DictReader(table) if row["split"] == self.split]
        return [
            XbdPair(
                event,
                folder / event / f"{tile}_pre.tif",
                folder / event / f"{tile}_post.tif",
                buildings.take((buildings.fields["event"] == event) & (buildings.fields["tile"] == tile)),
            )
            for event, tile in places
        ]
