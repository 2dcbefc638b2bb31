"""The landslide job's time on the CPU, as ratios to baselines from the same run. Run it with `make benchmark`."""

from __future__ import annotations

import argparse
import os
import subprocess  # nosec B404
import sys
import tempfile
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

from ..engine.jobs.landslides import MapOptions
from ..engine.landslides.mapping import map_landslides
from ..engine.landslides.scene_mapper import Method
from ..models.card import ModelCard
from ..models.landslide.network import Segmenter, save_segmenter
from ..models.landslide.tiles import Tile, TileGroup
from ..models.landslide.training import Batches
from ..models.progress import Progress
from ..models.training import Schedule, fit
from ..recipes.data import Data
from ..tools.scenery import landslide_scene
from ..tools.synthetic import placed
from ..tools.worker_session import WorkerSession
from .peers import baseline_seconds, geoai_seconds
from .timing import median_seconds, save_scene

SMP_DECODER = (256, 128, 64, 32, 16)


def warm_seconds(image: Path, scratch: Path, repeats: int = 3, **options: Any) -> tuple[float, int, float]:
    """Through a worker, as QGIS runs it: the time, the polygons, and the peak memory in gigabytes."""
    with closing(WorkerSession()) as worker:
        job = partial(worker.run, "map_landslides", output=str(scratch / "out.gpkg"), device="cpu", **options)
        job(input=str(scratch / "tile.tif"))
        results: list[dict[str, Any]] = []
        seconds = median_seconds(lambda: results.append(job(input=str(image))), repeats)
        return seconds, results[0]["count"], worker.peak_memory() / 1e9


def process_seconds(*arguments: object) -> float:
    command = [sys.executable, *map(str, arguments)]
    return median_seconds(partial(subprocess.run, command, check=True, capture_output=True))


def seconds_without_network(image: Path, scratch: Path) -> float:
    """The job again, with the network's answers played back from a first run."""
    options = MapOptions(input=str(image), output=str(scratch / "out.gpkg"), device="cpu")  # type: ignore[arg-type]
    real_runner, answers = Method.runner, {}

    def replaying(method: Method, progress: Progress) -> Any:
        runner = real_runner(method, progress)

        def backend(windows: Sequence[np.ndarray]) -> Any:
            key = windows[0][::16, ::16].tobytes()
            if key not in answers:
                answers[key] = runner.backend(windows)
            return answers[key]

        backend.description = runner.description  # type: ignore[attr-defined]
        return replace(runner, backend=backend)  # type: ignore[arg-type]

    with mock.patch.object(Method, "runner", replaying):
        map_landslides(options, Progress())
        return median_seconds(partial(map_landslides, options, Progress()))


def print_scenes(scenes: dict[str, Path], baseline: float, scratch: Path) -> None:
    print("| 4096 px scene | Polygons | Warm | Baseline / warm | Peak memory | All but the network, of the baseline |")
    print("|---|---|---|---|---|---|")
    for name, image in scenes.items():
        seconds, count, peak = warm_seconds(image, scratch)
        rest = seconds_without_network(image, scratch) / baseline
        print(
            f"| {name} | {count:,} | {seconds:.2f} s | {baseline / seconds:.1f} | {peak:.2f} GB | {rest:.0%} |",
            flush=True,
        )
    for name, options in (("no second look", {"second_look": False}), ("full precision", {"exact": True})):
        seconds, count, peak = warm_seconds(list(scenes.values())[-1], scratch, 1, **options)
        print(
            f"| The last, {name} | {count:,} | {seconds:.2f} s | {baseline / seconds:.1f} | {peak:.2f} GB | |",
            flush=True,
        )


def train_unet(folder: Path) -> None:
    """For half a minute, so that it is as sure of itself as a real one and draws real polygons."""
    card = ModelCard("U-Net", "Unet", "tu-resnet18", [0.8], [0.8])
    tiles = [Tile(rgb, scars.astype(np.uint8), 0.8) for rgb, scars in map(partial(landslide_scene, 512), range(8))]
    torch.manual_seed(0)
    network, schedule = Segmenter(card, pretrained=True), Schedule(100, 4, 96, 2e-4, 5e-3, restyle=False)
    fit(network, Batches([TileGroup(tiles)], card.anchors, schedule, torch.device("cpu")), None, Progress())
    save_segmenter(folder, card, network)


