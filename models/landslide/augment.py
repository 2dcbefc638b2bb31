"""What other places, seasons, sensors and processing chains do to the look of the ground.

The labelled imagery comes from a few green valleys, so nearly all that a model knows about
anywhere else comes from here.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from ..training.batch_rng import BatchRng
from ..training.photometric import (
    earth_colour,
    grey,
    jitter_colour,
    jitter_sharpness,
    jpeg_artefacts,
    mean_colour,
    plant_cover,
    soften,
    spread_mask,
    underexpose,
)
from .sampler import Batch
from .tiles import Label


def mosaic(batch: Batch, rng: BatchRng, hidden_joins: float = 0.75) -> Batch:
    """Fill nodata from other crops, mostly with no visible join: a small tile's frame gives its landslide away."""
    filled, hidden = rng.happens(0.7), rng.happens(hidden_joins)
    size = batch.rgb.shape[-1]
    for images, pixels in ((1, size // 2), (2, size // 4)):
        donor = batch.rolled(images, pixels)
        gap = batch.labels == Label.NODATA
        near_gap = spread_mask(gap, 15)
        blend = torch.maximum(gap, (2 * near_gap).clamp(max=1) * hidden) * (filled & (donor.labels != Label.NODATA))
        own, other = (mean_colour(each.rgb, each.labels != Label.NODATA) for each in (batch, donor))
        matched = donor.rgb * (own / other).clamp(0.6, 1.6) ** hidden
        batch = Batch(
            torch.lerp(batch.rgb, matched.clamp(max=1), blend), torch.where(blend > 0.5, donor.labels, batch.labels)
        )
    return batch


def paste_landslides(batch: Batch, donor: Batch, chosen: Tensor) -> Batch:
    """Paste the donor's landslide pixels, with their labels, on the chosen crops (ClassMix)."""
    pasted = chosen & (donor.labels == Label.LANDSLIDE) & (batch.labels != Label.NODATA)
    rgb = torch.lerp(batch.rgb, donor.rgb, soften(pasted.float()))
    return Batch(rgb, batch.labels.masked_fill(pasted, Label.LANDSLIDE))


def _paint_scars(batch: Batch, rng: BatchRng) -> Batch:
    """Paint real landslides' outlines on other crops' vegetation, in any bare ground's look, up to plain white.

    A network otherwise learns each data set's texture, and misses a scar that a mapper knows by shape and contrast.
    """
    size = batch.rgb.shape[-1]
    donor, smooth = batch.rolled(4), soften(batch.rgb)
    outline = spread_mask(donor.labels == Label.LANDSLIDE, 5) * (1 + 0.22 * rng.field(size, (32, 64)))
    overgrown = functional.interpolate(functional.avg_pool2d(plant_cover(smooth), 16), size, mode="bilinear")
    cover = ((outline * (2 * overgrown).clamp(max=1) - 0.5) * rng.factor(1.2, 5) + 0.5).clamp(0, 1)
    # A vast, plain patch is more often muddy water.
    cover = cover * (rng.happens(0.3) & (cover.mean((2, 3), keepdim=True) < 0.3) & (batch.labels != Label.NODATA))
    relief = (grey(donor.rgb) + 0.1) / (grey(donor.rgb).mean((2, 3), keepdim=True) + 0.1)
    grain = rng.field(size, (8, 16, 32, 64)) * rng.uniform(0, 0.15) + rng.normal(1, size, size) * rng.uniform(0, 0.08)
    brightness = (grey(smooth).mean((2, 3), keepdim=True) + 0.05) * rng.factor(1.2, 3.2)
    ground = brightness * relief ** rng.uniform(0.1, 0.8) * grain.exp() * earth_colour(rng, 0) ** 0.7
    return Batch(
        torch.lerp(batch.rgb, ground.clamp(max=1), cover), batch.labels.masked_fill(cover > 0.5, Label.LANDSLIDE)
    )


def _has_fresh_scars(batch: Batch) -> Tensor:
    """Tell for each crop whether its landslides are bare. Pasted elsewhere, a green one is just a smooth patch."""
    scars = batch.labels == Label.LANDSLIDE
    return ((plant_cover(batch.rgb) - 0.5) * scars).sum((2, 3), keepdim=True) < 0


def _overgrow(batch: Batch, rng: BatchRng) -> Batch:
    """Turn some crops to grass. The data has no smooth, sunlit, green slopes, and they pass for landslides."""
    green = torch.cat([rng.uniform(0.75, 0.97), rng.uniform(1.1, 1.25), rng.uniform(0.7, 1.0)], 1)
    grass = grey(batch.rgb) ** rng.uniform(0.7, 1) * green * rng.uniform(0.55, 0.9)
    grown = Batch(grass, batch.labels.masked_fill(batch.labels == Label.LANDSLIDE, Label.BACKGROUND))
    return batch.where(rng.happens(0.05), grown)


def _other_ground(batch: Batch, rng: BatchRng) -> Tensor:
    rgb = batch.rgb
    smooth = soften(rgb)
    plants = plant_cover(smooth)
    dry_plants = grey(rgb) * earth_colour(rng, 0.05) * rng.factor(0.85, 1.3)
    rgb = torch.lerp(rgb, dry_plants, plants * rng.happens(0.2) * rng.uniform(0.3, 0.9))
    # All bare ground changes colour alike, so that colour alone does not make a landslide.
    soil = grey(rgb) * earth_colour(rng, -0.08) * rng.factor(0.7, 1.3)
    rgb = torch.lerp(rgb, soil, (1 - plants) * rng.happens(0.35) * rng.uniform(0.3, 1))
    # Wet scars are far darker than the data's. Only bright, bare parts dim, or shadows would pass for scars.
    bright = (grey(smooth) / grey(smooth).mean((2, 3), keepdim=True).clamp(min=0.05) - 0.8).clamp(0, 1)
    scars = soften((batch.labels == Label.LANDSLIDE).float()) * (1 - plants) * bright
    scar = grey(rgb) * earth_colour(rng, 0) * rng.factor(0.5, 1.0)
    return torch.lerp(rgb, scar, scars * rng.happens(0.2))


def _other_weather(batch: Batch, rng: BatchRng) -> Batch:
    size = batch.rgb.shape[-1]
    relief = rng.field(size, (4, 8, 16))
    relief = torch.where(rng.happens(0.5), relief, 1.6 - 2 * rng.field(size, (6, 12, 24, 48)).abs())  # ridges
    rgb = batch.rgb * (relief * rng.happens(0.3) * rng.uniform(0, 0.3)).exp()
    shadow = ((relief - 0.7) * 5).clamp(0, 1) * rng.happens(0.15)
    rgb = rgb * (1 - shadow * rng.uniform(0.3, 0.9))
    haze = rng.happens(0.3) * rng.uniform(0, 0.5) * (1 + 0.2 * relief)
    rgb = torch.lerp(rgb, rng.uniform(0.45, 0.9) * rng.factor(0.92, 1.08, 3), haze.clamp(0, 0.7))
    billows = rng.field(size, (4, 8, 16, 32, 64))
    cloud = ((billows - rng.uniform(0.5, 1.6)) * rng.factor(0.5, 1.5)).clamp(0, 1) * rng.happens(0.08)
    cloud_colour = (rng.uniform(0.5, 0.8) + 0.08 * billows) * rng.factor(0.97, 1.03, 3)
    hidden = (cloud > 0.7) & (batch.labels != Label.NODATA)
    return Batch(torch.lerp(rgb, cloud_colour, cloud), batch.labels.masked_fill(hidden, Label.BACKGROUND))


def paint_snow(batch: Batch, rng: BatchRng) -> Batch:
    """Lay snow on open ground, under a winter sun. A white clearing in a forest otherwise passes for a scar."""
    size, scars = batch.rgb.shape[-1], batch.labels == Label.LANDSLIDE
    clearings = (scars | (batch.rolled(2).labels == Label.LANDSLIDE)).float()
    fields = ((rng.field(size, (2, 4, 8, 32)) - rng.uniform(0, 1.5)) * 8).clamp(0, 1)
    cover = torch.maximum((2 * soften(clearings)).clamp(max=1), fields)
    blue = torch.tensor([-1.0, 0, 1], device=rng.device).view(1, 3, 1, 1)
    relief = (grey(batch.rgb) + 0.2) ** rng.uniform(0, 0.15) * (rng.field(size, (4, 8)) * 0.03).exp()
    snow = rng.uniform(0.8, 1.02) * relief * (1 + blue * rng.uniform(-0.015, 0.04))
    woods = torch.lerp(batch.rgb, grey(batch.rgb), rng.uniform(0.2, 1)) * (1 + blue * rng.uniform(0, 0.35))
    rgb = torch.lerp(woods * rng.factor(0.6, 1.1), snow, cover).clamp(0, 1)
    return batch.where(rng.happens(0.15), black_out_nodata(rgb, batch.labels.masked_fill(scars, Label.BACKGROUND)))


def black_out_nodata(rgb: Tensor, labels: Tensor) -> Batch:
    return Batch(rgb.masked_fill(labels == Label.NODATA, 0), labels)


def _cut_by_nodata(batch: Batch, rng: BatchRng) -> Batch:
    """Add nodata, as a scene's edge or a cloud's mask does. The tiles' own edges seldom cut a landslide."""
    size = batch.rgb.shape[-1]
    places = torch.linspace(0, 1, size, device=rng.device)
    frame = torch.zeros_like(batch.labels, dtype=torch.bool)
    for along in (places.view(-1, 1), places):
        start = rng.uniform(-0.2, 1)
        frame |= (along > start) & (along < start + rng.uniform(0.1, 0.4)) & rng.happens(0.15)
    blobs = (rng.field(size, (3, 6, 12)) > rng.uniform(0.5, 1.3)) & rng.happens(0.1)
    return black_out_nodata(batch.rgb, batch.labels.masked_fill(frame | blobs, Label.NODATA))


def compose(batch: Batch, rng: BatchRng, paint: bool = True) -> Batch:
    """Rearrange what the crops show. With `paint`, add made-up scars, which trade fit to the data for reach."""
    batch = mosaic(batch, rng) if paint else mosaic(batch, rng, hidden_joins=0)
    donor = batch.rolled(3)
    if paint:
        changed = _paint_scars(paste_landslides(batch, donor, rng.happens(0.2) & _has_fresh_scars(donor)), rng)
    else:
        changed = paste_landslides(batch, donor, rng.happens(0.08))
    return _cut_by_nodata(batch.where(rng.happens(0.8), _overgrow(changed, rng)), rng)


def photometric(batch: Batch, rng: BatchRng) -> Batch:
    """Change how all but a few crops look: soil, season, weather, exposure, sharpness and compression."""
    changed = _other_weather(Batch(_other_ground(batch, rng), batch.labels), rng)
    rgb = jitter_sharpness(jitter_colour(changed.rgb, changed.labels != Label.NODATA, rng), rng)
    too_dark_to_tell = (soften(grey(rgb)) < 0.03) & (changed.labels == Label.LANDSLIDE)
    rgb = underexpose(rng.changed(rgb, 0.15, jpeg_artefacts), rng, 0.06, 0.3)
    return batch.where(
        rng.happens(0.8), black_out_nodata(rgb, changed.labels.masked_fill(too_dark_to_tell, Label.UNMAPPED))
    )
