"""How far the map depends on where the blocks fall, and on the CPU path's shortcuts. Part of `make accuracy`."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import shapely
import shapely.affinity
from affine import Affine

from ..core.progress import Progress
from ..engine.landslides.anchoring import open_model
from ..engine.raster.ground import apply_affine
from ..models.runtime.backends import TorchBackend
from ..models.runtime.runners import Runner, load_runner
from ..tests.support.synthetic import placed, write_raster
from .cases import run_mapping

# Columns and rows, neither a multiple of any stride.
CLIP = (301, 517)


def print_agreements(rgb: np.ndarray, gsd: float, scratch: Path, model: str | None) -> None:
    def polygons(pixels: np.ndarray, transform: Affine) -> shapely.Geometry:
        found, _ = run_mapping(write_raster(scratch / "seams.tif", pixels, transform), model=model)
        return apply_affine(np.array([found]), ~transform)[0]

    whole = shapely.affinity.translate(polygons(rgb, placed(gsd)), -CLIP[0], -CLIP[1])
    clip = rgb[CLIP[1] :, CLIP[0] :]
    # Less the clip's own edge, which has lost its surroundings.
    common = shapely.box(128, 128, clip.shape[1], clip.shape[0])
    print("\n| Two maps of the same pixels | IoU |\n|---|---|")
    for name, transform in (
        (f"Blocks moved by {CLIP[0]} and {CLIP[1]} px", placed(gsd) @ Affine.translation(*CLIP)),
        ("The same, with the georeferencing moved too", placed(gsd)),
    ):
        first, second = (each.intersection(common) for each in (whole, polygons(clip, transform)))
        print(f"| {name} | {first.intersection(second).area / first.union(second).area:.3f} |")
    folder, card = open_model(model)
    runner, window = load_runner(folder, card, "cpu", Progress()), rgb[:2048, :2048].copy()
    plain, tuned = Runner(TorchBackend(folder, card, "cpu", True), card)(window)[0] > 0, runner(window)[0] > 0
    print(f"| {runner.description} against plain fp32 torch | {(plain & tuned).sum() / (plain | tuned).sum():.3f} |")
