"""What makes it affordable to train an earlier release's networks further on a processor."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from ..core.model_card import WEIGHTS_FILE
from ..core.progress import Progress
from ..models.training.loop import TrainingTask, fit


def warm_start(network: nn.Module, start: Path) -> None:
    """Load the weights of the model folder `start`. Layers that it lacks keep theirs."""
    network.load_state_dict(load_file(start / WEIGHTS_FILE), strict=False)


def average_with(network: nn.Module, weights: dict[str, Tensor]) -> None:
    """Move a fine-tuned network halfway back to where it began. The mean keeps what either knows."""
    network.load_state_dict({name: (tuned + weights[name]) / 2 for name, tuned in network.state_dict().items()})


def freeze_slow_layers(encoder: Any) -> None:
    """Leave out the gradients that take a processor longest: the finest levels', and the depthwise filters'."""
    for part in (encoder.conv_stem, encoder.bn1, *encoder.blocks[:2]):
        part.requires_grad_(False)
    for layer in encoder.blocks[2:].modules():
        if isinstance(layer, nn.Conv2d) and layer.groups > 1:
            layer.requires_grad_(False)
            if layer.stride == (2, 2):  # The same answer, by a way whose gradient is several times quicker.
                layer.stride = (1, 1)
                layer.register_forward_hook(lambda _, __, output: output[..., ::2, ::2])


def in_bfloat16(device: torch.device) -> torch.autocast:
    """Return autocast for any device. It is slow on a processor with no bfloat16 instructions."""
    return torch.autocast(device.type, torch.bfloat16)


def fit_in_folder(network: Any, task: TrainingTask[Any], output: Path) -> None:
    """Train, with a checkpoint in `output` from which the same command goes on."""
    output.mkdir(parents=True, exist_ok=True)
    checkpoint = output / "checkpoint.safetensors"
    fit(network, task, checkpoint, Progress(log=print))
    checkpoint.unlink(missing_ok=True)


def joined(crops: Tensor, side: int) -> Tensor:
    """Lay crops out as pictures of `side` crops each way, dealing them to the pictures in turn.

    A network that sees only small crops learns to lean on their padded borders, and is less sure in a large scene.
    """
    _, channels, size, _ = crops.shape
    pictures = crops.reshape(side, side, -1, channels, size, size).permute(2, 3, 0, 4, 1, 5)
    return pictures.reshape(-1, channels, side * size, side * size).contiguous(memory_format=torch.channels_last)


def parted(pictures: Tensor, side: int) -> Tensor:
    """Undo `joined`, for a network's output at any stride."""
    return pictures.unflatten(3, (side, -1)).unflatten(2, (side, -1)).permute(2, 4, 0, 1, 3, 5).flatten(0, 2)
