"""Examples for the cloud network: real cloud, generated cloud and smoke, and clear ground that looks like them."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ..core.progress import Progress
from ..engine.raster.masks.clouds import CELL
from ..engine.raster.scene import Scene
from ..models.landslide.tiles import Label, Tile
from .data import Data

CROP = 160
CLEAR, THICK, THIN, SHADOW, NODATA = range(5)  # The first four are the labels of the masks in clouds/.
# Its tiles have real cloud, which nobody labelled.
_CLOUDY_EVENT = "guatemala-volcano"


class Picture(NamedTuple):
    rgb: np.ndarray
    labels: np.ndarray


def cloud_pictures(data: Data) -> dict[str, Picture]:
    folder = data.root / "clouds" / data.split
    return {
        image.stem: Picture(
            np.asarray(cv2.imread(str(image), cv2.IMREAD_COLOR_RGB)),
            np.asarray(cv2.imread(str(folder / "masks" / f"{image.stem}.png"), cv2.IMREAD_GRAYSCALE)),
        )
        for image in sorted((folder / "images").glob("*.jpg"))
    }


def _scene_in_cells(path: Path) -> Tile:
    with Scene(str(path), mask_cloud=False) as scene:
        grid = scene.grid(scene.gsd / CELL)
        rgb, valid = scene.read(grid, grid.box, Progress())
    return Tile(rgb, np.where(valid, 0, Label.NODATA).astype(np.uint8), CELL)


def _tile_in_cells(tile: Tile) -> Tile:
    zoom = min(1, tile.gsd / CELL)
    rgb = cv2.resize(tile.rgb, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    return Tile(rgb, cv2.resize(tile.labels, rgb.shape[1::-1], interpolation=cv2.INTER_NEAREST), CELL)


def clear_ground(data: Data) -> dict[str, list[Tile]]:
    """Return tiles without cloud, by their source, at the scale at which cloud is sought."""
    towns = [pair for pair in data.xbd_pairs() if pair.event != _CLOUDY_EVENT]
    quakes = [data.earthquake_image(scene, date) for scene in data.earthquake_scenes() for date in ("pre", "post")]
    scenes = {
        "before": [pair.pre for pair in towns],
        "after": [pair.post for pair in towns],
        "cities": [*quakes, *data.drone_sites()],
    }
    tiles = {name: data.picture_tiles(name) for name in ("bijie", "planet", "sentinel2")}
    tiles["ground"] = data.ground_tiles()
    tiles["scars"] = [*data.picture_tiles("hokkaido"), *data.picture_tiles("sichuan"), *data.jiuzhaigou_tiles(CELL)]
    found = {name: list(map(_scene_in_cells, paths)) for name, paths in scenes.items()}
    found |= {name: list(map(_tile_in_cells, each)) for name, each in tiles.items()}
    return {name: [tile for tile in each if np.mean(tile.labels == Label.NODATA) < 0.6] for name, each in found.items()}


class Examples:
    def __init__(self, clouds: list[Picture], ground: dict[str, list[Tile]], seed: int) -> None:
        self._clouds, self._ground, self._rng = clouds, list(ground.values()), np.random.default_rng(seed)
        self._grain = self._rng.standard_normal((4 * CROP, CROP, 1), np.float32)

    def draw(self) -> Picture:
        kind = self._rng.random()
        if kind < 0.34:
            rgb, labels = self._real_cloud()
        else:
            rgb, labels = self._clear_ground()
            if kind < 0.6:
                cloud, opacity, marks = self._cut_out_cloud(rgb) if kind < 0.45 else self._generated_cloud()
                rgb, labels = rgb + (cloud - rgb) * opacity[..., None], np.where(labels == NODATA, NODATA, marks)
        if self._chance(0.12):  # a scene's edge
            labels = np.where(self._slope() > self._rng.uniform(-0.2, 0.4), NODATA, labels)
        rgb = rgb + self._grain[(top := self._rng.integers(3 * CROP)) : top + CROP] * self._spread(0.1, 2.5)
        return Picture(np.ascontiguousarray(rgb.clip(0, 255).round(), np.uint8), labels.astype(np.uint8))

    def _chance(self, probability: float) -> bool:
        return self._rng.random() < probability

    def _spread(self, low: float, high: float) -> float:
        return float(np.exp(self._rng.uniform(np.log(low), np.log(high))))

    def _tint(self, strength: float) -> np.ndarray:
        return np.exp(self._rng.normal(0, strength, 3)).astype(np.float32)

    def _slope(self) -> np.ndarray:
        angle, steps = self._rng.uniform(0, 2 * np.pi), np.linspace(-0.5, 0.5, CROP, dtype=np.float32)
        return steps * np.float32(np.cos(angle)) + steps[:, None] * np.float32(np.sin(angle))

    def _billows(self, width: float, roughness: float) -> np.ndarray:
        total = np.zeros((CROP, CROP), np.float32)
        for octave in range(int(np.log2(width / 1.5))):
            cells = int(CROP * 2**octave / width) + 2
            field = self._rng.standard_normal((cells, cells), np.float32)
            total += cv2.resize(field, (CROP, CROP), interpolation=cv2.INTER_CUBIC) * roughness**octave
        return total

    def _crop(self, rgb: np.ndarray, labels: np.ndarray, zoom: float, outside: int) -> Picture:
        size = np.array(labels.shape[::-1])
        middle = size / 2 + self._rng.uniform(-0.5, 0.5, 2) * np.maximum(size - 0.8 * CROP / zoom, 0)
        angle = self._rng.uniform(0, 360) if self._chance(0.3) else 90.0 * self._rng.integers(4)
        matrix = cv2.getRotationMatrix2D(middle.round().tolist(), angle, zoom)
        matrix[:, 2] += CROP / 2 - middle.round()
        border = cv2.BORDER_CONSTANT if self._chance(0.3) else cv2.BORDER_REFLECT
        return Picture(
            cv2.warpAffine(rgb, matrix, (CROP, CROP), borderMode=cv2.BORDER_REFLECT).astype(np.float32),
            cv2.warpAffine(labels, matrix, (CROP, CROP), None, cv2.INTER_NEAREST, border, outside),
        )

    def _real_cloud(self) -> Picture:
        rgb, labels = self._crop(*self._clouds[self._rng.integers(len(self._clouds))], self._spread(0.6, 1.7), NODATA)
        grey = rgb.mean(axis=2, keepdims=True)
        rgb = grey + (rgb - grey) * self._rng.uniform(0.3, 1.2)
        return Picture((rgb - self._rng.uniform(-10, 35)) * self._tint(0.04) * self._spread(0.75, 1.6), labels)

    def _clear_ground(self) -> Picture:
        source = self._ground[self._rng.integers(len(self._ground))]
        tile = source[self._rng.integers(len(source))]
        rgb, marks = self._crop(tile.rgb, tile.labels, 1 if self._chance(0.5) else self._spread(0.7, 2), Label.NODATA)
        look = self._rng.random()
        if look < 0.08:  # burnt-out scars
            rgb += cv2.blur((marks == Label.LANDSLIDE).astype(np.float32), (3, 3))[..., None] * self._spread(50, 200)
        elif look < 0.18:
            rgb = self._with_roofs(rgb)
        elif look < 0.23:  # snow, with the relief of the ground
            grey = rgb.mean(axis=2, keepdims=True)
            snow = (grey - grey.mean()) * (self._spread(25, 60) / (grey.std() + 1)) + self._rng.uniform(170, 245)
            lies = grey + 12 * self._billows(80, 0.7)[..., None] > np.quantile(grey, self._rng.uniform(0, 0.7))
            rgb = np.where(lies, snow * np.array([0.97, 0.99, 1.02], np.float32), rgb)
        elif look < 0.28:  # calm water, clear or muddy
            water = np.array(
                [(25, 50, 75), (50, 85, 80), (135, 115, 85), (115, 120, 95)][self._rng.integers(4)], np.float32
            )
            wet = self._billows(200, 0.55) > self._rng.uniform(-2, 0.5)
            rgb = np.where(wet[..., None], water * self._tint(0.05) * self._spread(0.6, 1.3), rgb)
        if self._chance(0.6):
            rgb = (rgb - self._rng.uniform(0, 25)) * self._tint(0.06) * self._spread(0.55, 1.9)
        if self._chance(0.2):  # as seen from above the air: dull and bluish
            rgb = rgb - rgb.mean(axis=(0, 1)) * self._rng.uniform(0.5, 1)
            rgb = rgb * (self._spread(5, 20) / (rgb.std() + 2)) + self._rng.uniform(75, 125) * self._tint(0.03)
            rgb *= 1 + np.array([-1, 0, 1.3], np.float32) * self._rng.uniform(0, 0.15)
        elif self._chance(0.25):  # haze, through which the ground still shows
            clear = self._spread(0.12, 0.9) * (1 + 0.5 * self._slope()[..., None])
            rgb = rgb * clear + self._rng.uniform(90, 215) * self._tint(0.06) * (1 - clear)
        if self._chance(0.15):
            rgb = cv2.GaussianBlur(rgb, (0, 0), self._rng.uniform(0.5, 1.2))
        return Picture(rgb.clip(0, 255), np.where(marks == Label.NODATA, NODATA, CLEAR))

    def _with_roofs(self, rgb: np.ndarray) -> np.ndarray:
        roofs, angle = np.zeros((CROP, CROP), np.uint8), self._rng.uniform(0, 90) * self._chance(0.7)
        for _ in range(self._rng.integers(1, 5)):
            box = (self._rng.uniform(0, CROP, 2).tolist(), (self._spread(8, 80), self._spread(12, 120)), angle)
            cv2.fillConvexPoly(roofs, cv2.boxPoints(box).astype(np.int32), 255, cv2.LINE_AA)
        cover = cv2.GaussianBlur(roofs.astype(np.float32) / 255, (0, 0), self._rng.uniform(0.2, 0.7))[..., None]
        return rgb + (self._rng.uniform(150, 255) * self._tint(0.015) - rgb) * cover

    def _cut_out_cloud(self, ground: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return a real cloud as white with an opacity, which is how much it brightened its own ground, and labels."""
        rgb, labels = self._real_cloud()
        level, thick = rgb.min(axis=2), labels == THICK
        if not 0.02 < thick.mean() < 0.95:
            return self._generated_cloud()
        low, high = np.quantile(level[~thick], 0.6), np.quantile(level[thick], self._rng.uniform(0.5, 0.9))
        near = cv2.GaussianBlur(cv2.dilate(thick.view(np.uint8), np.ones((9, 9))).astype(np.float32), (0, 0), 3)
        opacity = ((level - low) / max(high - low, 20)).clip(0, 1) * near
        white = max(self._rng.uniform(160, 260), 1.3 * np.median(ground)) * np.maximum(level / max(high, 20), 1)
        marks = np.where(thick & (opacity > 0.25), THICK, np.where(thick | (opacity > 0.25), THIN, CLEAR))
        return white[..., None] * self._tint(0.02), opacity, marks

    def _generated_cloud(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return white or grey cloud, or smoke, with its opacity and its labels."""
        is_smoke = self._chance(0.4)
        # A small grey patch with a crisp edge is a scar, not smoke.
        width, fade = self._spread(130 if is_smoke else 35, 400), self._spread(0.2 if is_smoke else 0.12, 1.8)
        depth = self._billows(width, self._rng.uniform(0.35, 0.62)) + self._slope() * self._spread(0.1, 10)
        opacity = ((depth - self._rng.uniform(-1.8, 1.3)) / fade + 0.5).clip(0, 1)
        opacity = opacity**2 * (3 - 2 * opacity) * (1 if self._chance(0.7) else self._rng.uniform(0.9, 1))
        level = self._rng.triangular(55, 140, 190) if is_smoke else self._rng.uniform(160, 275)
        warmth = self._rng.uniform(-0.05, 0.09 if is_smoke else 0.02)
        colour = level * self._tint(0.008) * np.array([1 + warmth, 1, 1 - warmth], np.float32)
        lit = 1 + self._spread(0.005, 0.12) * self._billows(max(width / 3, 12), self._rng.uniform(0.4, 0.7))
        return lit[..., None] * colour, opacity, np.where(opacity > 0.55, THICK, np.where(opacity > 0.25, THIN, CLEAR))
