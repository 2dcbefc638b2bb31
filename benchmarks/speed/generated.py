"""The landslide job's time on the CPU, as ratios to baselines from the same run. Run it with `make benchmark`."""

from __future__ import annotations

import argparse
import itertools
import os
import subprocess  # nosec B404
import sys
import tempfile
import uuid
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import rasterio
import torch
from affine import Affine

from ...core.jobs.landslides import MapOptions
from ...core.model_card import LIGHT_UNET, ModelCard
from ...core.progress import Progress
from ...engine.landslides.inference import Inference
from ...engine.landslides.mapping import map_landslides
from ...models.landslide.network import Segmenter, save_segmenter
from ...models.landslide.tiles import Tile, TileGroup
from ...models.landslide.training import Batches
from ...models.training.loop import Schedule, fit
from ...recipes.data import Data
from ...tests.support.scenery import landslide_scene
from ...tests.support.synthetic import placed
from ...tests.support.worker_session import WorkerSession
from .peers import Baseline, geoai_seconds
from .timing import in_turns, median_seconds, save_scene

# oneDNN then runs OpenVINO's layers as on a processor with neither bfloat16 nor VNNI.
PLAIN_LAPTOP = {"ONEDNN_MAX_CPU_ISA": "AVX2"}


class WarmJob:
    """Through a worker, as QGIS runs it. A call maps the images, each into a new file, and gives the seconds."""

    def __init__(self, worker: WorkerSession, images: Sequence[Path], scratch: Path, **options: Any) -> None:
        self._run, self._images = partial(worker.run, "map_landslides", device="cpu", **options), images
        self._outputs = (f"{scratch}/{uuid.uuid4().hex}.gpkg" for _ in itertools.count())
        self.polygons = self._run(input=str(images[0]), output=next(self._outputs))["count"]

    def __call__(self) -> float:
        return median_seconds(
            lambda: [self._run(input=str(each), output=next(self._outputs)) for each in self._images], 1
        )


def process_seconds(*arguments: object) -> float:
    command = [sys.executable, *map(str, arguments)]
    return median_seconds(partial(subprocess.run, command, check=True, capture_output=True))


def seconds_without_network(image: Path, scratch: Path) -> float:
    """Time the job again, with the network's answers played back from a first run."""
    options = MapOptions(input=str(image), output=str(scratch / "out.gpkg"), device="cpu")  # type: ignore[arg-type]
    real_runner, answers = Inference.runner, {}

    def replaying(inference: Inference) -> Any:
        runner = real_runner(inference)

        def backend(windows: Sequence[np.ndarray]) -> Any:
            key = windows[0][::16, ::16].tobytes()
            if key not in answers:
                answers[key] = runner.backend(windows)
            return answers[key]

        backend.description = runner.description  # type: ignore[attr-defined]
        return replace(runner, backend=backend)  # type: ignore[arg-type]

    with mock.patch.object(Inference, "runner", replaying):
        map_landslides(options, Progress())
        return median_seconds(partial(map_landslides, options, Progress()))


def print_row(name: str, image: Path, baseline: Baseline, scratch: Path, **options: Any) -> None:
    with closing(WorkerSession()) as worker:
        job = WarmJob(worker, [image], scratch, **options)
        ours, theirs = in_turns(job, partial(baseline.seconds, 34))
        peak = worker.peak_memory() / 1e9
    rest = "" if options else f"{seconds_without_network(image, scratch) / theirs:.0%}"
    print(
        f"| {name} | {job.polygons:,} | {ours:.2f} s | {theirs:.1f} s | {theirs / ours:.1f} | {peak:.2f} GB | {rest} |",
        flush=True,
    )


def print_scenes(scenes: dict[str, Path], baseline: Baseline, scratch: Path) -> None:
    print("| 4096 px scene | Polygons | Time | Baseline | Times faster | Peak memory | All but the network |")
    print("|---|---|---|---|---|---|---|")
    for name, image in scenes.items():
        print_row(name, image, baseline, scratch)
    print_row("The last, --no-second-look", image, baseline, scratch, second_look=False)
    print_row("The last, --exact", image, baseline, scratch, exact=True)
    with mock.patch.dict(os.environ, PLAIN_LAPTOP):
        print_row("Generated, with AVX2 alone", scenes["Generated"], baseline, scratch, exact=False)


