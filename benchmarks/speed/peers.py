"""What other tools take for a 4096 px scene."""

from __future__ import annotations

import subprocess  # nosec B404
import time
import warnings
from functools import partial
from pathlib import Path

import onnxruntime
import segmentation_models_pytorch as smp
import torch

from ...models.landslide.network import LIGHT_DECODER
from .timing import median_seconds

_GEOAI = """
import sys, time
from geoai import semantic_segmentation
start = time.perf_counter()
semantic_segmentation(*sys.argv[1:], architecture="unet", encoder_name="resnet18", quiet=True)
print(time.perf_counter() - start)
"""


class Baseline:
    """What Deepness spends in its network alone: ONNX Runtime on 100 windows of a ResNet-18 U-Net."""

    def __init__(self, scratch: Path) -> None:
        network = smp.Unet("resnet18", encoder_weights=None, decoder_channels=LIGHT_DECODER).eval()
        window = torch.rand(1, 3, 512, 512)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(network, (window,), scratch / "baseline.onnx", input_names=["window"], dynamo=False)
        session = onnxruntime.InferenceSession(scratch / "baseline.onnx", providers=["CPUExecutionProvider"])
        self._infer = partial(session.run, None, {"window": window.numpy()})
        self._infer()

    def seconds(self, windows: int = 100) -> float:
        """Return the time for 100 windows, scaled from a run on fewer."""
        total = median_seconds(lambda: [self._infer() for _ in range(windows)], repeats=1)
        time.sleep(0.2)  # Its threads spin for a while.
        return total * 100 / windows


def geoai_seconds(python: Path, image: Path, scratch: Path) -> float:
    """Time geoai after its imports, with its default windows and smp's ResNet-18 U-Net. It draws no polygons."""
    torch.save(smp.Unet("resnet18", encoder_weights=None, classes=2).state_dict(), scratch / "geoai.pth")
    command = [python, "-c", _GEOAI, image, scratch / "geoai.tif", scratch / "geoai.pth"]
    done = subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True, cwd=scratch)  # nosec B603
    return float(done.stdout.split()[-1])
