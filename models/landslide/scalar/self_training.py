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
from ..augment import black_out_nodata, paste_landslides
from ..network import Segmenter
from ..sampler import Batch, CropSampler, EpochSampler, weak_view
from ..scoring import pooled_iou, segmentation_loss, valid_logits
from ..tiles import Label, Tile, TileGroup
from .calibration import Retention, pooled_histogram, retention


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
    calibration_tiles: int  # the first so many of the shuffled sample are LOC's fixed pool
    calibration_pixels: int  # drawn from the pool afresh for each epoch
    frozen: float  # the share of the encoder's tensors, from the input on, that stays as it is
    jitter: float
    source_weight: float
    # The paper's loader and batch norm, and source validation picks the epoch. No guard or half-size view, and
    # the teacher's surest landslides are pasted between the target's crops only if there is no source.
    as_published: bool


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
        calibration_tiles=96,
        calibration_pixels=1_500_000,
        frozen=0.2,
        jitter=0.1,
        source_weight=0.3,
        as_published=False,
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
        calibration_tiles=256,
        calibration_pixels=4_000_000,
        frozen=0,
        jitter=1,
        source_weight=1,
        as_published=True,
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


def self_train(
    network: Segmenter, data: AdaptationData, preset: Preset, method: str, seed: int, progress: Progress
) -> list[Epoch]:
    """Adapt `network` in place."""
    device = network.mean.device
    targets = _sampler(data.target, preset, device, seed)
    sources = _sampler(data.source, preset, device, seed + 1) if data.source else None
    encoder = list(network.get_submodule("body.encoder").parameters())
    for weight in encoder[: round(preset.frozen * len(encoder))]:
        weight.requires_grad_(False)
    learner = Learner(network, preset.encoder_rate, preset.head_rate, preset.steps, preset.warm_up, preset.decay)
    teacher, pool, pixel_rng = learner.average, data.target[: preset.calibration_tiles], np.random.default_rng(seed)
    torch.manual_seed(seed)  # For dropout.
    epochs, best_iou, best = [], -1.0, {}
    for steps in np.array_split(np.arange(preset.steps), preset.epochs):
        counts = pooled_histogram(valid_logits(teacher, pool, progress), preset.calibration_pixels, pixel_rng)
        rule = retention(method, counts, data.gsd_over_anchor)
        epochs.append(Epoch(counts, rule))
        # Otherwise batch norm stays frozen: a few small crops of one scene are no sample of anything.
        network.train(preset.as_published)
        for step in steps.tolist():
            progress.advance(step / preset.steps)
            rng = BatchRng(seed, step, preset.batch, device)
            source = weak_view(sources.draw(rng, preset.crop), rng) if sources else None
            terms = [(preset.source_weight, source)] if source else []
            if step >= preset.warm_up if source else rule.threshold_logit is not None:
                mixed = _mix(teacher, weak_view(targets.draw(rng, preset.crop), rng), source, rule, rng, preset)
                terms.append((1.0, _strong_view(mixed, rng, preset.jitter)))
            if terms:
                learner.step(torch.stack([weight * _loss(network, batch) for weight, batch in terms]).sum(), step)
        iou = pooled_iou(network.eval(), data.source_validation)
        if iou >= best_iou:
            best_iou, best = iou, copy_weights(network)
    network.load_state_dict(best)
    return epochs


def _sampler(tiles: Sequence[Tile], preset: Preset, device: torch.device, seed: int) -> CropSampler | EpochSampler:
    if preset.as_published:
        return EpochSampler(tiles, seed)
    return CropSampler([TileGroup(tiles)], device, seed, landslide_share=0.5)


def _loss(network: Segmenter, batch: Batch) -> torch.Tensor:
    with mixed_precision(batch.rgb.device):
        logits = network.predict(batch.rgb.contiguous(memory_format=torch.channels_last))
    return segmentation_loss(logits, batch.labels)


def _mix(
    teacher: Segmenter, target: Batch, source: Batch | None, rule: Retention, rng: BatchRng, preset: Preset
) -> Batch:
    """Return the target with the teacher's labels, and with landslides pasted in (ClassMix)."""
    with torch.no_grad(), mixed_precision(rng.device):
        logits = teacher.predict(target.rgb)
    mixed = Batch(target.rgb, rule.label(logits, target.labels))
    if source is None or not preset.as_published:
        surest = Batch(target.rgb, rule._replace(above=rule.above + 1).label(logits, target.labels))
        everywhere = rng.happens(1)
        for neighbour in (1, 2):
            mixed = paste_landslides(mixed, surest.rolled(neighbour), everywhere)
    return (
        mixed.where((source.labels == Label.LANDSLIDE) & (target.labels != Label.NODATA), source) if source else mixed
    )


def _strong_view(batch: Batch, rng: BatchRng, strength: float) -> Batch:
    recoloured = jitter_colour(batch.rgb, batch.labels != Label.NODATA, rng, strength)
    return black_out_nodata(jitter_sharpness(recoloured, rng), batch.labels)
