"""SAM as the outliner, from transformers' files or from Meta's own checkpoints."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
import transformers
from torch import Tensor

from ...runtime.devices import ONE_MODEL_AT_A_TIME
from ..stages import Instance, View
from .foundation import infer, loading, open_pretrained, with_data

SIDE = 1024
_MEAN, _STD = np.array([123.675, 116.28, 103.53], np.float32), np.array([58.395, 57.12, 57.375], np.float32)
_SPILL = 4  # pixels by which an outline may pass its box


def normalised(rgb: np.ndarray) -> np.ndarray:
    """Return 8-bit colours as every SAM takes them."""
    return (rgb - _MEAN) / _STD


class _FromTransformers:
    def __init__(self, folder: Path, device: str) -> None:
        self._model = open_pretrained(transformers.SamModel, folder, "SAM", ("sam",), device)[0]

    def embed(self, pixels: Tensor) -> Tensor:
        return self._model.get_image_embeddings(pixels)

    def masks(self, embedding: Tensor, boxes: Tensor) -> Tensor:
        return self._model(image_embeddings=embedding, input_boxes=boxes[None], multimask_output=False).pred_masks[
            0, :, 0
        ]


class _FromMeta:
    def __init__(self, path: Path, device: str) -> None:
        self._model = _read_checkpoint(path, device, path.stat().st_mtime)

    def embed(self, pixels: Tensor) -> Tensor:
        return self._model.image_encoder(pixels)

    def masks(self, embedding: Tensor, boxes: Tensor) -> Tensor:
        prompts = self._model.prompt_encoder
        return self._model.mask_decoder(embedding, prompts.get_dense_pe(), *prompts(None, boxes, None), False)[0][:, 0]


@functools.lru_cache(maxsize=1)
def _read_checkpoint(path: Path, device: str, _stamp: float) -> Any:
    """Load one of Meta's checkpoints, as weights only. segment-anything's own loader could run code in the file."""
    from segment_anything import sam_model_registry

    with loading(path, "a SAM checkpoint"):
        weights = torch.load(path, map_location="cpu", weights_only=True)
        size = {768: "vit_b", 1024: "vit_l", 1280: "vit_h"}[weights["image_encoder.pos_embed"].shape[-1]]
        model = sam_model_registry[size]()
        model.load_state_dict(weights)
    with ONE_MODEL_AT_A_TIME:
        return model.to(device).eval()


class Sam:
    def __init__(self, path: Path, device: str) -> None:
        self._model = _FromMeta(path, device) if path.is_file() else _FromTransformers(path, device)
        self._device = device

    def __call__(self, view: View, instances: Sequence[Instance]) -> list[Instance]:
        if not instances:
            return []
        left, top, rgb = with_data(view.earliest)
        zoom = SIDE / max(rgb.shape)
        resized = cv2.resize(
            rgb, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
        )
        padded = np.zeros((SIDE, SIDE, 3), np.float32)
        padded[: resized.shape[0], : resized.shape[1]] = normalised(resized)
        pixels = torch.from_numpy(padded).permute(2, 0, 1)[None]
        (embedding,) = infer(
            lambda batch: self._model.embed(batch[0].to(self._device)), [pixels], 1, self._device, view.progress
        )

        def outline(batch: Sequence[Instance]) -> list[Instance]:
            boxes = (np.array([instance.box for instance in batch]) - (left, top, left, top)) * zoom
            logits = self._model.masks(embedding, torch.tensor(boxes, dtype=torch.float32, device=self._device))
            step = zoom * logits.shape[-1] / SIDE
            return [
                _cut_out(each, instance, (left, top), step, view)
                for each, instance in zip(logits.float().cpu().numpy(), batch)
            ]

        return list(itertools.chain(*infer(outline, instances, 4, self._device, view.progress)))


def _cut_out(logits: np.ndarray, instance: Instance, origin: tuple[int, int], step: float, view: View) -> Instance:
    """Return the instance with SAM's mask, enlarged around its box only. Where SAM sees nothing, the box stays."""
    around = Instance.of_box(
        np.add(instance.box, (-_SPILL, -_SPILL, _SPILL, _SPILL)).tolist(), view.earliest.shape, instance.confidence
    )
    start = (np.subtract(around.box[:2], origin) + 0.5) * step - 0.5
    matrix = np.array([[step, 0, start[0]], [0, step, start[1]]])
    mask = (
        cv2.warpAffine(
            logits,
            matrix,
            around.mask.shape[::-1],
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        > 0
    )
    return around._replace(mask=mask, proposal=instance.box).trimmed() if mask.any() else instance
