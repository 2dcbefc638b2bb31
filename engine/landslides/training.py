"""The "Train a landslide model" job."""

from __future__ import annotations

import hashlib
import math
import statistics
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from ...core.anchors import anchors_for, nearest_anchor
from ...core.errors import InputError, OptionError
from ...core.inputs.sources import file_name
from ...core.jobs.landslides import TrainOptions
from ...core.model_card import LIGHT_FPN, STRIDE, ModelCard, model_label
from ...core.progress import Progress
from ...models.landslide.network import Segmenter, load_segmenter, save_segmenter
from ...models.landslide.scalar.chips import save_chips
from ...models.landslide.scoring import pooled_iou
from ...models.landslide.tiles import TileGroup
from ...models.landslide.training import Batches, PaperBatches, train
from ...models.runtime.cache import cache_folder
from ...models.runtime.devices import pick_device
from ...models.training.loop import Schedule
from ..output.outputs import new_model_folder, plan_outputs
from .anchoring import TOO_COARSE, open_model
from .training_set import TrainingSet, read_training_set

# Finer pixels show a network leaves and stones, and too little of a landslide at once.
FINEST_ANCHOR = 0.4
# Chips are cut from at most so many tiles, which are all held at the anchor for it.
_CHIP_TILES = 500


def train_landslide_model(options: TrainOptions, progress: Progress) -> dict[str, Any]:
    """Save a model that is trained on the user's inventory, and return its IoU on the held-back ground."""
    options, is_paper = _completed(options), options.preset == "paper"
    places = plan_outputs(options)
    device = pick_device(options.device)
    folder, parent = open_model(options.model)
    finest_anchor = 0 if is_paper else FINEST_ANCHOR if options.architecture else min(parent.anchors)
    data = read_training_set(options, finest_anchor, progress)
    card = _new_card(options, data, folder, parent)
    torch.manual_seed(options.seed)
    if options.architecture:
        progress.log(f"Starting {card.architecture} from the ImageNet weights of {card.encoder}.")
    network = (Segmenter(card, pretrained=True) if options.architecture else load_segmenter(folder, card)).to(device)
    progress.log(
        f"Device: {device}. Anchors: {card.anchors} m. {len(data.train):,} tile(s) to train on, "
        f"{len(data.validation):,} held back."
    )

    schedule = _schedule(options, len(data.train))
    validation = [tile.at_nearest_anchor(card.anchors, options.preset) for tile in data.validation]
    figures = {"starting_iou": pooled_iou(network, validation)} if validation and card.parent else {}
    card = replace(card, training=asdict(schedule) | {"preset": options.preset})
    checkpoint = cache_folder("checkpoints") / f"{_run_key(card, data)}.safetensors"
    batches = (
        PaperBatches(data.train, card.anchors[0], schedule, network.mean.device)
        if is_paper
        else Batches([TileGroup(data.train)], card.anchors, schedule, network.mean.device)
    )
    iou = train(network, batches, checkpoint, progress, validation)
    if iou is not None:
        figures["validation_iou"] = iou
        if iou < figures.get("starting_iou", 0):
            progress.warn(
                f"The starting model does better on the held-back ground (IoU {figures['starting_iou']:.3f}); "
                "keep using it, or train for more steps."
            )
    with new_model_folder(places["output"]) as staging:
        save_segmenter(staging, replace(card, metrics=figures), network)
        spread = data.train[:: math.ceil(len(data.train) / _CHIP_TILES)]
        save_chips(staging, [tile.at_nearest_anchor(card.anchors, options.preset) for tile in spread])
    checkpoint.unlink(missing_ok=True)
    progress.on_percent(100)
    return figures


def _completed(options: TrainOptions) -> TrainOptions:
    """Return the options with the paper's network, if the preset asks for it. Refuse those that contradict."""
    if options.architecture and options.model:
        raise OptionError(
            "A run starts from a model or from an architecture's ImageNet weights; give only one of the two."
        )
    if options.preset == "paper" and not options.model:
        architecture = options.architecture or "Segformer"
        encoder = options.encoder or ("mit_b2" if architecture.lower() == "segformer" else None)
        return replace(options, architecture=architecture, encoder=encoder)
    if options.encoder and not options.architecture:
        raise OptionError(
            "An encoder needs an architecture; give 'Architecture' (--architecture) too, such as Segformer."
        )
    if options.target_gsd and options.preset != "paper":
        raise OptionError(
            "Only the paper preset trains for one resolution; choose it (--preset paper), "
            "or leave out 'Ground resolution to be mapped' (--target-gsd)."
        )
    return options


def _new_card(options: TrainOptions, data: TrainingSet, folder: Path, parent: ModelCard) -> ModelCard:
    name = Path(options.output).absolute().name
    sources = [raster.path for raster in options.images] + ([options.folder] if options.folder else [])
    credit = f"Trained on {', '.join(map(file_name, sources))}"
    if options.architecture:
        encoder = options.encoder or (parent.encoder if options.architecture == LIGHT_FPN else "tu-resnet18")
        anchors = anchors_for([max(gsd, FINEST_ANCHOR) for gsd in data.source_gsds])
        card = ModelCard(name, options.architecture, encoder, anchors, data.source_gsds, credits=[credit])
        card = card.with_usual_tiling()
    elif max(data.source_gsds) > TOO_COARSE * max(parent.anchors):
        raise InputError(
            f"{max(data.source_gsds):g} m pixels are too coarse for {parent.name}; "
            "give an architecture, to start afresh."
        )
    else:
        card = replace(
            parent.uncalibrated,
            name=name,
            source_gsds=sorted({*parent.source_gsds, *data.source_gsds}),
            credits=[*parent.credits, credit],
            parent=model_label(folder, parent),
        )
    if options.preset != "paper":
        return card
    target_gsd = options.target_gsd or statistics.median(tile.gsd for tile in data.train)
    return replace(card, anchors=[nearest_anchor(target_gsd, data.source_gsds)], half_size_view=False)


def _schedule(options: TrainOptions, tiles: int) -> Schedule:
    """Return the preset's schedule, with whatever the user gave in place of its values."""
    is_paper = options.preset == "paper"
    batch, crop, rate, head_factor = (16, 512, 6e-5, 10) if is_paper else (12, 192, 2e-4, 4)
    batch, crop, rate = options.batch or batch, options.crop or crop, options.rate or rate
    steps = options.steps or (math.ceil(PaperBatches.EPOCHS * tiles / batch) if is_paper else 1000)
    return Schedule(steps, batch, crop // STRIDE * STRIDE, rate, head_factor * rate, options.seed, restyle=not is_paper)


def _run_key(card: ModelCard, data: TrainingSet) -> str:
    """Return a checkpoint's name. It ignores the output, since QGIS names a new temporary folder for every run."""
    digest = hashlib.sha256(repr(replace(card, name="")).encode())
    for tile in data.train + data.validation:
        digest.update(tile.rgb.tobytes() + tile.labels.tobytes() + repr(tile.gsd).encode())
    return digest.hexdigest()[:24]
