"""The landslide job's time and memory on the CPU, beside a baseline from the same run. Run it with `make benchmark`."""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import segmentation_models_pytorch as smp
import torch

from ..recipes.data import Data
from ..tools.scenery import landslide_scene
from ..tools.synthetic import write_raster
from ..tools.worker_session import WorkerSession


def median_seconds(action: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def baseline_seconds(scratch: Path) -> float:
    """What Deepness spends in its network alone on a 4096 px scene."""
    network = smp.Unet("resnet18", encoder_weights=None, decoder_channels=(128, 64, 32, 16, 8)).eval()
    window = torch.rand(1, 3, 512, 512)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(network, (window,), scratch / "baseline.onnx", input_names=["window"], dynamo=False)
    session = onnxruntime.InferenceSession(scratch / "baseline.onnx", providers=["CPUExecutionProvider"])
    infer = partial(session.run, None, {"window": window.numpy()})
    infer()
    return median_seconds(lambda: [infer() for _ in range(100)], repeats=1)


def scenes(scratch: Path, data: Path | None) -> dict[str, Path]:
    def save(name: str, rgb: np.ndarray) -> Path:
        return write_raster(scratch / f"{name}.tif", rgb, tiled=True, compress="deflate")

    made = {
        "512 px, generated": save("tile", landslide_scene(512)[0]),
        "4096 px, generated": save("sparse", landslide_scene(4096)[0]),
    }
    if data:
        made["4096 px, Hokkaido tiles side by side"] = save("dense", Data(data, "val").hokkaido_mosaic(8))
        made["Jiuzhaigou, 306 megapixels at 0.3 m"] = Data(data, "val").jiuzhaigou
    return made


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        baseline = baseline_seconds(scratch)
        print(f"Baseline: {baseline:.1f} s on {os.cpu_count()} cores.\n")
        print(
            "| Scene | Polygons | Warm worker | Baseline / warm | Command, "
            "cold | Peak memory |\n|---|---|---|---|---|---|"
        )
        for name, image in scenes(scratch, data).items():
            output = scratch / f"{image.stem}.gpkg"
            with closing(WorkerSession()) as worker:
                job = partial(worker.run, "map_landslides", input=str(image), output=str(output), device="cpu")
                count = job()["count"]
                warm, peak = median_seconds(job), worker.peak_memory()
            command = [
                sys.executable,
                "-m",
                "aftermap.engine.cli",
                "landslides",
                str(image),
                "-o",
                str(output),
                "--device",
                "cpu",
            ]
            cold = median_seconds(partial(subprocess.run, command, check=True, capture_output=True), repeats=1)
            ratio = f"{baseline / warm:.1f}" if name.startswith("4096") else ""
            print(f"| {name} | {count:,} | {warm:.2f} s | {ratio} | {cold:.2f} s | {peak / 1e9:.2f} GB |", flush=True)


if __name__ == "__main__":
    main()
