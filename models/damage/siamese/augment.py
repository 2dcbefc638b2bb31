"""Augmentation of pairs: other arrangements of buildings, and what differs between dates when nothing has happened."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from ...training.batch_rng import BatchRng
from ...training.photometric import (
    diffuse_light,
    displaced,
    earth_colour,
    grey,
    jitter_colour,
    jitter_sharpness,
    jpeg_artefacts,
    plant_cover,
    soften,
    spread_mask,
    underexpose,
)
from ..tiles import Kind
from .painting import paint_flood, paint_ruins, paint_torn_roofs
from .sampler import PairBatch


def _anywhere(mask: Tensor) -> Tensor:
    return mask.flatten(1).any(1).view(-1, 1, 1, 1)


def _nothing_happened(batch: PairBatch, rng: BatchRng) -> PairBatch:
    """Make some pairs unchanged: one date twice, even the later one with its ruins, or an intact pair reversed."""
    intact = batch.kinds.masked_fill(batch.kinds >= Kind.UNGRADED, Kind.INTACT).masked_fill(
        batch.kinds == Kind.UNMAPPED, Kind.UNHARMED
    )
    kind = rng.uniform()
    backwards = (kind > 0.75) & ~_anywhere((batch.kinds >= Kind.SLIGHT) | (batch.kinds == Kind.UNMAPPED))
    batch = batch.where(backwards, batch._replace(before=batch.after, after=batch.before))
    batch = batch.where(kind < 0.06, batch._replace(after=batch.before, kinds=intact))
    return batch.where((kind > 0.06) & (kind < 0.1), batch._replace(before=batch.after, same_date=~batch.same_date))


def _transplant(batch: PairBatch, rng: BatchRng) -> PairBatch:
    """Paste in patches of another crop, so that a building's grade cannot be guessed from its neighbours'."""
    donor = batch.donor(1)
    patches = (rng.field(batch.before.shape[-1], (3, 6)) > 0.3) & rng.happens(0.25) & (donor.kinds != Kind.NODATA)
    return batch.where(patches, donor)


def _crowd(batch: PairBatch, rng: BatchRng) -> PairBatch:
    """Copy the crop's own roofs between and against the others. Few labelled towns are built wall to wall."""
    chosen = rng.happens(0.25)
    for turns in (1, 2):
        donor = PairBatch(*(part.rot90(turns, (2, 3)) for part in batch.donor(0)))
        batch = batch.where(chosen & (donor.kinds >= Kind.UNGRADED) & (batch.kinds == Kind.GROUND), donor)
    return batch


def _paste_ruins(batch: PairBatch, rng: BatchRng) -> PairBatch:
    """Paste real ruins, with their debris, into another crop."""
    donor = batch.donor(2)
    cover = (spread_mask(donor.kinds == Kind.DESTROYED, 13) * 4).clamp(max=1) * (
        rng.happens(0.3) & (batch.kinds != Kind.NODATA)
    )
    cover = cover * ((donor.kinds != Kind.NODATA) & (donor.same_date == batch.same_date))
    return batch.where(cover > 0.5, donor)._replace(
        before=torch.lerp(batch.before, donor.before, cover), after=torch.lerp(batch.after, donor.after, cover)
    )


def compose(batch: PairBatch, rng: BatchRng, paint: bool) -> PairBatch:
    """Rearrange what the crops show. With `paint`, add made-up damage."""
    size = batch.before.shape[-1]
    batch = _nothing_happened(batch, rng)
    if paint:
        painted = paint_flood(paint_torn_roofs(paint_ruins(_crowd(batch, rng), rng, 0.08), rng, 0.12), rng, 0.12)
        batch = _paste_ruins(painted.where(batch.same_date, batch), rng)
    batch = _transplant(batch, rng)
    # What alignment leaves: roofs lean differently from another viewpoint.
    lean = torch.cat([rng.field(size, (4, 8)) for _ in range(2)], 1) * rng.uniform(0, 1.5)
    offsets = lean + rng.normal(2, 1, 1) * rng.uniform(0, 3.5)
    # Crops of even place train the finder on the earlier date and the rest on the later, so that date stays put.
    finds_before = (torch.arange(rng.count, device=rng.device) % 2 == 0).view(-1, 1, 1, 1)
    # Interpolation blurs, which must not be a sign of which date this is.
    nudge = rng.uniform(-0.5, 0.5, 2).expand_as(lean) * rng.happens(0.5)
    before = displaced(batch.before, torch.where(finds_before, nudge, offsets))
    after = displaced(batch.after, torch.where(finds_before, offsets, nudge))
    gap = functional.interpolate(rng.normal(1, 3, 3), size, mode="bilinear") > 0.9
    kinds = batch.kinds.masked_fill(gap & rng.happens(0.1), Kind.NODATA)
    seen = kinds != Kind.NODATA
    return PairBatch(before * seen, after * seen, kinds, batch.numbers * seen, batch.same_date)


