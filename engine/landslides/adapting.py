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
from typing import Any

from ...core.anchors import nearest_anchor
from ...core.errors import InputError
from ...core.jobs.landslides import AdaptationOptions, AdaptOptions
from ...core.model_card import AFTER, CARD_FILE, CHIPS_FILE, WEIGHTS_FILE, ModelCard, model_label
from ...core.outputs.planning import MODEL_REPORT_FILE
from ...core.progress import Progress
from ...models.landslide.network import load_segmenter, save_segmenter
from ...models.landslide.scalar.adaptation import Outcome, adapt
from ...models.landslide.scalar.chips import load_chips
from ...models.landslide.scalar.self_training import PRESETS, AdaptationData, Preset
from ...models.landslide.tiles import Label, Tile, holds
from ...models.runtime.devices import pick_device
from ...models.runtime.portable import ModelFolder
from ..output.outputs import new_model_folder, page_output, plan_outputs
from ..raster.scene import open_scene
from ..raster.stack import RasterStack
from .adaptation_report import adaptation_report
from .anchoring import anchored_grid, open_model
from .picture_folders import find_pictures
from .sampling import Target, sample_tiles


def adapt_landslide_model(options: AdaptOptions, progress: Progress) -> dict[str, Any]:
    """Save a model that is adapted to the imagery, or the starting one if the guard keeps it."""
    folder, card = open_model(options.model)
    places = plan_outputs(options)
    targets: list[Target] = []
    for raster in options.input:
        with open_scene(raster, options.bands, options.gsd) as scene:
            targets.append((RasterStack({AFTER: scene}, anchored_grid(scene, card, progress, options.preset)), None))
    with tempfile.TemporaryDirectory() as scratch:
        made = Path(scratch)
        outcome, report = adapt_model(
            targets, ModelFolder(folder, card), options, pick_device(options.device), made, progress
        )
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
    model: ModelFolder,
    options: AdaptationOptions,
    device: str,
    made: Path,
    progress: Progress,
) -> tuple[Outcome, str]:
    """Adapt a model to the targets, and return the outcome and its report. An adapted model is saved in `made`."""
    folder, card, preset = model.folder, model.card, PRESETS[options.preset]
    if preset.as_published:
        card = replace(card, half_size_view=False)
    gsd = statistics.median(stack.scenes[AFTER].gsd for stack, _ in targets)
    anchor = nearest_anchor(gsd, card.anchors)
    source = _labelled_set(options, card, preset, progress) if options.source else load_chips(folder, anchor)
    held = len(source) // 5 if preset.as_published else 0
    tiles = sample_tiles(targets, preset.tiles, preset.tile, options.seed, progress.part(0, 0.05))
    if not tiles:
        raise InputError(f"{targets[0][0].name} is nearly all nodata; give an area to map, or clip it to its data.")
    names = ", ".join(stack.name for stack, _ in targets[:3]) + (
        f" and {len(targets) - 3} more" if len(targets) > 3 else ""
    )
    summary = (
        f"{card.name} to {names}: {options.method}, {options.preset} preset, seed {options.seed}, "
        f"{len(tiles)} tile(s), {len(source)} labelled source tile(s)"
    )
    progress.log(f"Adapting {summary}, on {device}.")
    network = load_segmenter(folder, card).to(device)
    data = AdaptationData(tiles, gsd / anchor, source[held:], source[:held])
    guard = options.guard and not preset.as_published
    outcome = adapt(network, data, preset, options.method, options.seed, guard, progress.part(0.05, 1))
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
        picture.read(options.source_gsd, progress).at_nearest_anchor(card.anchors, options.preset)
        for picture in pictures[: 2 * preset.tiles]
    ]
    if not holds(tiles, Label.LANDSLIDE):
        raise InputError(f"The labelled set in {options.source} holds no landslide; check its masks.")
    return tiles
