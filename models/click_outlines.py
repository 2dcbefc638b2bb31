"""The mask that a person means by a few clicks, from SAM 2.1 (Ravi et al. 2024, arXiv:2408.00714)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
import transformers
from torch import Tensor

from .damage.ubdd.foundation import load_model
from .damage.ubdd.sam import normalised
from .runtime.devices import ONE_MODEL_AT_A_TIME

# SAM was trained on 1024 x 1024 pixels. A quarter of that takes a fifth of the time to encode.
_PIXELS, _STRIDE = 512 * 512, 32


class Click(NamedTuple):
    x: float  # in pixels, from the picture's top left corner
    y: float
    inside: bool


class EncodedView:
    """One picture, encoded once, so that each click needs only SAM's small decoder."""

    def __init__(self, rgb: np.ndarray, folder: Path, device: str) -> None:
        stamp = (folder / "config.json").stat().st_mtime
        self._model = load_model(transformers.Sam2Model, folder, "SAM 2", ("sam2",), device, stamp)
        self._size, self._device = (rgb.shape[1], rgb.shape[0]), device
        zoom = math.sqrt(_PIXELS / math.prod(self._size))
        width, height = (max(1, round(side * zoom / _STRIDE)) * _STRIDE for side in self._size)
        self._grids = [(height // stride, width // stride) for stride in (4, 8, 16)]
        resized = cv2.resize(rgb, (width, height), interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC)
        with ONE_MODEL_AT_A_TIME, torch.inference_mode():
            self._set_model_size()
            pixels = torch.from_numpy(normalised(resized)).permute(2, 0, 1)[None]
            self._embedding = self._model.get_image_embeddings(pixels.to(device))
        self._answers: dict[tuple[Click, ...], tuple[Tensor, np.ndarray]] = {}

    def _set_model_size(self) -> None:
        """Fit the model to this picture's shape. Its weights suit any, but transformers assumes a square of 1024."""
        prompts = self._model.prompt_encoder
        self._model.backbone_feature_sizes = self._grids
        prompts.mask_input_size, prompts.image_embedding_size = self._grids[0], self._grids[-1]

    def logits(self, clicks: Sequence[Click]) -> np.ndarray:
        """Return the picture's logits, which are positive only in patches that hold a click marked as inside."""
        with ONE_MODEL_AT_A_TIME, torch.inference_mode():
            self._set_model_size()
            return self._answer(tuple(clicks))[1]

    def _answer(self, clicks: tuple[Click, ...]) -> tuple[Tensor, np.ndarray]:
        """Return SAM's coarse mask and the picture's logits. Each click corrects the mask of those before it."""
        if clicks not in self._answers:
            points, inside = np.array([click[:2] for click in clicks]), np.array([click.inside for click in clicks])
            scaled = points / self._size * self._model.prompt_encoder.input_image_size - 0.5
            found = self._model(
                image_embeddings=self._embedding,
                input_points=torch.tensor(scaled, dtype=torch.float32, device=self._device)[None, None],
                input_labels=torch.tensor(inside, dtype=torch.int64, device=self._device)[None, None],
                input_masks=self._answer(clicks[:-1])[0][None, None] if len(clicks) > 1 else None,
                multimask_output=True,
            )
            masks, (columns, rows) = found.pred_masks[0, 0], points.astype(int).T
            guesses = [cv2.resize(each, self._size) for each in masks.cpu().numpy()]
            # Of SAM's three guesses, take one that obeys the clicks, and then the one that SAM rates highest.
            obeyed = [((each[rows, columns] > 0) == inside).sum() for each in guesses]
            best = int(np.argmax(found.iou_scores[0, 0].cpu().numpy() + obeyed))
            self._answers[clicks] = masks[best], _clicked_patches(guesses[best], rows[inside], columns[inside])
        return self._answers[clicks]


def _clicked_patches(logits: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Turn the logits of every patch that holds none of these pixels negative."""
    patches = cv2.connectedComponents((logits > 0).view(np.uint8))[1]
    return np.where(np.isin(patches, patches[rows, columns]), logits, -np.abs(logits))
