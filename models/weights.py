"""A network's weights in a model folder. Safetensors hold numbers only, so loading runs no code."""

from __future__ import annotations

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import nn

from ..core.errors import ModelError
from ..core.model_card import WEIGHTS_FILE
from .training.optimiser import Network


def load_weights(folder: Path, network: Network) -> Network:
    try:
        weights = load_file(folder / WEIGHTS_FILE)
        network.load_state_dict(weights)
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise ValueError("weights are not finite")
    except (SafetensorError, RuntimeError, ValueError) as error:
        raise ModelError(
            f"{folder / WEIGHTS_FILE} is damaged or belongs to another network; copy the model folder again."
        ) from error
    return network.eval()


def save_weights(folder: Path, network: nn.Module) -> None:
    """Save weights, with kernels in half precision. Norm statistics span too wide a range for that, and are small."""
    weights = {name: (tensor.half() if tensor.ndim > 1 else tensor) for name, tensor in network.state_dict().items()}
    folder.mkdir(parents=True, exist_ok=True)
    save_file({name: tensor.cpu().contiguous().clone() for name, tensor in weights.items()}, folder / WEIGHTS_FILE)