def _cast_shadows(rgb: Tensor, buildings: Tensor, rng: BatchRng) -> Tensor:
    """Draw the shadows of a low sun behind the outlined buildings."""
    size = rgb.shape[-1]
    shadow, reach = buildings.float(), rng.normal(2, 1, 1).expand(-1, -1, size, size) * rng.uniform(2, 7)
    for stretch in (1, 2):
        shadow = torch.maximum(shadow, displaced(shadow, reach * stretch))
    depth = rng.happens(0.12) * rng.uniform(0.4, 0.8) * torch.cat([rng.uniform(1, 1.05), rng.uniform(0.9, 1, 2)], 1)
    return rgb * (1 - depth * soften(shadow * ~buildings))


def _other_day(rgb: Tensor, kinds: Tensor, rng: BatchRng) -> Tensor:
    """Change one date's season, sun, cloud shadow, haze, sensor and compression."""
    size, seen = rgb.shape[-1], kinds != Kind.NODATA
    dry = grey(rgb) * earth_colour(rng, 0.05) * rng.factor(0.85, 1.3)
    rgb = torch.lerp(rgb, dry, plant_cover(soften(rgb)) * rng.happens(0.15) * rng.uniform(0.3, 0.9))
    sky = rng.field(size, (3, 6, 12))
    rgb = _cast_shadows(rgb, kinds >= Kind.UNGRADED, rng)
    rgb = rgb * (1 - ((sky - 0.3) * 3).clamp(0, 1) * rng.happens(0.1) * rng.uniform(0.2, 0.6))
    haze = (rng.happens(0.2) * rng.uniform(0, 0.55) * (1 + 0.3 * sky)).clamp(0, 0.7)
    rgb = torch.lerp(rgb, rng.uniform(0.45, 0.9) * rng.factor(0.92, 1.08, 3), haze)
    rgb = torch.where(rng.happens(0.7), jitter_colour(rgb, seen, rng, 0.8), rgb)
    rgb = torch.where(rng.happens(0.06), grey(rgb * rng.factor(0.8, 1.25, 3)), rgb)
    # The labelled imagery is soft, and an aircraft's or a drone's is not.
    crisp = rgb + (rgb - soften(soften(rgb))) * rng.happens(0.2) * rng.uniform(0.5, 3)
    rgb = rng.changed(crisp, 0.4, jitter_sharpness).clamp(0, 1)
    rgb = rng.changed(rng.changed(rgb, 0.22, diffuse_light), 0.3, jpeg_artefacts)
    return underexpose(rgb, rng, 0.06, 0.12) * seen


def photometric(batch: PairBatch, rng: BatchRng) -> PairBatch:
    """Change how each date looks, apart from the other."""
    after = _other_day(batch.after, batch.kinds, rng)
    # Coarse pixels that were enlarged show no damage, and must not be taken for some.
    blurred = rng.happens(0.02)
    coarse = functional.interpolate(functional.avg_pool2d(after, 8), scale_factor=8.0, mode="bilinear")
    return batch._replace(
        before=_other_day(batch.before, batch.kinds, rng),
        after=torch.where(blurred, coarse * (batch.kinds != Kind.NODATA), after),
        kinds=batch.kinds.masked_fill(blurred & (batch.kinds >= Kind.SLIGHT), Kind.UNGRADED),
    )
