"""The feature-change scorer: how differently DINOv2 sees a building on the two dates. Not in the paper."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
import transformers
from torch.nn import functional

from ..stages import DAMAGE, FEATURES, Instance, Scores, View
from .foundation import crop_around, infer, open_pretrained

# On `train`, these did best: a crop with the street in it, a layer two thirds of the way up, and the mean
# distance of the crop's cells, with the roof's own counted a little more.
_MARGIN, _LEAST, _CELLS, _DEPTH, _ROOF_WEIGHT = 28, 96, 9, 2 / 3, 0.25
# The cosine distance that a tenth of intact buildings exceed on `train`, with DINOv2-small.
_ORDINARY = 0.43
# A roof that differs this much counts alone, or one ruin in an unchanged street would be missed.
_RUINED_ROOF = 0.58
_STEEPNESS = 15


class ChangeScorer:
    def __init__(self, folder: Path, device: str) -> None:
        self._model, processor = open_pretrained(transformers.AutoModel, folder, "DINOv2", ("dinov2",), device)
        self._mean, self._std = (
            torch.tensor(each, device=device) for each in (processor.image_mean, processor.image_std)
        )
        layers = self._model.encoder.layer
        self._layers, self._device = layers[: round(_DEPTH * len(layers))], device

    def __call__(self, view: View, instances: Sequence[Instance]) -> Scores:
        def score(batch: Sequence[Instance]) -> tuple[np.ndarray, np.ndarray]:
            crops = np.array([self._crop(rgb, instance) for rgb in view.dates for instance in batch])
            pixels = (torch.from_numpy(crops).to(self._device) / 255 - self._mean) / self._std
            cells = self._model.embeddings(pixels.permute(0, 3, 1, 2))
            for layer in self._layers:
                cells = layer(cells)
            cells = functional.normalize(self._model.layernorm(cells[:, -(_CELLS**2) :]).float(), dim=-1)
            before, after = cells.unflatten(0, (2, -1)).cpu().numpy()
            roofs = np.array([_roof_cells(instance) for instance in batch])
            roofs /= roofs.sum(axis=1, keepdims=True)
            distances = 1 - (before * after).sum(axis=2)
            of_roof = (roofs * distances).sum(axis=1)
            of_all = (1 - _ROOF_WEIGHT) * distances.mean(axis=1) + _ROOF_WEIGHT * of_roof
            excess = np.maximum(of_all - _ORDINARY, of_roof - _RUINED_ROOF)
            features = [np.einsum("bc,bcf->bf", roofs, each) for each in (after, np.abs(after - before))]
            return _STEEPNESS * excess, np.hstack(features)

        logits, features = map(np.concatenate, zip(*infer(score, instances, 16, self._device, view.progress)))
        return {DAMAGE: logits, FEATURES: features}

    def _crop(self, rgb: np.ndarray, instance: Instance) -> np.ndarray:
        crop, side = (
            crop_around(rgb, instance.box, _MARGIN, _LEAST, square=True),
            _CELLS * self._model.config.patch_size,
        )
        return cv2.resize(crop, (side, side), interpolation=cv2.INTER_CUBIC if len(crop) < side else cv2.INTER_AREA)


def _roof_cells(instance: Instance) -> np.ndarray:
    """Return how much of each of the crop's cells is roof."""
    side = max(max(instance.mask.shape) + 2 * _MARGIN, _LEAST)
    margins = [((side - length) // 2, (side - length + 1) // 2) for length in instance.mask.shape]
    roof = np.pad(instance.mask.astype(np.float32), margins)
    return cv2.resize(roof, (_CELLS, _CELLS), interpolation=cv2.INTER_AREA).ravel()
