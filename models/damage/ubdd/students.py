"""U-BDD++'s students: a network that learns to find buildings, and the adaptor that learns to score them.

U-BDD, section IV-D (self-training).
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
import transformers
from torch import Tensor, nn
from torchvision.ops import box_convert, masks_to_boxes

from ....core.model_card import ModelCard
from ....core.progress import Progress
from ...training.batch_rng import BatchRng
from ...training.loop import Schedule, TrainingTask
from ...weights import load_weights, save_weights
from ..adaptor import Adaptor
from ..siamese.network import PairNetwork
from ..siamese.sampler import PairSampler
from ..siamese.training import PairTask
from ..tiles import Kind, PairGroup, PairTile
from .detectors import PATCH, Detr
from .foundation import loading, read_pretrained


class Student(Protocol):
    network: Any
    sure: float  # the confidence from which its own find becomes a label

    def task(self, tiles: Sequence[PairTile], steps: int, seed: int) -> TrainingTask[Any]: ...

    def save(self, folder: Path) -> None: ...


class PairStudent:
    sure = 0.8

    def __init__(self, folder: Path, card: ModelCard, device: str) -> None:
        self.network = load_weights(folder, PairNetwork(card)).to(device)

    def task(self, tiles: Sequence[PairTile], steps: int, seed: int) -> PairTask:
        schedule = Schedule(steps, 4, 192, 5e-5, 2e-4, seed, restyle=False)
        task = PairTask([PairGroup(tiles)], schedule, self.network.mean.device)
        task.frozen_norms = True  # A few crops of one place are no sample of anything.
        return task

    def save(self, folder: Path) -> None:
        save_weights(folder, self.network)


class BoxTask(TrainingTask[Any]):
    weight_decay = 1e-4

    def __init__(self, tiles: Sequence[PairTile], processor: Any, schedule: Schedule, device: torch.device) -> None:
        self._sampler, self._processor = PairSampler([PairGroup(tiles)], device, schedule.seed), processor
        self.schedule, self.device = schedule, device

    def _draw(self, step: int) -> tuple[Any, list[dict[str, Tensor]]]:
        rng = BatchRng(self.schedule.seed, step, self.schedule.batch, self.device)
        # A mirrored building would share one box with its twin.
        batch = self._sampler.draw(rng, PATCH, mirror_share=0)
        labels = []
        for numbers in (batch.numbers * (batch.kinds >= Kind.UNGRADED))[:, 0]:
            present = numbers[numbers > 0].unique()
            boxes = masks_to_boxes(numbers == present.view(-1, 1, 1)) + numbers.new_tensor([0, 0, 1, 1])
            labels.append(
                {"class_labels": torch.zeros_like(present), "boxes": box_convert(boxes / PATCH, "xyxy", "cxcywh")}
            )
        pictures = list((batch.before * 255).round().byte().cpu())
        return self._processor(images=pictures, return_tensors="pt").to(self.device), labels

    def pictures(self, step: int) -> Tensor:
        return self._draw(step)[0]["pixel_values"]

    def loss(self, network: Any, step: int) -> Tensor:
        inputs, labels = self._draw(step)
        return network(**inputs, labels=labels).loss


class DetrStudent:
    sure = 0.5

    def __init__(self, folder: Path, trained: bool, device: str) -> None:
        """Load a model folder if `trained`, and otherwise a public detector, whose classes are replaced."""
        if trained:
            self.network, self._processor = Detr.read(folder)
        else:
            with loading(folder, "a DETR-family model"):
                self.network = read_pretrained(
                    transformers.AutoModelForObjectDetection,
                    folder,
                    id2label={0: "building"},
                    label2id={"building": 0},
                    ignore_mismatched_sizes=True,
                )
                size = {"height": 2 * PATCH, "width": 2 * PATCH}
                self._processor = read_pretrained(transformers.AutoImageProcessor, folder, size=size)
        self.network.to(device)

    def task(self, tiles: Sequence[PairTile], steps: int, seed: int) -> BoxTask:
        return BoxTask(tiles, self._processor, Schedule(steps, 1, PATCH, 1e-4, 1e-4, seed), self.network.device)

    def save(self, folder: Path) -> None:
        Detr.write(folder, self.network, self._processor)


def train_adaptor(
    features: np.ndarray, damaged: np.ndarray, settings: dict[str, Any], seed: int, progress: Progress
) -> Adaptor:
    """Fit an adaptor for the paper's 12 epochs, or more where so few labels would give under 300 steps."""
    torch.manual_seed(seed)
    mean, spread = features.mean(axis=0), features.std() + 1e-6
    inputs, targets = torch.from_numpy((features - mean) / spread).float(), torch.from_numpy(damaged).long()
    first, second, last = (nn.Linear(*sides) for sides in itertools.pairwise((features.shape[1], 256, 128, 2)))
    network = nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), last)
    optimiser = torch.optim.Adam(network.parameters(), 1e-4, weight_decay=5e-5)
    epochs = max(12, math.ceil(300 / math.ceil(len(inputs) / 16)))
    for epoch in range(epochs):
        progress.advance(epoch / epochs)
        for rows in torch.randperm(len(inputs)).split(16):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(inputs[rows]), targets[rows]).backward()
            optimiser.step()
    (weights, biases), *rest = (
        (layer.weight.detach().numpy(), layer.bias.detach().numpy()) for layer in (first, second, last)
    )
    return Adaptor([(weights / spread, biases - weights @ mean / spread), *rest], settings)
