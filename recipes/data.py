"""The layout of the labelled imagery that docs/development.md describes."""

from __future__ import annotations

import csv
import itertools
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import rasterio

from ..core.progress import Progress
from ..engine.damage.grades import read_kinds
from ..engine.landslides.inventory import scene_tiles
from ..engine.raster.scene import Scene
from ..engine.vector.layers import Layer, read_layer
from ..models.landslide.tiles import Label, Tile

PICTURE_GSDS = {
    "bijie": 0.8,
    "hokkaido": 3.0,
    "planet": 3.0,
    "sentinel2": 10.0,
    "sichuan": 0.5,
    "iburi": 3.0,
    "gvlm": 0.59,
}
# These pictures state no scale.
GROUND_GSD, CLOUDS_GSD = 2.0, 10.0


def _picture_tile(image: Path, mask: Path | None, gsd: float) -> Tile:
    rgb = np.asarray(cv2.imread(str(image), cv2.IMREAD_COLOR_RGB))
    scars = False if mask is None else np.asarray(cv2.imread(str(mask), cv2.IMREAD_GRAYSCALE)) > 127
    return _tile(rgb, scars, gsd)


def _tile(rgb: np.ndarray, scars: np.ndarray | bool, gsd: float) -> Tile:
    # Pure black is nodata, but a few black pixels are a shadow.
    black = cv2.morphologyEx(cv2.inRange(rgb, np.zeros(3), np.zeros(3)), cv2.MORPH_OPEN, np.ones((7, 7)))
    return Tile(rgb, np.where(black, Label.NODATA, scars).astype(np.uint8), gsd)


@dataclass(frozen=True)
class XbdPair:
    event: str
    pre: Path
    post: Path
    buildings: Layer

    @property
    def kinds(self) -> np.ndarray:
        return np.asarray(read_kinds(self.buildings, "subtype", "xBD layer"))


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
        return [_picture_tile(image, mask, PICTURE_GSDS[name]) for image, mask in self.pictures(name, pattern)]

    def ground_tiles(self) -> list[Tile]:
        """Return tiles of deserts, mountains, rivers and fields, with no landslide."""
        images = sorted((self.root / "ground" / self.split).glob("*.jpg"))
        return [_picture_tile(image, None, GROUND_GSD) for image in images]

    def cloud_tiles(self) -> list[Tile]:
        images = sorted((self.root / "clouds" / self.split / "images").glob("*.jpg"))
        return [_picture_tile(image, None, CLOUDS_GSD) for image in images]

    def hokkaido_mosaic(self, side: int) -> np.ndarray:
        """Return a large scene that is dense with landslides: `side` tiles by `side`."""
        tiles = itertools.cycle(tile.rgb for tile in self.picture_tiles("hokkaido"))
        return np.vstack([np.hstack(list(itertools.islice(tiles, side))) for _ in range(side)])

    @property
    def jiuzhaigou(self) -> Path:
        return self.root / "landslide" / "jiuzhaigou" / "scene.tif"

    def jiuzhaigou_reference(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the landslides, and this split's mapped area."""
        reference = self.jiuzhaigou.with_name("reference.gpkg")
        mapped = read_layer(f"{reference}|layername=mapped_area")
        return read_layer(f"{reference}|layername=landslides").geometries, mapped.geometries[
            mapped.fields["split"] == self.split
        ]

    def jiuzhaigou_tiles(self, finest_anchor: float) -> list[Tile]:
        with Scene(str(self.jiuzhaigou)) as scene:
            return [tile for _, tile in scene_tiles(scene, *self.jiuzhaigou_reference(), finest_anchor, Progress())]

    def jinsha_tiles(self) -> list[Tile]:
        """Return Jinsha's three scenes, each whole."""
        folder, tiles = self.root / "landslide" / "jinsha", []
        landslides, mapped = (
            read_layer(f"{folder / 'reference.gpkg'}|layername={name}").geometries
            for name in ("landslides", "mapped_area")
        )
        for name in "ABC":
            with Scene(str(folder / f"{name}.tif"), mask_cloud=False) as scene:
                tiles += [tile for _, tile in scene_tiles(scene, landslides, mapped, scene.gsd, Progress(), 4096)]
        return tiles

    def xbd_images(self, date: str) -> dict[str, list[Path]]:
        """Return the "pre" or the "post" tiles, by event."""
        images: dict[str, list[Path]] = {}
        for pair in self.xbd_pairs():
            images.setdefault(pair.event, []).append(getattr(pair, date))
        return images

    def xbd_tiles(self, date: str) -> list[Tile]:
        """Return the same as landslide-free ground, all at 1 m."""
        tiles = []
        for pair in self.xbd_pairs():
            with Scene(str(path := getattr(pair, date)), mask_cloud=False) as scene, rasterio.open(path) as raster:
                tiles.append(_tile(cv2.merge(list(raster.read())), False, scene.gsd).at_anchor(1.0))
        return tiles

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

    def earthquake_scenes(self) -> list[str]:
        with (self.root / "earthquake" / "scenes.csv").open(encoding="utf-8") as table:
            return [row["scene"] for row in csv.DictReader(table) if row["split"] == self.split]

    def earthquake_image(self, scene: str, date: str) -> Path:
        return self.root / "earthquake" / f"{scene}_{date}.tif"

    def earthquake_reference(self, scene: str, layer: str = "destroyed") -> Layer:
        found = read_layer(f"{self.root / 'earthquake' / 'reference.gpkg'}|layername={layer}")
        return found.take(found.fields["scene"] == scene)

    def drone_sites(self) -> dict[Path, Layer]:
        """Return each site's image, and its buildings."""
        buildings = read_layer(str(self.root / "drone" / "buildings.gpkg"))
        sites = sorted(set(buildings.fields["site"][buildings.fields["split"] == self.split]))
        return {self.root / "drone" / f"{site}.tif": buildings.take(buildings.fields["site"] == site) for site in sites}

    def unchanged_pairs(self) -> list[tuple[Path, Path]]:
        """Return this split's pairs with no damage. The odd-numbered are `train`, and the even `val`."""
        return [
            (pre, pre.with_name(pre.name.replace("pre", "post")))
            for pre in sorted((self.root / "pairs" / "unchanged").glob("*_pre.tif"))
            if int(pre.name[:4]) % 2 == (self.split == "train")
        ]
