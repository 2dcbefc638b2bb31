"""Self-training on a sample of scenes. It imports torch, which a default run on a CPU does without."""

from __future__ import annotations

import itertools
import random
import statistics
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...core.anchors import nearest_anchor
from ...core.errors import InputError
from ...core.jobs.landslides import AdaptationOptions
from ...core.model_card import AFTER, ModelCard, read_card
from ...core.progress import Progress
from ...models.landslide.network import load_segmenter, save_segmenter
from ...models.landslide.scalar.adaptation import adapt
from ...models.landslide.scalar.chips import load_chips
from ...models.landslide.scalar.colour import correct_colours
from ...models.landslide.scalar.guard import Predict, Predictions
from ...models.landslide.scalar.outcome import Outcome
from ...models.landslide.scalar.scene_calibration import try_colour_correction, try_colour_model
from ...models.landslide.scalar.self_training import PRESETS, AdaptationData, Preset
from ...models.landslide.scoring import tile_logits
from ...models.landslide.tiles import Label, Tile, holds
from ...models.runtime.devices import pick_device
from ...models.runtime.portable import ModelFolder
from .picture_folders import find_pictures
from .sampling import Target, sample_tiles


def self_train_model(
    targets: Sequence[Target], model: ModelFolder, options: AdaptationOptions, made: Path, progress: Progress
) -> tuple[ModelFolder, Outcome] | None:
    """Return the model to map with, and the outcome. New weights are saved in `made`. None if there is no imagery."""
    preset, device = PRESETS[options.preset], pick_device(options.device)
    card = replace(model.card, half_size_view=False) if preset.as_published else model.card
    gsd = statistics.median(stack.scenes[AFTER].gsd for stack, _ in targets)
    anchor = nearest_anchor(gsd, card.anchors)
    source = _labelled_set(options, card, preset, progress) if options.source else load_chips(model.folder, anchor)
    held, guard = len(source) // 5 if preset.as_published else 0, options.guard and not preset.as_published
    tiles = sample_tiles(targets, preset.tiles, preset.tile, options.seed, progress)
    if not tiles:
        return None
    method = "loc" if options.method == "auto" else options.method
    progress.log(
        f"Self-training on {device}: {method}, {options.preset} preset, seed {options.seed}, "
        f"{len(tiles)} tile(s), {len(source)} labelled source tile(s)."
    )
    network, pool = load_segmenter(model.folder, card).to(device), tiles[: preset.calibration_tiles]

    def predictor(candidate: ModelCard) -> Predict:
        return lambda rgb: tile_logits(network, correct_colours(rgb, candidate.colour_correction))

    if guard:
        card, so_far = try_colour_correction(card, predictor, pool)
        # What rules out a colour model, such as bare ground of the flagged colour, rules out self-training too.
        so_far = so_far._replace(checks=[each for each in try_colour_model(card, so_far)[1].checks if not each.passed])
    else:
        so_far = Outcome([], [], pool, before := Predictions.of(predictor(card), pool), before)
    tiles = [replace(tile, rgb=correct_colours(tile.rgb, card.colour_correction)) for tile in tiles]
    data = AdaptationData(tiles, gsd / anchor, source[held:], source[:held])
    outcome = adapt(network, data, so_far, preset, method, options.seed, guard, progress)
    if outcome.done == so_far.done:
        return ModelFolder(model.folder, card), outcome
    save_segmenter(made, card, network)
    return ModelFolder(made, read_card(made)), outcome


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
