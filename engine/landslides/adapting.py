"""Adapting a model to scenes: the "Adapt a landslide model" job, and the same step inside "Map landslides"."""

from __future__ import annotations

import itertools
import random
import shutil
import statistics
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from ...core.anchors import nearest_anchor
from ...core.errors import InputError
from ...core.jobs.landslides import AdaptationOptions, AdaptOptions
from ...core.model_card import CARD_FILE, CHIPS_FILE, WEIGHTS_FILE, ModelCard, Tiling, model_label
from ...core.outputs.planning import MODEL_REPORT_FILE
from ...core.progress import Progress
from ...models.landslide.network import load_segmenter, save_segmenter
from ...models.landslide.scalar.adaptation import Outcome, adapt
from ...models.landslide.scalar.chips import load_chips
from ...models.landslide.scalar.self_training import PRESETS, AdaptationData, Preset
from ...models.landslide.tiles import BACKGROUND, LANDSLIDE, NODATA, Tile, holds
from ...models.runtime.devices import pick_device
from ..output.outputs import new_model_folder, page_output, plan_outputs
from ..raster.grid import Grid
from ..raster.scene import Scene, open_scene
from ..tiling.blocks import blocks_in
from ..vector.layers import rasterize_box
from .adaptation_report import adaptation_report
from .anchoring import anchored_grid, open_model
from .picture_folders import find_pictures

# These keep the reading to seconds whatever a scene's size: source pixels for a tile, and tiles tried for one kept.
_READ_BUDGET, _TRIES = 4_000_000, 20


class Target(NamedTuple):
    scene: Scene
    grid: Grid
    area: shapely.Geometry | None = None


def adapt_landslide_model(options: AdaptOptions, progress: Progress) -> dict[str, Any]:
    folder, card = open_model(options.model)
    places = plan_outputs(options)
    targets = []
    for raster in options.input:
        with open_scene(raster, options.bands, options.gsd) as scene:
            targets.append(Target(scene, anchored_grid(scene, card, progress)))
    with tempfile.TemporaryDirectory() as scratch:
        made = Path(scratch)
        outcome, report = adapt_model(targets, folder, card, options, pick_device(options.device), made, progress)
        copies = [page_output(places["report"], report)] if options.report else []
        with new_model_folder(places["output"], *copies) as staging:
            for file in (CARD_FILE, WEIGHTS_FILE):
                shutil.copyfile((made if outcome.adapted else folder) / file, staging / file)
            if (folder / CHIPS_FILE).exists():
                shutil.copyfile(folder / CHIPS_FILE, staging / CHIPS_FILE)
            (staging / MODEL_REPORT_FILE).write_text(report, encoding="utf-8")
    progress.on_percent(100)
    return {
        "adapted": int(outcome.adapted),
        "flagged_before": outcome.flagged_before,
        "flagged_after": outcome.flagged_after,
    }


def adapt_model(
    targets: Sequence[Target],
    folder: Path,
    card: ModelCard,
    options: AdaptationOptions,
    device: str,
    made: Path,
    progress: Progress,
) -> tuple[Outcome, str]:
    """The outcome and its report. An adapted model is saved in `made`."""
    preset = PRESETS[options.preset]
    gsd = statistics.median(target.scene.gsd for target in targets)
    anchor = nearest_anchor(gsd, card.anchors)
    source = _labelled_set(options, card, preset, progress) if options.source else load_chips(folder, anchor)
    held = len(source) // 5 if preset.validates else 0
    tiles = _sample_tiles(targets, preset, options.seed, progress.part(0, 0.05))
    names = ", ".join(target.scene.name for target in targets[:3]) + (
        f" and {len(targets) - 3} more" if len(targets) > 3 else ""
    )
    summary = (
        f"{card.name} to {names}: {options.method}, {options.preset} preset, seed {options.seed}, "
        f"{len(tiles)} tile(s), {len(source)} labelled source tile(s)"
    )
    progress.log(f"Adapting {summary}, on {device}.")
    network = load_segmenter(folder, card).to(device)
    material = AdaptationData(tiles, gsd / anchor, source[held:], source[:held])
    outcome = adapt(network, material, preset, options.method, options.seed, options.guard, progress.part(0.05, 1))
    (progress.log if outcome.adapted else progress.warn)(outcome.verdict)
    if outcome.adapted:
        parent = model_label(folder, card)
        save_segmenter(
            made,
            replace(card, name=f"{card.name}, adapted", parent=parent, metrics={}, training={"adapted": summary}),
            network,
        )
    return outcome, adaptation_report(summary, outcome)


def _labelled_set(options: AdaptationOptions, card: ModelCard, preset: Preset, progress: Progress) -> list[Tile]:
    pictures = list(itertools.chain(*find_pictures(Path(str(options.source)))))
    random.Random(options.seed).shuffle(pictures)  # nosec B311
    tiles = [
        picture.read(options.source_gsd, progress).at_nearest_anchor(card.anchors)
        for picture in pictures[: 2 * preset.tiles]
    ]
    if not holds(tiles, LANDSLIDE):
        raise InputError(f"The labelled set in {options.source} holds no landslide; check its masks.")
    return tiles


def _sample_tiles(targets: Sequence[Target], preset: Preset, seed: int, progress: Progress) -> list[Tile]:
    tiling = Tiling(preset.tile, 96, fixed=False)
    cells = [(target, block.core) for target in targets for block in blocks_in(target.grid, tiling, target.area)]
    random.Random(seed).shuffle(cells)  # nosec B311
    source_pixels = max((preset.tile * target.grid.gsd / target.scene.gsd) ** 2 for target in targets)
    wanted = max(8, min(preset.tiles, int(preset.tiles * _READ_BUDGET / source_pixels)))

    tiles: list[Tile] = []
    for (scene, grid, area), box in cells[: _TRIES * preset.tiles]:
        # Closed after each read, since there may be more rasters than a process may have files open.
        with scene:
            rgb, valid = scene.read(grid, box, progress)
        if area is not None:
            valid = valid & rasterize_box(shapely.STRtree([area]), box)
        if valid.any():
            tiles.append(Tile(rgb * valid[..., None], np.where(valid, BACKGROUND, NODATA).astype(np.uint8), grid.gsd))
        progress.advance(len(tiles) / wanted)
        if len(tiles) == wanted:
            break
    if not tiles:
        raise InputError(f"{targets[0].scene.name} is nearly all nodata; give an area to map, or clip it to its data.")
    return tiles
