"""Generated imagery for the demo and the tests: wooded hills with landslide scars, and cloud. No real place."""

from __future__ import annotations

import cv2
import numpy as np


def noise(rng: np.random.Generator, size: int, *scales: float) -> np.ndarray:
    """Of about unit spread, with features of each scale, in pixels."""
    total = np.zeros((size, size), np.float32)
    for scale in scales:
        cells = max(2, round(size / scale))
        total += cv2.resize(
            rng.standard_normal((cells, cells), np.float32), (size, size), interpolation=cv2.INTER_CUBIC
        )
    return total / len(scales) ** 0.5


def _draw_scar(canvas: np.ndarray, rng: np.random.Generator, x: float, y: float) -> None:
    """A broad head that narrows into a runout."""
    heading, length, width = rng.uniform(0.6, 2.4), rng.uniform(60, 150), rng.uniform(14, 30)
    for along in np.linspace(0, 1, 40):
        heading += rng.normal(0, 0.05)
        x, y = x + np.cos(heading) * length / 40, y + np.sin(heading) * length / 40
        cv2.circle(canvas, (round(x), round(y)), round(width * (1 - 0.75 * along)), 1, -1)


def landslide_scene(size: int = 1024, seed: int = 0, scars: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """RGB that looks like 0.8 m imagery, and where its scars are."""
    rng = np.random.default_rng(seed)
    canvas = np.zeros((size, size), np.float32)
    for x, y in rng.uniform(0.1, 0.85, (max(1, size * size // 110_000) if scars is None else scars, 2)) * size:
        _draw_scar(canvas, rng, x, y)
    scar = cv2.GaussianBlur(canvas, (0, 0), 6) * (1 + 0.3 * noise(rng, size, 6, 18)) > 0.5
    light = 1 + 0.16 * noise(rng, size, 90, 250)
    crowns = 1 + 0.24 * noise(rng, size, 2.5, 5)
    forest = (
        np.array([48, 70, 46]) * (light * crowns)[..., None] + np.array([6, 5, 0]) * noise(rng, size, 12, 60)[..., None]
    )
    runnels = cv2.blur(noise(rng, size, 2, 5), (1, 9))
    soil = (
        np.array([172, 150, 124]) * (light**0.5 * (1 + 0.13 * runnels + 0.07 * noise(rng, size, 2, 14, 30)))[..., None]
    )
    blend = cv2.GaussianBlur(scar.astype(np.float32), (0, 0), 1.2)[..., None]
    return (forest + (soil - forest) * blend).clip(8, 245).astype(np.uint8), scar


def with_cloud(
    rgb: np.ndarray, seed: int = 0, cover: float = 0.25, puff: float = 250, fade: float = 0.5, white: float = 245
) -> tuple[np.ndarray, np.ndarray]:
    """The picture under billows about `puff` pixels wide, and their opacity. A smaller `fade` gives crisper edges."""
    rng, size = np.random.default_rng(seed), max(rgb.shape[:2])
    rows, columns = rgb.shape[:2]
    depth = sum(noise(rng, size, puff / 2**octave) / 2.2**octave for octave in range(5))
    depth = np.asarray(depth)[:rows, :columns]
    opacity = np.clip((depth - np.quantile(depth, 1 - cover)) / fade + 0.5, 0, 1)
    opacity = opacity**2 * (3 - 2 * opacity)
    lit = white * (1 + 0.06 * noise(rng, size, puff / 3, puff / 8))[:rows, :columns]
    cloud = lit[..., None] * np.array([0.97, 0.985, 1]) + rng.normal(0, 1, (rows, columns, 1))
    return (rgb + (cloud - rgb) * opacity[..., None]).clip(0, 255).round().astype(np.uint8), opacity
