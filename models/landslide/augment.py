"""What other places, seasons, sensors and processing chains do to the look of the ground.

The labelled imagery comes from a few green valleys, so nearly all that a model knows about
anywhere else comes from here.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from ..chance import Chance
from ..looks import earth_colour, grey, jitter_colour, jitter_sharpness, mean_colour, plant_cover, soften
from .sampler import Batch
from .tiles import BACKGROUND, LANDSLIDE, NODATA


def mosaic(batch: Batch, chance: Chance, hidden_joins: float = 0.75) -> Batch:
    """Fill nodata from other crops, mostly with no visible join: a small tile's frame gives its landslide away."""
    filled, hidden = chance.happens(0.7), chance.happens(hidden_joins)
    size = batch.rgb.shape[-1]
    for images, pixels in ((1, size // 2), (2, size // 4)):
        donor = batch.rolled(images, pixels)
        gap = batch.labels == NODATA
        near_gap = functional.avg_pool2d(functional.avg_pool2d(gap.float(), (15, 1), 1, (7, 0)), (1, 15), 1, (0, 7))
        blend = torch.maximum(gap, (2 * near_gap).clamp(max=1) * hidden) * (filled & (donor.labels != NODATA))
        own, other = (mean_colour(each.rgb, each.labels != NODATA) for each in (batch, donor))
        matched = donor.rgb * (own / other).clamp(0.6, 1.6) ** hidden
        batch = Batch(
            torch.lerp(batch.rgb, matched.clamp(max=1), blend), torch.where(blend > 0.5, donor.labels, batch.labels)
        )
    return batch


def paste_landslides(batch: Batch, donor: Batch, chosen: Tensor) -> Batch:
    """ClassMix: the donor's landslide pixels, with their labels, on the chosen crops."""
    pasted = chosen & (donor.labels == LANDSLIDE) & (batch.labels != NODATA)
    rgb = torch.lerp(batch.rgb, donor.rgb, soften(pasted.float()))
    return Batch(rgb, batch.labels.masked_fill(pasted, LANDSLIDE))


def _paint_scars(batch: Batch, chance: Chance) -> Batch:
    """Real landslides' outlines on other crops' vegetation, filled with any bare ground's look, up to plain white.

    A network otherwise learns each data set's texture, and misses a scar that a mapper knows by shape and contrast.
    """
    size = batch.rgb.shape[-1]
    donor, smooth = batch.rolled(4), soften(batch.rgb)
    outline = functional.avg_pool2d((donor.labels == LANDSLIDE).float(), 5, 1, 2) * (
        1 + 0.22 * chance.field(size, (32, 64))
    )
    overgrown = functional.interpolate(functional.avg_pool2d(plant_cover(smooth), 16), size, mode="bilinear")
    cover = ((outline * (2 * overgrown).clamp(max=1) - 0.5) * chance.factor(1.2, 5) + 0.5).clamp(0, 1)
    # A vast, plain patch is more often muddy water.
    cover = cover * (chance.happens(0.3) & (cover.mean((2, 3), keepdim=True) < 0.3) & (batch.labels != NODATA))
    relief = (grey(donor.rgb) + 0.1) / (grey(donor.rgb).mean((2, 3), keepdim=True) + 0.1)
    grain = chance.field(size, (8, 16, 32, 64)) * chance.uniform(0, 0.15) + chance.normal(
        1, size, size
    ) * chance.uniform(0, 0.08)
    brightness = (grey(smooth).mean((2, 3), keepdim=True) + 0.05) * chance.factor(1.2, 3.2)
    ground = brightness * relief ** chance.uniform(0.1, 0.8) * grain.exp() * earth_colour(chance, 0) ** 0.7
    return Batch(torch.lerp(batch.rgb, ground.clamp(max=1), cover), batch.labels.masked_fill(cover > 0.5, LANDSLIDE))


def _has_fresh_scars(batch: Batch) -> Tensor:
    """Out of its place, an old, green slide is just a smooth patch."""
    scars = batch.labels == LANDSLIDE
    return ((plant_cover(batch.rgb) - 0.5) * scars).sum((2, 3), keepdim=True) < 0


def _overgrow(batch: Batch, chance: Chance) -> Batch:
    """Scars turned to grass. The data has no smooth, sunlit, green slopes, and they pass for landslides."""
    green = torch.cat([chance.uniform(0.75, 0.97), chance.uniform(1.1, 1.25), chance.uniform(0.7, 1.0)], 1)
    grass = grey(batch.rgb) ** chance.uniform(0.7, 1) * green * chance.uniform(0.55, 0.9)
    grown = Batch(grass, batch.labels.masked_fill(batch.labels == LANDSLIDE, BACKGROUND))
    return batch.where(chance.happens(0.05), grown)


def _other_ground(batch: Batch, chance: Chance) -> Tensor:
    rgb = batch.rgb
    smooth = soften(rgb)
    plants = plant_cover(smooth)
    dry_plants = grey(rgb) * earth_colour(chance, 0.05) * chance.factor(0.85, 1.3)
    rgb = torch.lerp(rgb, dry_plants, plants * chance.happens(0.2) * chance.uniform(0.3, 0.9))
    # All bare ground changes colour alike, so that colour alone does not make a landslide.
    soil = grey(rgb) * earth_colour(chance, -0.08) * chance.factor(0.7, 1.3)
    rgb = torch.lerp(rgb, soil, (1 - plants) * chance.happens(0.35) * chance.uniform(0.3, 1))
    # Wet scars are far darker than the data's. Only bright, bare parts dim, or shadows would pass for scars.
    bright = (grey(smooth) / grey(smooth).mean((2, 3), keepdim=True).clamp(min=0.05) - 0.8).clamp(0, 1)
    scars = soften((batch.labels == LANDSLIDE).float()) * (1 - plants) * bright
    scar = grey(rgb) * earth_colour(chance, 0) * chance.factor(0.5, 1.0)
    return torch.lerp(rgb, scar, scars * chance.happens(0.2))


def _other_weather(batch: Batch, chance: Chance) -> Batch:
    size = batch.rgb.shape[-1]
    relief = chance.field(size, (4, 8, 16))
    relief = torch.where(chance.happens(0.5), relief, 1.6 - 2 * chance.field(size, (6, 12, 24, 48)).abs())  # ridges
    rgb = batch.rgb * (relief * chance.happens(0.3) * chance.uniform(0, 0.3)).exp()
    shadow = ((relief - 0.7) * 5).clamp(0, 1) * chance.happens(0.15)
    rgb = rgb * (1 - shadow * chance.uniform(0.3, 0.9))
    haze = chance.happens(0.3) * chance.uniform(0, 0.5) * (1 + 0.2 * relief)
    rgb = torch.lerp(rgb, chance.uniform(0.45, 0.9) * chance.factor(0.92, 1.08, 3), haze.clamp(0, 0.7))
    billows = chance.field(size, (4, 8, 16, 32, 64))
    cloud = ((billows - chance.uniform(0.5, 1.6)) * chance.factor(0.5, 1.5)).clamp(0, 1) * chance.happens(0.08)
    cloud_colour = (chance.uniform(0.5, 0.8) + 0.08 * billows) * chance.factor(0.97, 1.03, 3)
    hidden = (cloud > 0.7) & (batch.labels != NODATA)
    return Batch(torch.lerp(rgb, cloud_colour, cloud), batch.labels.masked_fill(hidden, BACKGROUND))


def black_out_nodata(rgb: Tensor, labels: Tensor) -> Batch:
    return Batch(rgb.masked_fill(labels == NODATA, 0), labels)


def disguise(batch: Batch, chance: Chance, restyle: bool = True) -> Batch:
    """The whole chain, on all but a few crops. `restyle` trades fit to the data for reach beyond it."""
    batch = mosaic(batch, chance) if restyle else mosaic(batch, chance, hidden_joins=0)
    donor = batch.rolled(3)
    if restyle:
        changed = _paint_scars(paste_landslides(batch, donor, chance.happens(0.2) & _has_fresh_scars(donor)), chance)
    else:
        changed = paste_landslides(batch, donor, chance.happens(0.08))
    changed = _other_weather(_overgrow(Batch(_other_ground(changed, chance), changed.labels), chance), chance)
    rgb = jitter_sharpness(jitter_colour(changed.rgb, changed.labels != NODATA, chance), chance)
    too_dark_to_tell = (soften(grey(rgb)) < 0.03) & (changed.labels == LANDSLIDE)
    return batch.where(
        chance.happens(0.8), black_out_nodata(rgb, changed.labels.masked_fill(too_dark_to_tell, BACKGROUND))
    )
