"""Random changes to a batch of pictures, of the kind that sensors and processing chains make."""

from __future__ import annotations

import math

import torch
from torch import Tensor
from torch.nn import functional

from .batch_rng import BatchRng


def grey(rgb: Tensor) -> Tensor:
    return rgb.mean(1, keepdim=True)


def soften(image: Tensor) -> Tensor:
    """Return the mean of each 3 x 3 pixels. On a processor, torch's pooling takes ten times as long."""
    padded = functional.pad(image, (1, 1, 1, 1), mode="replicate")
    rows = padded[:, :, :-2] + padded[:, :, 1:-1] + padded[:, :, 2:]
    return (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]) / 9


def spread_mask(mask: Tensor, side: int) -> Tensor:
    """Return the share of a square around each pixel that the mask covers. `side` is odd."""
    sums = functional.pad(mask.float(), (side // 2 + 1, side // 2) * 2).cumsum(3)
    sums = (sums[..., side:] - sums[..., :-side]).cumsum(2)
    return (sums[:, :, side:] - sums[:, :, :-side]) / side**2


def earth_colour(rng: BatchRng, least_warmth: float) -> Tensor:
    """Return a random tint of about unit brightness, from blue-grey rock to red soil."""
    warmth = rng.uniform(least_warmth, 0.36)
    return torch.cat([1 + warmth, 1 + rng.uniform(-0.06, 0.05), 1 - warmth], 1)


def mean_colour(rgb: Tensor, seen: Tensor) -> Tensor:
    return (rgb * seen).sum((2, 3), keepdim=True) / seen.sum((2, 3), keepdim=True).clamp(min=1) + 0.01


def plant_cover(smooth: Tensor) -> Tensor:
    greenness = (smooth[:, 1:2] - smooth[:, :1]) / (grey(smooth) + 0.05)
    return (greenness * 8 + 0.3).clamp(0, 1)


def jitter_colour(rgb: Tensor, seen: Tensor, rng: BatchRng, strength: float = 1.0) -> Tensor:
    """Change the exposure, white balance, saturation, tone curve and contrast at random."""
    amount = strength * rng.uniform(0.2, 1.3).clamp(max=1)
    rgb = torch.lerp(grey(rgb), rgb, rng.factor(0.55, 1.9) ** amount)
    rgb = rgb.clamp(1e-4, 2) ** (rng.factor(0.65, 1.55) * rng.factor(0.92, 1.08, 3)) ** amount
    mean = grey(mean_colour(rgb, seen))
    # Far enough to burn out bright scars, as the stretches of drone software do.
    contrast = rng.factor(0.6, 1.6) * torch.where(rng.happens(0.25), rng.factor(1.2, 2.2), 1.0)
    rgb = mean + (rgb - mean) * contrast**amount
    rgb = rgb * (rng.factor(0.55, 1.6) * rng.factor(0.85, 1.18, 3)) ** amount
    return (rgb + rng.uniform(-0.03, 0.03, 3) * amount).clamp(0, 1)


def jitter_sharpness(rgb: Tensor, rng: BatchRng) -> Tensor:
    """Sharpen or blur at random, down to a quarter of the resolution, and add sensor noise."""
    soft = soften(rgb)
    kind = rng.uniform()
    rgb = torch.lerp(rgb, soft, torch.where(kind < 0.55, rng.uniform(-1, 1), 0.0))
    coarse = functional.interpolate(functional.avg_pool2d(rgb, 4), scale_factor=4.0, mode="bicubic")
    rgb = torch.where(kind > 0.82, torch.lerp(soft, soften(coarse), rng.uniform(0, 1.4).clamp(max=1)), rgb)
    noise = rng.normal(1, *rgb.shape[2:]) * rng.happens(0.3) * rng.uniform(0, 0.025)
    return (rgb + noise).clamp(0, 1)


def jpeg_artefacts(rgb: Tensor, rng: BatchRng) -> Tensor:
    """Compress the pictures much as JPEG does, at qualities from about 25 to 85. Sides divide by 16."""
    order = torch.arange(8, device=rgb.device)
    cosines = torch.cos((order + 0.5) * order[:, None] * (math.pi / 8)) * torch.where(order > 0, 0.5, 8**-0.5)[:, None]
    frequency = (order[:, None] + order).view(8, 1, 8)
    coarseness = rng.factor(0.3, 2)[..., None, None] / 255

    def quantise(planes: Tensor, steps: Tensor) -> Tensor:
        blocks = planes.unflatten(3, (-1, 8)).unflatten(2, (-1, 8))
        spectrum = torch.einsum("ui,ncyixj,vj->ncyuxv", cosines, blocks, cosines)
        spectrum = (spectrum / steps).round() * steps
        return torch.einsum("ui,ncyuxv,vj->ncyixj", cosines, spectrum, cosines).reshape(planes.shape)

    # A scene's compression blocks lie anywhere under the network's grid.
    phase = (rng.step % 16, rng.step // 16 % 16)
    moved = rgb.roll(phase, (2, 3))
    light = grey(moved)
    with torch.autocast(rgb.device.type, enabled=False):
        colour = quantise(functional.avg_pool2d(moved - light, 2), (14 + 18 * frequency).clamp(max=99) * coarseness)
        light = quantise(light, (8 + 7 * frequency) * coarseness)
    compressed = light + functional.interpolate(colour - grey(colour), scale_factor=2.0, mode="bilinear")
    return compressed.roll((-phase[0], -phase[1]), (2, 3)).clamp(0, 1)


def diffuse_light(rgb: Tensor, rng: BatchRng) -> Tensor:
    """Relight the pictures as at dusk or under cloud: blue, noisy, and with no small shadows to give texture."""
    light, size = grey(rgb), rgb.shape[-1]
    around = spread_mask(light, 11) / spread_mask(torch.ones_like(light[:1]), 11)
    flat = torch.lerp(around, torch.lerp(light, soften(light), rng.uniform(0, 0.9)), rng.uniform(0.5, 1.1))
    colour = soften(rgb - light)
    colour = (colour - colour.mean((2, 3), keepdim=True) * rng.uniform(0.3, 1)) * rng.factor(0.8, 2.5)
    # A low sun still reaches some walls and roofs.
    spread, mean = torch.std_mean(light, (2, 3), keepdim=True)
    sunlit = soften(((light - mean) / (spread + 0.01) + rng.field(size, (4, 8)) - rng.uniform(1.5, 4)).clamp(0, 1))
    blue = torch.tensor([-1.0, 0, 1], device=rng.device).view(1, 3, 1, 1) * rng.uniform(0, 1)
    shaded = (flat + colour) * rng.factor(0.35, 0.9) * (1 + 0.15 * blue) + rng.uniform(0, 0.12) * (1 + 0.4 * blue)
    speckle = functional.interpolate(rng.normal(3, size // 2, size // 2), size, mode="bilinear")
    noise = (rng.normal(1, size, size) * rng.uniform(0.3, 1) + speckle) * rng.uniform(0.003, 0.025)
    return (torch.lerp(shaded, rgb, sunlit) + noise).clamp(0, 1)


def underexpose(rgb: Tensor, rng: BatchRng, share: float, darkest: float) -> Tensor:
    """Darken `share` of the pictures, which leaves them few grey levels."""
    return (rgb * torch.where(rng.happens(share), rng.factor(darkest, 0.6), 1.0) * 255).round() / 255


def displaced(picture: Tensor, offsets: Tensor) -> Tensor:
    """Return a square picture with each pixel taken from `offsets` columns and rows away."""
    size = picture.shape[-1]
    places = torch.arange(size, device=picture.device)
    grid = torch.stack([offsets[:, 0] + places, offsets[:, 1] + places[:, None]], -1) * (2 / (size - 1)) - 1
    return functional.grid_sample(picture, grid, padding_mode="reflection", align_corners=True)
