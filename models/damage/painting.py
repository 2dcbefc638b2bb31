"""Damage painted onto intact buildings.

The labelled events are few, and each shows one kind of damage in one kind of town. Painting puts every kind in
every town, so that a network cannot tell the answer from the place.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from ..chance import Chance
from ..looks import displaced, earth_colour, grey, plant_cover, soften
from .sampler import PairBatch
from .tiles import DAMAGED, DESTROYED, INTACT, SLIGHT, UNGRADED


def _spread(mask: Tensor, side: int) -> Tensor:
    across = functional.avg_pool2d(mask.float(), (1, side), 1, (0, side // 2))
    return functional.avg_pool2d(across, (side, 1), 1, (side // 2, 0))


def _rubble(picture: Tensor, chance: Chance) -> Tensor:
    """The picture's own colours, shattered and dusted."""
    size = picture.shape[-1]
    shards = torch.cat([chance.field(size, (size // 4, size // 2)) for _ in range(2)], 1)
    shattered = displaced(picture, shards * chance.uniform(3, 10))
    dust = (grey(picture).mean((2, 3), keepdim=True) + 0.05) * chance.factor(0.55, 1.9) * earth_colour(chance, -0.03)
    grain = chance.field(size, (size // 8, size // 4, size // 2)) * chance.uniform(0.05, 0.35)
    return soften(torch.lerp(shattered, dust, chance.uniform(0.2, 0.9)) * grain.exp()).clamp(0, 1)


def paint_ruins(batch: PairBatch, chance: Chance, share: float) -> PairBatch:
    """Some buildings lose part of their roof, and some all of it."""
    size = batch.after.shape[-1]
    struck = (batch.kinds == INTACT) & (batch.by_building(chance) < chance.uniform(0.1, 0.9)) & chance.happens(share)
    fallen = struck & (batch.by_building(chance) < chance.uniform(0.2, 0.8))
    ragged = chance.field(size, (size // 16, size // 8))
    heaps = (_spread(fallen, 9) * (3 + ragged) - 0.3).clamp(0, 1)
    holes = ((ragged - 0.1) * 4).clamp(0, 1) * _spread(struck, 3)
    cover = torch.maximum(heaps, holes)
    # Wind and waves strew debris between the houses too, which must not count against an intact one.
    strewn = ((ragged - chance.uniform(0.5, 2.5)) * 2).clamp(0, 1) * (batch.kinds < UNGRADED) * chance.happens(0.4)
    cover = torch.maximum(cover, strewn * struck.any(3, keepdim=True).any(2, keepdim=True))
    kinds = batch.kinds.masked_fill(struck, SLIGHT).masked_fill(fallen, DESTROYED)
    return batch._replace(after=torch.lerp(batch.after, _rubble(batch.after, chance), cover), kinds=kinds)


def paint_flood(batch: PairBatch, chance: Chance, share: float) -> PairBatch:
    """Water or mud over open ground, around the roofs and the trees."""
    size = batch.after.shape[-1]
    depth = chance.field(size, (3, 6, 12)) + chance.uniform(-0.5, 1.5)
    depth = torch.where(chance.happens(share), depth, -9.0)
    smooth = soften(batch.after)
    shade = 1 - grey(smooth) / (grey(smooth).mean((2, 3), keepdim=True) + 0.02)
    trees = (_spread(plant_cover(smooth) * (0.7 + 2.5 * shade).clamp(0, 1), 5) - chance.uniform(0.35, 0.9)) * 6
    standing = torch.maximum(trees.clamp(0, 1), (_spread(batch.kinds >= UNGRADED, 3) * 1.5).clamp(max=1))
    cover = (depth * 6).clamp(0, 1) * (1 - standing) * chance.uniform(0.8, 1.2).clamp(max=1)
    tint = torch.cat([chance.uniform(0.85, 1.2), chance.uniform(1, 1.1), chance.uniform(0.7, 1)], 1)
    water = (grey(smooth).mean((2, 3), keepdim=True) + 0.03) * chance.factor(0.55, 1.6) * tint
    water = water * (1 + 0.04 * chance.field(size, (8, 16, 32)))
    intact = batch.kinds == INTACT
    kinds = batch.kinds.masked_fill(intact & (depth > -0.1), UNGRADED).masked_fill(intact & (depth > 0.3), DAMAGED)
    return batch._replace(after=torch.lerp(batch.after, water.clamp(max=1), cover), kinds=kinds)
