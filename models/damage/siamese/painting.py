"""Damage painted onto intact buildings.

The labelled events are few, and each shows one kind of damage in one kind of town. Painting puts every kind in
every town, so that a network cannot tell the answer from the place.
"""

from __future__ import annotations

import torch
from torch import Tensor

from ...training.batch_rng import BatchRng
from ...training.photometric import displaced, earth_colour, grey, plant_cover, soften, spread_mask
from ..tiles import Kind
from .sampler import PairBatch


def _rubble(picture: Tensor, rng: BatchRng) -> Tensor:
    """Return a texture of rubble: the picture's own colours, shattered and dusted."""
    size = picture.shape[-1]
    shards = torch.cat([rng.field(size, (size // 4, size // 2)) for _ in range(2)], 1)
    shattered = displaced(picture, shards * rng.uniform(3, 10))
    dust = (grey(picture).mean((2, 3), keepdim=True) + 0.05) * rng.factor(0.55, 1.9) * earth_colour(rng, -0.03)
    grain = rng.field(size, (size // 8, size // 4, size // 2)) * rng.uniform(0.05, 0.35)
    return soften(torch.lerp(shattered, dust, rng.uniform(0.2, 0.9)) * grain.exp()).clamp(0, 1)


def paint_ruins(batch: PairBatch, rng: BatchRng, share: float) -> PairBatch:
    """Paint rubble over part of some buildings' roofs, and over all of others'."""
    size = batch.after.shape[-1]
    struck = (batch.kinds == Kind.INTACT) & (batch.by_building(rng) < rng.uniform(0.1, 0.9)) & rng.happens(share)
    fallen = struck & (batch.by_building(rng) < rng.uniform(0.2, 0.8))
    ragged = rng.field(size, (size // 16, size // 8))
    heaps = (spread_mask(fallen, 9) * (3 + ragged) - 0.3).clamp(0, 1)
    holes = ((ragged - 0.1) * 4).clamp(0, 1) * spread_mask(struck, 3)
    cover = torch.maximum(heaps, holes)
    # Wind and waves strew debris between the houses too, which must not count against an intact one.
    strewn = ((ragged - rng.uniform(0.5, 2.5)) * 2).clamp(0, 1) * (batch.kinds < Kind.UNGRADED) * rng.happens(0.4)
    cover = torch.maximum(cover, strewn * struck.any(3, keepdim=True).any(2, keepdim=True))
    kinds = batch.kinds.masked_fill(struck, Kind.SLIGHT).masked_fill(fallen, Kind.DESTROYED)
    return batch._replace(after=torch.lerp(batch.after, _rubble(batch.after, rng), cover), kinds=kinds)


def paint_flood(batch: PairBatch, rng: BatchRng, share: float) -> PairBatch:
    """Paint water or mud over the streets and lawns, around the roofs and the trees."""
    size = batch.after.shape[-1]
    depth = torch.where(rng.happens(share), rng.field(size, (2, 4, 8)) + rng.uniform(-0.5, 2), -9.0)
    smooth = soften(batch.after)
    level = grey(smooth).mean((2, 3), keepdim=True) + 0.02
    light = grey(smooth) / level
    # In a leafy town the water shows only in the gaps, which are the bright places that are not green.
    openness = spread_mask(light.clamp(max=1.4) - 0.5 * plant_cover(smooth), 5)
    spread, mean = torch.std_mean(openness, (2, 3), keepdim=True)
    open_ground = ((openness - mean) / (spread + 0.01) + rng.uniform(-0.3, 1.2)) * 2
    # Outlines fit the later date's roofs only roughly, and a shore that followed them would give the painting away.
    roofs = spread_mask(batch.kinds >= Kind.UNGRADED, 7) * (2.2 + 0.7 * rng.field(size, (size // 16, size // 8)))
    cover = soften((depth * 4).clamp(0, 1) * open_ground.clamp(0, 1) * (1 - roofs).clamp(0, 1))
    tint = torch.cat([rng.uniform(0.9, 1.2), rng.uniform(1, 1.1), rng.uniform(0.7, 0.95)], 1)
    water = level * rng.factor(0.55, 1.6) * tint * light.clamp(0.2, 1) ** rng.uniform(0, 0.6)
    water = water * (1 + 0.03 * rng.field(size, (8, 16, 32))) + (batch.after - smooth) * rng.uniform(0, 0.4)
    after = torch.lerp(batch.after, water.clamp(0, 1), cover * rng.uniform(0.75, 1.3).clamp(max=1))
    intact = batch.kinds == Kind.INTACT
    kinds = batch.kinds.masked_fill(intact & (depth > -0.1), Kind.UNGRADED).masked_fill(
        intact & (depth > 0.3), Kind.DAMAGED
    )
    return batch._replace(after=after, kinds=kinds)


def paint_torn_roofs(batch: PairBatch, rng: BatchRng, share: float) -> PairBatch:
    """Paint wind damage on some roofs: patches of bare boards, dark holes, or a blue tarpaulin."""
    size = batch.after.shape[-1]
    torn = (batch.kinds == Kind.INTACT) & (batch.by_building(rng) < rng.uniform(0.1, 0.7)) & rng.happens(share)
    ragged = rng.field(size, (size // 12, size // 6, size // 3))
    cover = soften(((ragged + batch.by_building(rng) - 0.7) * 3).clamp(0, 1) * (spread_mask(torn, 5) > 0.7))
    level = grey(batch.after).mean((2, 3), keepdim=True) + 0.05
    boards = level * earth_colour(rng, 0) * (0.3 + 2 * batch.by_building(rng))
    tarpaulin = level * torch.cat([rng.uniform(0.5, 1), rng.uniform(1, 1.4), rng.uniform(1.4, 2.1)], 1)
    patch = torch.where(batch.by_building(rng) < 0.15, tarpaulin, boards).clamp(max=1)
    after = torch.lerp(batch.after, patch, cover * rng.uniform(0.4, 0.9))
    return batch._replace(after=after, kinds=batch.kinds.masked_fill(torn, Kind.SLIGHT))
