"""Whole jobs on CUDA, and the paper's adaptation schedule. Run it with `make gpu-benchmark`."""

from __future__ import annotations

import os
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...core.jobs import JOBS
from ...core.progress import Progress
from ...engine.dispatch import run_job
from ...models.landslide.network import Segmenter
from ...models.landslide.scalar.self_training import PRESETS, AdaptationData, self_train
from ...models.landslide.tiles import Tile
from ...tests.support.scenery import landslide_scene
from ...tests.support.synthetic import placed
from ...tests.support.town import town_pair
from .timing import median_seconds, save_scene, untrained_model

_TIMED_STEPS = 200


def print_rate(name: str, job: str, pixels: int, scratch: Path, **options: Any) -> None:
    chosen = JOBS[job].options(output=scratch / "out.gpkg", device="cuda", **options)  # type: ignore[call-arg]
    run = partial(run_job, JOBS[job], chosen, Progress())
    count, seconds = run()["count"], median_seconds(run, repeats=1)
    print(
        f"{name}: {count:,} polygons in {seconds:.2f} s, {pixels / seconds / 1e6:.0f} megapixels a second", flush=True
    )


def print_adaptation(network: Segmenter) -> None:
    """Time a part of one epoch, after warming up, and print it scaled to the whole schedule."""
    scenes = [landslide_scene(512, seed) for seed in range(16)]
    source = [Tile(rgb, scars.astype(np.uint8), 0.8) for rgb, scars in scenes]
    target = [replace(tile, labels=np.zeros_like(tile.labels)) for tile in source]
    paper, times = PRESETS["paper"], []
    preset = replace(paper, epochs=1, steps=_TIMED_STEPS + 30, warm_up=0)
    clock = Progress(on_percent=lambda _: times.append(time.perf_counter()))
    (epoch,) = self_train(network.cuda(), AdaptationData(target, 1, source), preset, "loc", 0, clock)
    if epoch.rule.threshold_logit is None:
        raise RuntimeError("The teacher gave no labels, so the steps were not whole ones.")
    step = (times[-1] - times[-1 - _TIMED_STEPS]) / _TIMED_STEPS
    print(
        f"The paper's adaptation: {1000 * step:.0f} ms a step, "
        f"{paper.steps * step / 60:.1f} minutes for {paper.steps:,}"
    )


def main() -> None:
    print(f"{torch.cuda.get_device_name()}, {torch.cuda.device_count()} card(s), {os.cpu_count()} cores")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        hills, town = np.tile(landslide_scene(2048)[0], (6, 6, 1)), town_pair(1024)
        scene, pixels = save_scene(scratch / "hills.tif", hills), hills[..., 0].size
        network = untrained_model(scratch / "b2", "Segformer", "mit_b2")
        print_rate("SegFormer-B2", "map_landslides", pixels, scratch, input=scene, model=scratch / "b2")
        print_rate("Bundled landslide model", "map_landslides", pixels, scratch, input=scene)
        pre, post = (
            save_scene(scratch / f"{date}.tif", np.tile(getattr(town, date), (6, 6, 1)), transform=placed(0.5))
            for date in ("before", "after")
        )
        print_rate("Bundled damage model", "assess_damage", 6144**2, scratch, pre=pre, post=post)
        print_adaptation(network)


if __name__ == "__main__":
    main()
