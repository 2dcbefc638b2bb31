"""The "Train a landslide model" job."""

from __future__ import annotations

import hashlib
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from ...core.anchors import anchors_for
from ...core.errors import InputError, OptionError
from ...core.jobs.landslides import TrainOptions
from ...core.model_card import LIGHT_FPN, STRIDE, ModelCard, model_label
from ...core.progress import Progress
from ...core.sources import file_name
from ...models.landslide.network import Segmenter, load_segmenter, save_segmenter
from ...models.landslide.scalar.chips import save_chips
from ...models.landslide.scoring import pooled_iou
from ...models.landslide.tiles import TileGroup
from ...models.landslide.training import Batches, train
from ...models.runtime.cache import cache_folder
from ...models.runtime.devices import pick_device
from ...models.training.loop import Schedule
from ..output.outputs import new_model_folder, plan_outputs
from .anchoring import TOO_COARSE, open_model
from .training_set import TrainingSet, read_training_set

# Finer pixels show a network leaves and stones, and too little of a landslide at once.
FINEST_ANCHOR = 0.4


def train_landslide_model(options: TrainOptions, progress: Progress) -> dict[str, Any]:
    if options.architecture and options.model:
        raise OptionError(
            "A run starts from a model or from an architecture's ImageNet weights; give only one of the two."
        )
    if options.encoder and not options.architecture:
        raise OptionError(
            "An encoder needs an architecture; give 'Architecture' (--architecture) too, such as Segformer."
        )
    places = plan_outputs(options)
    device = pick_device(options.device)
    folder, parent = open_model(options.model)
    data = read_training_set(options, FINEST_ANCHOR if options.architecture else min(parent.anchors), progress)
    name = Path(options.output).absolute().name
    sources = [raster.path for raster in options.images] + ([options.folder] if options.folder else [])
    credit = f"Trained on {', '.join(map(file_name, sources))}"
    torch.manual_seed(options.seed)
    if options.architecture:
        encoder = options.encoder or (parent.encoder if options.architecture == LIGHT_FPN else "tu-resnet18")
        anchors = anchors_for([max(gsd, FINEST_ANCHOR) for gsd in data.source_gsds])
        card = ModelCard(
            name, options.architecture, encoder, anchors, data.source_gsds, credits=[credit]
        ).with_usual_tiling()
        progress.log(f"Starting {card.architecture} from the ImageNet weights of {encoder}.")
        network = Segmenter(card, pretrained=True).to(device)
    else:
        if max(data.source_gsds) > TOO_COARSE * max(parent.anchors):
            raise InputError(
                f"{max(data.source_gsds):g} m pixels are too coarse for {parent.name}; "
                "give an architecture, to start afresh."
            )
        card = replace(
            parent,
            name=name,
            source_gsds=sorted({*parent.source_gsds, *data.source_gsds}),
            credits=[*parent.credits, credit],
            parent=model_label(folder, parent),
        )
        network = load_segmenter(folder, parent).to(device)
    progress.log(
        f"Device: {device}. Anchors: {card.anchors} m. {len(data.train):,} tile(s) to train on, "
        f"{len(data.validation):,} held back."
    )

    schedule = Schedule(
        options.steps, options.batch, options.crop // STRIDE * STRIDE, options.rate, 4 * options.rate, options.seed
    )
    validation = [tile.at_nearest_anchor(card.anchors) for tile in data.validation]
    figures = {"starting_iou": pooled_iou(network, validation)} if validation and card.parent else {}
    checkpoint = cache_folder("checkpoints") / f"{_run_key(card, schedule, data)}.safetensors"
    batches = Batches([TileGroup(data.train)], card.anchors, schedule, network.mean.device)
    iou = train(network, batches, checkpoint, progress, validation)
    if iou is not None:
        figures["validation_iou"] = iou
        if iou < figures.get("starting_iou", 0):
            progress.warn(
                f"The starting model does better on the held-back ground (IoU {figures['starting_iou']:.3f}); "
                "keep using it, or train for more steps."
            )
    with new_model_folder(places["output"]) as staging:
        save_segmenter(staging, replace(card, metrics=figures, training=asdict(schedule)), network)
        save_chips(staging, [tile.at_nearest_anchor(card.anchors) for tile in data.train])
    checkpoint.unlink(missing_ok=True)
    progress.on_percent(100)
    return figures


def _run_key(card: ModelCard, schedule: Schedule, data: TrainingSet) -> str:
    """Leaves out where the model goes: QGIS names a new temporary folder for every run."""
    digest = hashlib.sha256(repr((replace(card, name=""), schedule)).encode())
    for tile in data.train + data.validation:
        digest.update(tile.rgb.tobytes() + tile.labels.tobytes() + repr(tile.gsd).encode())
    return digest.hexdigest()[:24]
