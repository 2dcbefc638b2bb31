"""Train the network that finds thick cloud and smoke, on the `train` imagery."""

from __future__ import annotations

import argparse
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..engine.raster.masks.cloud_network import NETWORK, network_input
from .cloud_examples import NODATA, THICK, THIN, Examples, clear_ground, cloud_pictures
from .data import Data

STEPS, BATCH, RATE = 5000, 16, 8e-3
# Drawing an example takes as long as learning from it, so each serves in about two batches.
_FRESH, _POOL = 8, 1500


def _layer(inputs: int, outputs: int, stride: int = 1, side: int = 3) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, side, stride, side // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class CloudNetwork(nn.Module):
    """A U-Net of four levels, with little work at the finest."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            [
                _layer(6, 16),
                nn.Sequential(_layer(16, 16, 2), _layer(16, 16)),
                nn.Sequential(_layer(16, 32, 2), _layer(32, 32)),
                nn.Sequential(_layer(32, 48, 2), _layer(48, 48), _layer(48, 32)),
            ]
        )
        self.up = nn.ModuleList(
            [_layer(32, 16), _layer(16, 16), nn.Sequential(_layer(16, 16, side=1), nn.Conv2d(16, 1, 3, padding=1))]
        )

    def forward(self, features: Tensor) -> Tensor:
        skips = []
        for stage in self.down:
            skips.append(features := stage(features))
        for stage, skip in zip(self.up, skips[-2::-1]):
            features = stage(functional.interpolate(features, scale_factor=2.0) + skip)
        return features


def _batches(examples: Examples) -> Iterator[tuple[Tensor, Tensor]]:
    pool: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_POOL)
    rng = np.random.default_rng(0)
    while True:
        for rgb, labels in (examples.draw() for _ in range(_FRESH)):
            pool.append((network_input(rgb, labels != NODATA), labels[None, ::2, ::2]))
        older = [[part.swapaxes(1, 2) for part in pool[row]] for row in rng.integers(len(pool), size=BATCH - _FRESH)]
        features, marks = map(np.stack, zip(*older, *(pool[-row - 1] for row in range(_FRESH))))
        yield torch.from_numpy(features).contiguous(memory_format=torch.channels_last), torch.from_numpy(marks)


def train(examples: Examples, steps: int) -> CloudNetwork:
    torch.manual_seed(0)
    network = CloudNetwork().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), RATE, weight_decay=0.02, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, total_steps=steps, pct_start=0.1)
    losses = []
    for step, (features, labels) in zip(range(steps), _batches(examples)):
        with torch.autocast("cpu", torch.bfloat16):
            logits = network(features)
        # Thin cloud may go either way, but is better analysed.
        weights = features[:, -1:] * torch.where(labels == THIN, 0.15, 1.0)
        loss = functional.binary_cross_entropy_with_logits(logits.float(), (labels == THICK).float(), weights)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if step % 500 == 499:
            print(f"step {step + 1}: loss {np.mean(losses[-500:]):.4f}", flush=True)
    return network.eval()


def export(network: CloudNetwork, path: Path) -> None:
    sides = {2: "rows", 3: "columns"}
    torch.onnx.export(
        network.to(memory_format=torch.contiguous_format),
        (torch.zeros(1, 6, 64, 64),),
        path,
        input_names=["features"],
        output_names=["logits"],
        dynamic_axes={"features": sides, "logits": sides},
        dynamo=False,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--output", type=Path, default=NETWORK)
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--leave-out", nargs="*", default=[], help="pictures of cloud to keep for choosing settings")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    data = Data(arguments.data, "train")
    clouds = [picture for name, picture in cloud_pictures(data).items() if name not in arguments.leave_out]
    export(train(Examples(clouds, clear_ground(data), seed=0), arguments.steps), arguments.output)


if __name__ == "__main__":
    main()
