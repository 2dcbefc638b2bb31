"""What other tools take for a 4096 px scene."""

from __future__ import annotations

import subprocess  # nosec B404
import warnings
from functools import partial
from pathlib import Path

import onnxruntime
import segmentation_models_pytorch as smp
import torch

from .timing import median_seconds

_GEOAI = """
import sys, time
from geoai import semantic_segmentation
start = time.perf_counter()
semantic_segmentation(*sys.argv[1:], architecture="unet", encoder_name="resnet18", quiet=True)
print(time.perf_counter() - start)
"""


def baseline_seconds(scratch: Path, decoder: tuple[int, ...] = (128, 64, 32, 16, 8)) -> float:
    """What Deepness spends in its network alone: ONNX Runtime on 100 windows of a ResNet-18 U-Net."""
    network = smp.Unet("resnet18", encoder_weights=None, decoder_channels=decoder).eval()
    window = torch.rand(1, 3, 512, 512)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(network, (window,), scratch / "baseline.onnx", input_names=["window"], dynamo=False)
    session = onnxruntime.InferenceSession(scratch / "baseline.onnx", providers=["CPUExecutionProvider"])
    infer = partial(session.run, None, {"window": window.numpy()})
    infer()
    return median_seconds(lambda: [infer() for _ in range(100)], repeats=1)


def geoai_seconds(python: Path, image: Path, scratch: Path) -> float:
    """With its default windows and smp's default ResNet-18 U-Net, after its imports. It draws no polygons."""
    torch.save(smp.Unet("resnet18", encoder_weights=None, classes=2).state_dict(), scratch / "geoai.pth")
    command = [python, "-c", _GEOAI, image, scratch / "geoai.tif", scratch / "geoai.pth"]
    done = subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True, cwd=scratch)  # nosec B603
    return float(done.stdout.split()[-1])
