"""Finders that draw boxes: Grounding DINO, a trained DETR, and the paper's multi-scale proposals.

U-BDD, section III-B (building localisation), section IV-B (BPG) and section IV-C (CLIP-BPS).
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
import transformers
from torch import Tensor
from torchvision.ops import nms

from ...weights import load_weights, save_weights
from ..stages import Finder, Instance, Outliner, View
from .foundation import infer, loading, open_pretrained, read_pretrained, with_data

# The side of the paper's images. Its patches and size limits are shares of that, however large a view is.
_IMAGE = 1024
# CLIP-BPS, as shares of such a patch: a larger box holds several buildings.
_LONGEST, _LARGEST, _OVERLAP = 0.75, 0.03, 0.1
# A DETR gives a hundred boxes at most, and sees small things badly, so it gets patches of this side, enlarged.
PATCH = 256
_CONFIG_FILE, _PROCESSOR_FILE = "detector.json", "detector_processor.json"


class Detector(Protocol):
    device: str

    def __call__(self, pictures: Sequence[np.ndarray]) -> list[Tensor]:
        """Return, for each picture, rows of left, top, right, bottom and score."""


def _rows(found: list[dict[str, Any]]) -> list[Tensor]:
    return [torch.cat([each["boxes"], each["scores"][:, None]], 1).float().cpu() for each in found]


class GroundingDino:
    def __init__(self, folder: Path, device: str, prompt: str, threshold: float) -> None:
        self._model, self._processor = open_pretrained(
            transformers.AutoModelForZeroShotObjectDetection, folder, "Grounding DINO", ("grounding-dino",), device
        )
        # It finds a phrase's end by the full stop.
        self._prompt, self._threshold, self.device = f"{prompt.strip(' .').lower()}.", threshold, device

    def __call__(self, pictures: Sequence[np.ndarray]) -> list[Tensor]:
        inputs = self._processor(images=list(pictures), text=[self._prompt] * len(pictures), return_tensors="pt")
        outputs = self._model(**inputs.to(self.device))
        sizes = [picture.shape[:2] for picture in pictures]
        return _rows(
            self._processor.post_process_grounded_object_detection(
                outputs, inputs.input_ids, self._threshold, target_sizes=sizes
            )
        )


@dataclass
class Detr:
    model: Any
    processor: Any
    device: str
    threshold: float

    @classmethod
    def load(cls, folder: Path, device: str, threshold: float) -> Detr:
        model, processor = cls.read(folder)
        return cls(model.to(device), processor, device, threshold)

    @staticmethod
    def read(folder: Path) -> tuple[Any, Any]:
        """Read the network and the processor from a model folder."""
        with loading(folder, "a trained detector"):
            config = read_pretrained(transformers.AutoConfig, folder / _CONFIG_FILE)
            model = transformers.AutoModelForObjectDetection.from_config(config, trust_remote_code=False)
            return load_weights(folder, model), read_pretrained(
                transformers.AutoImageProcessor, folder / _PROCESSOR_FILE
            )

    @staticmethod
    def write(folder: Path, model: Any, processor: Any) -> None:
        save_weights(folder, model)
        model.config.to_json_file(folder / _CONFIG_FILE)
        processor.to_json_file(folder / _PROCESSOR_FILE)

    def __call__(self, pictures: Sequence[np.ndarray]) -> list[Tensor]:
        outputs = self.model(**self.processor(images=list(pictures), return_tensors="pt").to(self.device))
        sizes = [picture.shape[:2] for picture in pictures]
        return _rows(self.processor.post_process_object_detection(outputs, self.threshold, sizes))


def patch_boxes(shape: Sequence[int], width: int, height: int) -> list[tuple[int, int, int, int]]:
    """Return boxes of one size that cover a picture, at a stride of half a box or a little less."""
    width, height = min(width, shape[1]), min(height, shape[0])
    tops, lefts = (
        np.linspace(0, whole - part, int(np.ceil(2 * (whole - part) / part - 0.05)) + 1).round().astype(int).tolist()
        for whole, part in ((shape[0], height), (shape[1], width))
    )
    return [(left, top, left + width, top + height) for top, left in itertools.product(tops, lefts)]


def _detect(detector: Detector, view: View, width: int, height: int) -> tuple[Tensor, Tensor]:
    """Return detections in the view's pixels, and whether each stays clear of its patch's inner edges."""
    left, top, rgb = with_data(view.earliest)
    boxes = patch_boxes(rgb.shape, width, height)
    pictures = [np.ascontiguousarray(rgb[upper:lower, start:end]) for start, upper, end, lower in boxes]
    found = list(itertools.chain(*infer(detector, pictures, 1, detector.device, view.progress)))
    patches = torch.cat([torch.tensor(box).expand(len(rows), 4) for box, rows in zip(boxes, found)])
    rows = torch.cat(found)
    rows[:, :4] += patches[:, :2].repeat(1, 2)
    inner = patches != torch.tensor([0, 0, *rgb.shape[1::-1]])
    whole = ~(inner & ((rows[:, :4] - patches).abs() < 2)).any(1)
    rows[:, :4] += torch.tensor([left, top, left, top])
    return rows, whole


def _suppress(rows: Tensor, overlap: float = _OVERLAP) -> Tensor:
    return rows[nms(rows[:, :4], rows[:, 4], overlap)]


def _as_instances(rows: Tensor, view: View) -> list[Instance]:
    return [Instance.of_box(row[:4], view.earliest.shape, row[4]) for row in rows.tolist()]


def whole_window(detector: Detector) -> Finder:
    return lambda view: _as_instances(_detect(detector, view, *view.earliest.shape[1::-1])[0], view)


def in_patches(detector: Detector) -> Finder:
    def find(view: View) -> list[Instance]:
        rows, whole = _detect(detector, view, PATCH, PATCH)
        return _as_instances(_suppress(rows[whole], 0.3), view)

    return find


def proposals(detector: Detector, scales: int, check: Outliner) -> Finder:
    """Return a finder that runs BPG at the full size and `scales - 1` halvings of it, and then CLIP-BPS."""

    def find(view: View) -> list[Instance]:
        shape, kept = with_data(view.earliest)[2].shape, []
        for halvings in range(scales):
            width, height = (-(-max(side, _IMAGE) // 2**halvings) for side in shape[1::-1])
            rows, whole = _detect(detector, view, width, height)
            shares = (rows[:, 2:4] - rows[:, :2]) / (_IMAGE / 2**halvings)
            # Patches overlap by half, so a building that one cuts is whole in another.
            kept.append(_suppress(rows[whole & (shares.amax(1) <= _LONGEST) & (shares.prod(1) <= _LARGEST)]))
        return check(view, _as_instances(_suppress(torch.cat(kept)), view))

    return find
