"""Sample the pixels that a person's verdicts speak of, and those that stand for the rest of the scene."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from rasterio.features import rasterize

from ...core.model_card import Tiling
from ...models.landslide.verdicts import Said, Sample, pixel_features
from ...models.logits import logit
from ..landslides.inference import Inference
from ..raster.grid import Block, Box
from ..raster.stack import RasterStack
from ..tiling.blocks import blocks_in
from ..vector.layers import rasterize_box

_CELLS = Tiling(384, 64)
# The cells that are read: with verdicts, at random, and with unreviewed polygons.
_JUDGED_CELLS, _RANDOM_CELLS, _FLAGGED_CELLS = 40, 24, 8
_SAMPLED = dict.fromkeys(Said, 2000) | {Said.UNFLAGGED: 8000}
# A person who draws an outline also says that the ground just outside it is clear. In pixels.
_RING = (1, 8)
_SQUARE = 96  # pixels without a verdict are held out in squares, since neighbours give each other away


class Verdicts(NamedTuple):
    """Valid shapes, in the grid's pixels."""

    kept: np.ndarray  # confirmed or drawn
    is_drawn: np.ndarray
    rejected: np.ndarray
    swept: np.ndarray  # searched for missed landslides
    unreviewed: np.ndarray


def sample_pixels(
    inference: Inference, stack: RasterStack, area: shapely.Geometry | None, verdicts: Verdicts
) -> dict[Said, Sample]:
    """Return a seeded sample of each kind of pixel. It reads a few cells, however large the scene."""
    rng, runner, zero = np.random.default_rng(0), inference.runner(), logit(inference.options.threshold)
    blocks = blocks_in(stack.grid, _CELLS, area)
    judged = np.concatenate([verdicts.kept, verdicts.rejected])
    tree = shapely.STRtree([block.core.polygon for block in blocks])
    with_verdicts, with_flags = (np.unique(tree.query(each, "intersects")[1]) for each in (judged, verdicts.unreviewed))
    # Each verdict's own cell comes first, so that one vast polygon does not take them all.
    middles = np.unique(tree.query(shapely.point_on_surface(judged), "intersects")[1])
    judged_cells = list(dict.fromkeys([*rng.permutation(middles), *rng.permutation(with_verdicts)]))[:_JUDGED_CELLS]
    random = set(rng.permutation(len(blocks))[:_RANDOM_CELLS].tolist())
    cells = sorted({*judged_cells, *random, *rng.permutation(with_flags)[:_FLAGGED_CELLS]})

    parts: dict[Said, list[Sample]] = {said: [] for said in Said}
    within = None if area is None else shapely.STRtree([area])
    for cell in cells:
        inference.progress.check()
        block = blocks[cell]
        pixels, core = stack.read(block.window, inference.progress), block.core.within(block.window)
        features = pixel_features(pixels.after, runner.tile_logits(pixels.after) - zero, pixels.valid)[core]
        valid = pixels.valid[core] & (within is None or rasterize_box(within, block.core))
        kinds, numbers = _what_is_said(verdicts, block, features[..., 0] > 0)
        for said in Said:
            if said is not Said.UNFLAGGED or cell in random:
                found = np.flatnonzero(valid & (kinds == said))
                chosen = np.unravel_index(rng.permutation(found)[: _SAMPLED[said]], valid.shape)
                parts[said].append(Sample(features[chosen], numbers[chosen], len(found)))
    samples = {said: _pooled(parts[said], _SAMPLED[said]) for said in Said}
    unflagged, flagged = samples[Said.UNFLAGGED], samples[Said.FLAGGED]
    return samples | {
        Said.UNFLAGGED: unflagged._replace(total=unflagged.total * len(blocks) / len(random)),
        Said.FLAGGED: flagged._replace(total=max(flagged.total, np.nansum(shapely.area(verdicts.unreviewed)))),
    }


def _what_is_said(verdicts: Verdicts, block: Block, flagged: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return what is known of each pixel of a block's core, and the number of its verdict or else of its square."""
    core, count = block.core.within(block.window), len(verdicts.kept)
    kept = _numbered(verdicts.kept, block.window)
    drawn = np.where(np.append(verdicts.is_drawn, False)[kept], kept, -1)
    touching, near = (cv2.dilate(drawn.astype(np.float32), np.ones((2 * each + 1,) * 2))[core] for each in _RING)
    kept, rejected = kept[core], _numbered(verdicts.rejected, block.core)
    is_clear = ((near >= 0) & (touching < 0)) | (_numbered(verdicts.swept, block.core) >= 0)
    # An unreviewed polygon beside a drawn one, or in a swept cell, may well be a landslide.
    is_clear &= ~flagged & (_numbered(verdicts.unreviewed, block.core) < 0)
    cases = [kept >= 0, rejected >= 0, is_clear]
    if_flagged = np.select(cases[:2], [Said.CONFIRMED, Said.REJECTED], Said.FLAGGED)
    if_not = np.select(cases, [Said.MISSED, Said.CLEAR, Said.CLEAR], Said.UNFLAGGED)
    squares = (np.indices(flagged.shape) // _SQUARE).sum(axis=0)
    groups = np.select([*cases[:2], near >= 0], [kept, rejected + count, near.astype(int)], squares)
    return np.where(flagged, if_flagged, if_not), groups


def _numbered(shapes: np.ndarray, box: Box) -> np.ndarray:
    """Return the row of the shape that each pixel of a box lies in, or -1."""
    rows = shapely.STRtree(shapes).query(box.polygon).tolist()
    if not rows:
        return np.full(box.shape, -1)
    return rasterize(zip(shapes[rows], rows), box.shape, -1, transform=(1, 0, box.left, 0, 1, box.top), dtype=np.int32)


def _pooled(parts: Sequence[Sample], count: int) -> Sample:
    """Join the cells' samples so that every pixel has had the same chance."""
    total = sum(each.total for each in parts)
    sizes = [round(each.total * count / max(total, count)) for each in parts]
    features = np.concatenate([each.features[:size] for each, size in zip(parts, sizes)])
    return Sample(features, np.concatenate([each.groups[:size] for each, size in zip(parts, sizes)]), total)