def train_unet(architecture: str, scratch: Path) -> str:
    """Train a U-Net for half a minute, so that it is as sure of itself as a real one and draws real polygons."""
    card = ModelCard(architecture, architecture, "tu-resnet18", [0.8], [0.8]).with_usual_tiling()
    tiles = [Tile(rgb, scars.astype(np.uint8), 0.8) for rgb, scars in map(partial(landslide_scene, 512), range(8))]
    torch.manual_seed(0)
    network, schedule = Segmenter(card, pretrained=True), Schedule(100, 4, 96, 2e-4, 5e-3, restyle=False)
    fit(network, Batches([TileGroup(tiles)], card.anchors, schedule, torch.device("cpu")), None, Progress())
    save_segmenter(scratch / architecture, card, network)
    return str(scratch / architecture)


def print_against_geoai(image: Path, geoai: Path, scratch: Path) -> None:
    with closing(WorkerSession()) as worker:
        job = WarmJob(worker, [image], scratch, model=train_unet("Unet", scratch))
        ours, theirs = in_turns(job, partial(geoai_seconds, geoai, image, scratch), repeats=1)
    print(f"smp's ResNet-18 U-Net: {ours:.1f} s, against {theirs:.1f} s for geoai: {theirs / ours:.1f} times faster")


def print_cold_start(scratch: Path) -> None:
    tile = save_scene(scratch / "tile.tif", landslide_scene(512)[0])
    command = ("-m", "aftermap.engine.cli", "landslides", tile, "-o", scratch / "cold.gpkg", "--device", "cpu")
    cold, importing = process_seconds(*command), process_seconds("-c", "import segmentation_models_pytorch")
    print(
        f"The command on a 512 px tile, cold: {cold:.2f} s, {cold / importing:.2f} of importing smp ({importing:.2f} s)"
    )


def print_batch(scratch: Path) -> None:
    rgb = landslide_scene(5120, seed=7)[0]
    tiles = [
        save_scene(
            scratch / f"{x}-{y}.tif", rgb[y : y + 512, x : x + 512], transform=placed(0.8) @ Affine.translation(x, y)
        )
        for y in range(0, 5120, 512)
        for x in range(0, 5120, 512)
    ]
    with closing(WorkerSession()) as worker:
        jobs = (WarmJob(worker, images, scratch) for images in (tiles, [save_scene(scratch / "whole.tif", rgb)]))
        batch, whole = in_turns(*jobs)
    print(
        f"100 tiles: {batch:.1f} s, {batch / whole:.1f} times the same pixels as one scene ({whole:.1f} s)", flush=True
    )


def print_orthophoto(scratch: Path) -> None:
    """Time a 3 cm orthophoto with overviews. Its finest level is left empty, since nothing may read it."""
    rgb, side = landslide_scene(1024, seed=5)[0], round(1024 * 0.8 / 0.03)
    with rasterio.open(save_scene(scratch / "anchored.tif", rgb)) as anchored:
        profile = anchored.profile | {"width": side, "height": side, "transform": placed(0.03), "sparse_ok": True}
        with rasterio.open(scratch / "ortho.tif", "w", **profile):
            pass
        overview = anchored.read(out_shape=(3, side // 16, side // 16), resampling=rasterio.enums.Resampling.cubic)
    save_scene(scratch / "ortho.tif.ovr", np.moveaxis(overview, 0, -1))
    with closing(WorkerSession()) as worker:
        jobs = [WarmJob(worker, [scratch / f"{name}.tif"], scratch) for name in ("ortho", "anchored")]
        fine, plain = in_turns(*jobs)
    print(
        f"3 cm with overviews, {side:,} px: {fine:.2f} s, "
        f"{fine / plain:.1f} times its anchored size ({jobs[0].polygons} and {jobs[1].polygons} polygons)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--geoai", type=Path, help="a Python that has geoai-py")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        rgb = landslide_scene(4096, seed=11)[0]
        scenes = {
            "Generated": save_scene(scratch / "sparse.tif", rgb),
            "Generated, no landslides": save_scene(scratch / "empty.tif", landslide_scene(4096, 12, scars=0)[0]),
            "Generated, resampled from 0.7 m": save_scene(
                scratch / "finer.tif", landslide_scene(4681, 13)[0], transform=placed(0.7)
            ),
        }
        if arguments.data:
            scenes["Hokkaido tiles side by side"] = save_scene(
                scratch / "dense.tif", Data(arguments.data, "val").hokkaido_mosaic(8)
            )
        baseline = Baseline(scratch)
        print(f"On {os.cpu_count()} cores.\n")
        print_scenes(scenes, baseline, scratch)
        light_unet = train_unet(LIGHT_UNET, scratch)
        print_row("Generated, the baseline's own network", scenes["Generated"], baseline, scratch, model=light_unet)
        print_cold_start(scratch)
        print_batch(scratch)
        print_orthophoto(scratch)
        if arguments.geoai:
            print_against_geoai(scenes["Generated"], arguments.geoai, scratch)


if __name__ == "__main__":
    main()
