"""Landslide model folders as jobs open and write them, and a scene brought to a model's scale."""

from __future__ import annotations

from pathlib import Path

from ...core.anchors import nearest_anchor, zoom_to_anchor
from ...core.errors import InputError
from ...core.jobs.landslides import BUNDLED_MODEL
from ...core.model_card import ModelCard, read_card
from ...core.progress import Progress
from ..raster.grid import Grid
from ..raster.scene import Scene

# In multiples of the coarsest anchor.
COARSE, TOO_COARSE = 2, 5
FEWEST_PIXELS = 8


def open_model(folder: str | None) -> tuple[Path, ModelCard]:
    path = Path(folder) if folder else BUNDLED_MODEL
    return path, read_card(path, "landslide")


def anchored_grid(scene: Scene, card: ModelCard, progress: Progress, preset: str = "quick") -> Grid:
    anchor = nearest_anchor(scene.coarsest_gsd, card.anchors)  # Oblong pixels show no more than their long side does.
    if scene.gsd > TOO_COARSE * anchor:
        raise InputError(
            f"{scene.name} has {scene.gsd:.3g} m pixels, too coarse to show this model a landslide; "
            f"use imagery of {TOO_COARSE * anchor:g} m or finer."
        )
    grid = scene.grid(zoom_to_anchor(scene.gsd, anchor, preset))
    if max(grid.width, grid.height) < FEWEST_PIXELS:
        raise InputError(
            f"{scene.name} covers only {scene.gsd * max(scene.width, scene.height):.2g} m of ground, "
            "too little to hold a landslide; "
            "check its CRS and its ground resolution."
        )
    progress.log(
        f"{scene.name}: GSD {scene.gsd:.3g} m, anchor {anchor:g} m, bands {','.join(map(str, scene.bands))}, "
        f"{grid.width} x {grid.height} px to map."
    )
    if scene.gsd > COARSE * anchor:
        progress.warn(
            f"{scene.gsd:.3g} m pixels are coarser than any that the model was trained on; "
            "expect it to miss the smaller landslides."
        )
    return grid
