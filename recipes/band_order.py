"""Fit the classifier that notices blue-first and infrared imagery, on the `train` imagery."""

from __future__ import annotations

import argparse
from pathlib import Path

import cv2
import numpy as np
from safetensors.numpy import save_file
from sklearn.neural_network import MLPClassifier

from ..engine.raster.colour.false_colour import BLUE_FIRST, CLASSIFIER, INFRARED, NATURAL, colour_statistics, thinned
from ..engine.raster.colour.stretch import Stretch
from ..models.landslide.tiles import Label, Tile
from .cloud_examples import clear_ground
from .data import Data

EXAMPLES, NETWORKS, HIDDEN = 30_000, 4, 48


def with_infrared(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return infrared, red and green. The imagery has no infrared, so it is made: bright where the ground is green."""
    red, green, blue = np.moveaxis(rgb.astype(np.float32), -1, 0)
    greenness = [green - red, green - (red + blue) / 2, 150 * (2 * green - red - blue) / (red + green + blue + 10)]
    plants = greenness[rng.integers(3)]
    plants = np.maximum(plants, 0) if rng.random() < 0.7 else plants
    if rng.random() < 0.3:
        plants = 25 * np.tanh(plants / rng.uniform(5, 25))
    soil = red + rng.uniform(0, 1) * (green - red)
    infrared = soil * rng.uniform(0.9, 1.7) + plants * rng.uniform(1.5, 6) + rng.uniform(0, 50) * (rng.random() < 0.4)
    if rng.random() < 0.3:  # stretched by itself
        infrared *= rng.uniform(1, 1.4) * np.quantile(red, 0.95) / max(np.quantile(infrared, 0.95), 1)
    return np.dstack([infrared, red, green]).clip(0, 255)


def _recoloured(rgb: np.ndarray, rng: np.random.Generator, cast: float) -> np.ndarray:
    if rng.random() < 0.25:
        clear = rng.uniform(0.1, 0.8)
        rgb = rgb * clear + (1 - clear) * rng.uniform(120, 210) * (1 + rng.uniform(-0.03, 0.12) * np.array([-1, 0, 1]))
    if rng.random() < 0.5:
        rgb = rgb * np.exp(rng.normal(0, cast, 3) + rng.normal(-0.1, 0.3)) + rng.normal(0, 30 * cast, 3)
    return rgb


def _example(tile: Tile, kind: int, rng: np.random.Generator) -> np.ndarray | None:
    rgb, valid = thinned(tile.rgb, tile.labels != Label.NODATA)
    # A strong cast is a reason to ask nothing, so only natural colour is shown with one.
    is_cast = kind == NATURAL and rng.random() < 0.25
    if kind == INFRARED:
        rgb = with_infrared(rgb, rng)
    rgb = _recoloured(rgb.astype(np.float32), rng, 0.3 if is_cast else 0.05)[..., :: -1 if kind == BLUE_FIRST else 1]
    if rng.random() < 0.15:
        rgb = np.ascontiguousarray(rgb * 7 + 300 + rng.random(rgb.shape), np.float32)
        rgb = Stretch.fit([(rgb, valid)])(rgb)
    return colour_statistics([(rgb.clip(0, 255).astype(np.uint8), valid)])


def examples(sources: list[list[Tile]], count: int) -> tuple[np.ndarray, np.ndarray]:
    rng, rows, kinds = np.random.default_rng(0), list[np.ndarray](), list[int]()
    while len(rows) < count:
        source, kind = sources[rng.integers(len(sources))], rng.choice([NATURAL, NATURAL, BLUE_FIRST, INFRARED])
        if (row := _example(source[rng.integers(len(source))], kind, rng)) is not None:
            rows.append(row)
            kinds.append(kind)
    return np.array(rows, np.float32), np.array(kinds)


def fit(rows: np.ndarray, kinds: np.ndarray) -> dict[str, np.ndarray]:
    mean, scale = rows.mean(axis=0), rows.std(axis=0)
    networks = [
        MLPClassifier(HIDDEN, "tanh", alpha=0.02, learning_rate_init=0.004, early_stopping=True, random_state=seed)
        for seed in range(NETWORKS)
    ]
    layers = [(*each.fit((rows - mean) / scale, kinds).coefs_, *each.intercepts_) for each in networks]
    names = ("first", "second", "first_bias", "second_bias")
    return {"mean": mean, "scale": scale} | {name: np.stack(parts) for name, parts in zip(names, zip(*layers))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--output", type=Path, default=CLASSIFIER)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    data = Data(arguments.data, "train")
    sources = [*clear_ground(data).values(), data.cloud_tiles()]
    save_file(fit(*examples(sources, EXAMPLES)), arguments.output)


if __name__ == "__main__":
    main()
