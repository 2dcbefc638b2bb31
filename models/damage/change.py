"""The feature-change scorer: how differently DINOv2 sees a building on the two dates."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
import transformers
from torch.nn import functional

from .foundation import crop_around, infer, open_pretrained
from .stages import Patch, View, binary_answer

# A tight crop and a late, but not the last, layer did best on `train`.
_MARGIN, _LEAST, _CELLS, _LAYER = 8, 32, 7, -3
# The cosine distance that a tenth of intact buildings exceed on `train`, with DINOv2-small.
_ORDINARY = 0.3
_STEEPNESS = 15


class ChangeScorer:
    def __init__(self, folder: Path, device: str) -> None:
        self._model, processor = open_pretrained(transformers.AutoModel, folder, "DINOv2", ("dinov2",), device)
        self._mean, self._std = (
            torch.tensor(each, device=device) for each in (processor.image_mean, processor.image_std)
        )
        self._device = device

    def __call__(self, view: View, patches: Sequence[Patch]) -> np.ndarray:
        def score(batch: Sequence[Patch]) -> np.ndarray:
            crops = np.array([self._crop(rgb, patch) for rgb in (view.before, view.after) for patch in batch])
            pixels = (torch.from_numpy(crops).to(self._device) / 255 - self._mean) / self._std
            layer = self._model(pixels.permute(0, 3, 1, 2), output_hidden_states=True).hidden_states[_LAYER]
            cells = self._model.layernorm(layer[:, -(_CELLS**2) :]).float().unflatten(0, (2, -1))
            roofs = torch.from_numpy(np.array([_roof_cells(patch) for patch in batch])).to(self._device)
            before, after = functional.normalize((cells * roofs[..., None]).sum(2), dim=-1).cpu().numpy()
            distance = 1 - (before * after).sum(axis=1)
            return binary_answer(_STEEPNESS * (distance - _ORDINARY), np.hstack([after, np.abs(after - before)]))

        return np.concatenate(infer(score, patches, 16, self._device, view.progress))

    def _crop(self, rgb: np.ndarray, patch: Patch) -> np.ndarray:
        crop, side = crop_around(rgb, patch.box, _MARGIN, _LEAST, square=True), _CELLS * self._model.config.patch_size
        return cv2.resize(crop, (side, side), interpolation=cv2.INTER_CUBIC if len(crop) < side else cv2.INTER_AREA)


def _roof_cells(patch: Patch) -> np.ndarray:
    """How much of each of the crop's cells is roof."""
    side = max(max(patch.mask.shape) + 2 * _MARGIN, _LEAST)
    margins = [((side - length) // 2, (side - length + 1) // 2) for length in patch.mask.shape]
    roof = np.pad(patch.mask.astype(np.float32), margins)
    return cv2.resize(roof, (_CELLS, _CELLS), interpolation=cv2.INTER_AREA).ravel()
