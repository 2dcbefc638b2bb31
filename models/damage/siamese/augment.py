"""What differs between two dates when nothing has happened to the buildings."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from ...training.batch_rng import BatchRng
from ...training.photometric import displaced, earth_colour, grey, jitter_colour, jitter_sharpness, plant_cover, soften
from ..tiles import INTACT, NODATA, NUMBERS, SLIGHT, UNGRADED, UNMAPPED
from .painting import paint_flood, paint_ruins, paint_torn_roofs
from .sampler import PairBatch


def _nothing_happened(batch: PairBatch, rng: BatchRng) -> PairBatch:
    """One date twice, also the later one with its ruins, or an intact place backwards in time."""
    buildings, harmed = batch.kinds >= UNGRADED, batch.kinds >= SLIGHT
    intact = batch.kinds.masked_fill(buildings, INTACT)
    # The outlines were drawn on the earlier date, and do not teach what a building looks like on the later one.
    later = intact.masked_fill(batch.kinds < NODATA, UNMAPPED)
    kind = rng.uniform()
    backwards = (kind > 0.85) & ~harmed.any(3, keepdim=True).any(2, keepdim=True)
    batch = batch.where(backwards, PairBatch(batch.after, batch.before, later, batch.numbers))
    batch = batch.where(kind < 0.1, PairBatch(batch.after, batch.after, later, batch.numbers))
    return batch.where(kind < 0.04, PairBatch(batch.before, batch.before, batch.kinds, batch.numbers))


def _transplant(batch: PairBatch, rng: BatchRng) -> PairBatch:
    """Patches of another crop, so that a building's grade cannot be guessed from its neighbours'."""
    size = batch.before.shape[-1]
    donor = PairBatch(*(part.roll(1, 0) for part in batch))
    donor = donor._replace(numbers=torch.where(donor.numbers > 0, (donor.numbers + 511) % (NUMBERS - 1) + 1, 0))
    patches = (rng.field(size, (3, 6)) > 0.3) & rng.happens(0.3) & (donor.kinds != NODATA)
    return batch.where(patches, donor)


def _other_day(rgb: Tensor, seen: Tensor, rng: BatchRng) -> Tensor:
    """Season, cloud shadow, haze and sensor."""
    size = rgb.shape[-1]
    dry = grey(rgb) * earth_colour(rng, 0.05) * rng.factor(0.85, 1.3)
    rgb = torch.lerp(rgb, dry, plant_cover(soften(rgb)) * rng.happens(0.15) * rng.uniform(0.3, 0.9))
    sky = rng.field(size, (3, 6, 12))
    rgb = rgb * (1 - ((sky - 0.3) * 3).clamp(0, 1) * rng.happens(0.1) * rng.uniform(0.2, 0.6))
    haze = (rng.happens(0.2) * rng.uniform(0, 0.45) * (1 + 0.3 * sky)).clamp(0, 0.65)
    rgb = torch.lerp(rgb, rng.uniform(0.45, 0.9) * rng.factor(0.92, 1.08, 3), haze)
    rgb = torch.where(rng.happens(0.7), jitter_colour(rgb, seen, rng, 0.8), rgb)
    # The labelled imagery is soft, and an aircraft's or a drone's is not.
    crisp = rgb + (rgb - soften(soften(rgb))) * rng.happens(0.2) * rng.uniform(0.5, 3)
    return torch.where(rng.happens(0.6), jitter_sharpness(crisp, rng), crisp).clamp(0, 1)


def augment(batch: PairBatch, rng: BatchRng, paint: bool) -> PairBatch:
    size = batch.before.shape[-1]
    batch = _nothing_happened(batch, rng)
    if paint:
        batch = paint_flood(paint_torn_roofs(paint_ruins(batch, rng, 0.12), rng, 0.14), rng, 0.16)
    batch = _transplant(batch, rng)
    # What alignment leaves: roofs lean differently from another viewpoint.
    lean = torch.cat([rng.field(size, (4, 8)) for _ in range(2)], 1) * rng.uniform(0, 1.2)
    after = displaced(batch.after, lean + rng.normal(2, 1, 1) * rng.uniform(0, 3.5))
    # Interpolation blurs, which must not be a sign of which date this is.
    before = displaced(batch.before, rng.uniform(-0.5, 0.5, 2).expand_as(lean) * rng.happens(0.5))
    gap = functional.interpolate(rng.normal(1, 3, 3), size, mode="bilinear") > 0.9
    kinds = batch.kinds.masked_fill(gap & rng.happens(0.1), NODATA)
    seen = kinds != NODATA
    return PairBatch(
        _other_day(before, seen, rng) * seen, _other_day(after, seen, rng) * seen, kinds, batch.numbers * seen
    )
