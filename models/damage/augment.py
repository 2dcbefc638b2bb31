"""What differs between two dates when nothing has happened to the buildings."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from ..chance import Chance
from ..looks import displaced, earth_colour, grey, jitter_colour, jitter_sharpness, plant_cover, soften
from .painting import paint_flood, paint_ruins, paint_torn_roofs
from .sampler import PairBatch
from .tiles import INTACT, NODATA, NUMBERS, SLIGHT, UNGRADED, UNMAPPED


def _nothing_happened(batch: PairBatch, chance: Chance) -> PairBatch:
    """One date twice, also the later one with its ruins, or an intact place backwards in time."""
    buildings, harmed = batch.kinds >= UNGRADED, batch.kinds >= SLIGHT
    intact = batch.kinds.masked_fill(buildings, INTACT)
    # The outlines were drawn on the earlier date, and do not teach what a building looks like on the later one.
    later = intact.masked_fill(batch.kinds < NODATA, UNMAPPED)
    kind = chance.uniform()
    backwards = (kind > 0.85) & ~harmed.any(3, keepdim=True).any(2, keepdim=True)
    batch = batch.where(backwards, PairBatch(batch.after, batch.before, later, batch.numbers))
    batch = batch.where(kind < 0.1, PairBatch(batch.after, batch.after, later, batch.numbers))
    return batch.where(kind < 0.04, PairBatch(batch.before, batch.before, batch.kinds, batch.numbers))


def _transplant(batch: PairBatch, chance: Chance) -> PairBatch:
    """Patches of another crop, so that a building's grade cannot be guessed from its neighbours'."""
    size = batch.before.shape[-1]
    donor = PairBatch(*(part.roll(1, 0) for part in batch))
    donor = donor._replace(numbers=torch.where(donor.numbers > 0, (donor.numbers + 511) % (NUMBERS - 1) + 1, 0))
    patches = (chance.field(size, (3, 6)) > 0.3) & chance.happens(0.3) & (donor.kinds != NODATA)
    return batch.where(patches, donor)


def _other_day(rgb: Tensor, seen: Tensor, chance: Chance) -> Tensor:
    """Season, cloud shadow, haze and sensor."""
    size = rgb.shape[-1]
    dry = grey(rgb) * earth_colour(chance, 0.05) * chance.factor(0.85, 1.3)
    rgb = torch.lerp(rgb, dry, plant_cover(soften(rgb)) * chance.happens(0.15) * chance.uniform(0.3, 0.9))
    sky = chance.field(size, (3, 6, 12))
    rgb = rgb * (1 - ((sky - 0.3) * 3).clamp(0, 1) * chance.happens(0.1) * chance.uniform(0.2, 0.6))
    haze = (chance.happens(0.2) * chance.uniform(0, 0.45) * (1 + 0.3 * sky)).clamp(0, 0.65)
    rgb = torch.lerp(rgb, chance.uniform(0.45, 0.9) * chance.factor(0.92, 1.08, 3), haze)
    rgb = torch.where(chance.happens(0.7), jitter_colour(rgb, seen, chance, 0.8), rgb)
    # The labelled imagery is soft, and an aircraft's or a drone's is not.
    crisp = rgb + (rgb - soften(soften(rgb))) * chance.happens(0.2) * chance.uniform(0.5, 3)
    return torch.where(chance.happens(0.6), jitter_sharpness(crisp, chance), crisp).clamp(0, 1)


def disguise(batch: PairBatch, chance: Chance, paint: bool) -> PairBatch:
    size = batch.before.shape[-1]
    batch = _nothing_happened(batch, chance)
    if paint:
        batch = paint_flood(paint_torn_roofs(paint_ruins(batch, chance, 0.12), chance, 0.14), chance, 0.16)
    batch = _transplant(batch, chance)
    # What alignment leaves: roofs lean differently from another viewpoint.
    lean = torch.cat([chance.field(size, (4, 8)) for _ in range(2)], 1) * chance.uniform(0, 1.2)
    after = displaced(batch.after, lean + chance.normal(2, 1, 1) * chance.uniform(0, 3.5))
    # Interpolation blurs, which must not be a sign of which date this is.
    before = displaced(batch.before, chance.uniform(-0.5, 0.5, 2).expand_as(lean) * chance.happens(0.5))
    gap = functional.interpolate(chance.normal(1, 3, 3), size, mode="bilinear") > 0.9
    kinds = batch.kinds.masked_fill(gap & chance.happens(0.1), NODATA)
    seen = kinds != NODATA
    return PairBatch(
        _other_day(before, seen, chance) * seen, _other_day(after, seen, chance) * seen, kinds, batch.numbers * seen
    )
