"""SCALAR's self-training: an averaged teacher labels the scene, and a student learns it with ClassMix.

SCALAR, section 2.1. The `paper` preset has the settings of its section 3.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from ....core.progress import Progress
from ...training.batch_rng import BatchRng
from ...training.optimiser import Learner, copy_weights, mixed_precision
from ...training.photometric import jitter_colour, jitter_sharpness
from ..augment import black_out_nodata, mosaic, paste_landslides
from ..network import Segmenter
from ..sampler import Batch, CropSampler
from ..scoring import pooled_iou, segmentation_loss, valid_logits
from ..tiles import Label, Tile, TileGroup
from .calibration import Retention, histogram, retention


@dataclass(frozen=True)
class Preset:
    epochs: int
    steps: int
    warm_up: int
    batch: int  # target crops a step; as many source crops go with them
    crop: int
    encoder_rate: float
    head_rate: float
    decay: float
    tiles: int  # sampled from the scenes
    tile: int
    calibration_pixels: int
    validates: bool  # source validation picks the epoch to keep
    frozen: float  # the share of the encoder's tensors, from the input on, that stays as it is
    jitter: float
    source_weight: float
    pastes_own: bool  # also with a source, paste the teacher's surest landslides between the target's crops


PRESETS = {
    # In so few steps, strong jitter and a fast teacher only spread the labels over the background.
    "quick": Preset(
        epochs=5,
        steps=140,
        warm_up=3,
        batch=4,
        crop=128,
        encoder_rate=1.5e-4,
        head_rate=1.5e-4,
        decay=0.99,
        tiles=96,
        tile=256,
        calibration_pixels=1_500_000,
        validates=False,
        frozen=0.2,
        jitter=0.1,
        source_weight=0.3,
        pastes_own=True,
    ),
    "paper": Preset(
        epochs=10,
        steps=8350,
        warm_up=200,
        batch=8,
        crop=512,
        encoder_rate=3e-5,
        head_rate=3e-4,
        decay=0.999,
        tiles=1024,
        tile=512,
        calibration_pixels=4_000_000,
        validates=True,
        frozen=0,
        jitter=1,
        source_weight=1,
        pastes_own=False,
    ),
}


class Epoch(NamedTuple):
    counts: np.ndarray
    rule: Retention


@dataclass(frozen=True)
class AdaptationData:
    """All at the model's anchors. The target's labels say only where it has data."""

    target: Sequence[Tile]
    gsd_over_anchor: float
    source: Sequence[Tile] = ()
    source_validation: Sequence[Tile] = ()


def calibration_tiles(tiles: Sequence[Tile], pixels: int) -> Sequence[Tile]:
    """Return the first of the shuffled tiles, up to so many pixels."""
    return tiles[: max(1, int(np.searchsorted(np.cumsum([tile.labels.size for tile in tiles]), pixels, "right")))]


def self_train(
    network: Segmenter, data: AdaptationData, preset: Preset, method: str, seed: int, progress: Progress
) -> list[Epoch]:
    """Adapt `network` in place."""
    device = network.mean.device
    targets = CropSampler([TileGroup(data.target)], device, seed)
    sources = CropSampler([TileGroup(data.source)], device, seed, landslide_share=0.5) if data.source else None
    encoder = list(network.get_submodule("body.encoder").parameters())
    for weight in encoder[: round(preset.frozen * len(encoder))]:
        weight.requires_grad_(False)
    # Batch norm stays frozen: a few crops of one scene are no sample of anything.
    learner = Learner(network.eval(), preset.encoder_rate, preset.head_rate, preset.steps, preset.warm_up, preset.decay)
    teacher, fixed_tiles = learner.average, calibration_tiles(data.target, preset.calibration_pixels)
    epochs, best_iou, best = [], -1.0, {}
    for steps in np.array_split(np.arange(preset.steps), preset.epochs):
        counts = histogram(valid_logits(teacher, fixed_tiles))
        rule = retention(method, counts, data.gsd_over_anchor)
        epochs.append(Epoch(counts, rule))
        for step in steps.tolist():
            progress.advance(step / preset.steps)
            rng = BatchRng(seed, step, preset.batch, device)
            source = mosaic(sources.draw(rng, preset.crop, mirror_share=0.5), rng) if sources else None
            batches = [source] if source else []
            if rule.threshold_logit is not None and (source is None or step >= preset.warm_up):
                batches.append(_mix(teacher, targets.draw(rng, preset.crop), source, rule, rng, preset))
            if batches:
                views = [_strong_view(batch, rng, preset.jitter) for batch in batches]
                with mixed_precision(device):
                    logits = network.predict(
                        torch.cat([view.rgb for view in views]).contiguous(memory_format=torch.channels_last)
                    )
                losses = [segmentation_loss(part, view.labels) for part, view in zip(logits.split(preset.batch), views)]
                losses[0] = losses[0] * (preset.source_weight if source else 1)
                learner.step(torch.stack(losses).sum(), step)
        iou = pooled_iou(network, data.source_validation)
        if iou >= best_iou:
            best_iou, best = iou, copy_weights(network)
    network.load_state_dict(best)
    return epochs


def _mix(
    teacher: Segmenter, target: Batch, source: Batch | None, rule: Retention, rng: BatchRng, preset: Preset
) -> Batch:
    weak = (target.rgb * rng.factor(0.9, 1.1)).clamp(max=1)
    with torch.no_grad(), mixed_precision(rng.device):
        logits = teacher.predict(weak.contiguous(memory_format=torch.channels_last))
    labelled = Batch(target.rgb, rule.label(logits, target.labels))
    everywhere = rng.happens(1)
    if source is None or preset.pastes_own:
        surest = Batch(target.rgb, rule._replace(above=rule.above + 1).label(logits, target.labels))
        for neighbour in (1, 2):
            labelled = paste_landslides(labelled, surest.rolled(neighbour), everywhere)
    return paste_landslides(labelled, source, everywhere) if source else labelled


def _strong_view(batch: Batch, rng: BatchRng, strength: float) -> Batch:
    recoloured = jitter_colour(batch.rgb, batch.labels != Label.NODATA, rng, strength)
    return black_out_nodata(jitter_sharpness(recoloured, rng), batch.labels)