def print_same_network(image: Path, geoai: Path | None, scratch: Path) -> None:
    train_unet(scratch / "unet")
    ours = warm_seconds(image, scratch, 1, model=str(scratch / "unet"))[0]
    peers = {"ONNX Runtime on 100 windows": baseline_seconds(scratch, SMP_DECODER)}
    peers |= {"geoai": geoai_seconds(geoai, image, scratch)} if geoai else {}
    for name, seconds in peers.items():
        print(
            f"smp's ResNet-18 U-Net: {ours:.1f} s, against {seconds:.1f} s for {name}: {seconds / ours:.1f} times",
            flush=True,
        )


def print_small_jobs(scratch: Path) -> None:
    command = (
        "-m",
        "aftermap.engine.cli",
        "landslides",
        scratch / "tile.tif",
        "-o",
        scratch / "cold.gpkg",
        "--device",
        "cpu",
    )
    cold, importing = process_seconds(*command), process_seconds("-c", "import segmentation_models_pytorch")
    print(
        f"The command on a 512 px tile, cold: {cold:.2f} s, {cold / importing:.2f} of importing smp ({importing:.2f} s)"
    )
    rgb = landslide_scene(5120, seed=7)[0]
    tiles = [
        save_scene(
            scratch / f"{x}-{y}.tif", rgb[y : y + 512, x : x + 512], transform=placed(0.8) @ Affine.translation(x, y)
        )
        for y in range(0, 5120, 512)
        for x in range(0, 5120, 512)
    ]
    whole = warm_seconds(save_scene(scratch / "whole.tif", rgb), scratch, 1)[0]
    with closing(WorkerSession()) as worker:
        job = partial(worker.run, "map_landslides", device="cpu")
        job(input=str(tiles[0]), output=str(scratch / "out.gpkg"))
        batch = median_seconds(
            lambda: [job(input=str(tile), output=str(tile.with_suffix(".gpkg"))) for tile in tiles], 1
        )
    print(
        f"100 tiles: {batch:.1f} s, {batch / whole:.1f} times the same pixels as one scene ({whole:.1f} s)", flush=True
    )


def print_orthophoto(scratch: Path) -> None:
    """3 cm, with overviews. The finest level is left empty, since nothing may read it."""
    rgb, side = landslide_scene(1024, seed=5)[0], round(1024 * 0.8 / 0.03)
    with rasterio.open(save_scene(scratch / "anchored.tif", rgb)) as anchored:
        profile = anchored.profile | {"width": side, "height": side, "transform": placed(0.03), "sparse_ok": True}
        with rasterio.open(scratch / "ortho.tif", "w", **profile):
            pass
        overview = anchored.read(out_shape=(3, side // 16, side // 16), resampling=rasterio.enums.Resampling.cubic)
    save_scene(scratch / "ortho.tif.ovr", np.moveaxis(overview, 0, -1))
    (fine, count, _), (plain, expected, _) = (
        warm_seconds(scratch / f"{name}.tif", scratch) for name in ("ortho", "anchored")
    )
    print(
        f"3 cm with overviews, {side:,} px: {fine:.2f} s, "
        f"{fine / plain:.1f} times its anchored size ({count} and {expected} polygons)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--geoai", type=Path, help="a Python that has geoai-py")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        save_scene(scratch / "tile.tif", landslide_scene(512)[0])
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
        baseline = baseline_seconds(scratch)
        print(f"Baseline: {baseline:.1f} s on {os.cpu_count()} cores.\n")
        print_scenes(scenes, baseline, scratch)
        print_small_jobs(scratch)
        print_orthophoto(scratch)
        print_same_network(scenes["Generated"], arguments.geoai, scratch)


if __name__ == "__main__":
    main()
