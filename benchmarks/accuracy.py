"""The landslide job's accuracy on the `unseen` and `val` sets. Run it with `make accuracy`."""

from __future__ import annotations

import argparse
import statistics
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..models.landslide.tiles import Tile
from ..recipes.data import PICTURE_GSDS, Data
from ..tests.support.real.landslide_scenes import (
    Score,
    edge_recall_ratio,
    in_degrees,
    map_scene,
    mosaic,
    province,
    save_tile,
    score_scene,
)
from .cases import labelled_cases, pooled_iou, run_mapping
from .seams import print_agreements

SETS = ("bijie", "hokkaido", "jiuzhaigou")  # those whose `val` pictures are mapped one by one


def print_row(*cells: object) -> None:
    print("|", " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def print_heading(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")


def unseen(root: Path, scratch: Path, **options: Any) -> None:
    data, ious = Data(root, "unseen"), []
    print_heading("Unseen", "IoU", "Precision", "Recall", "IoU, `--no-adapt`", "Edge recall", "In degrees")
    for name in ("iburi", "planet", "gvlm", "jinsha"):
        tiles = data.jinsha_tiles() if name == "jinsha" else data.picture_tiles(name)
        scene = save_tile(mosaic(tiles), scratch / f"{name}.tif")
        flagged, warped = (map_scene(scene, image, **options)[0] for image in (None, in_degrees(scene.image)))
        score, plain = Score.of(flagged, scene.labels), score_scene(scene, adapt=False, **options)
        agreement = float((flagged & warped).sum() / (flagged | warped).sum())
        edge = edge_recall_ratio(flagged, scene.labels)
        print_row(name, score.iou, score.precision, score.recall, plain.iou, edge, agreement)
        ious.append(score.iou)
    print_row("Mean", statistics.mean(ious))


def val(root: Path, scratch: Path, **options: Any) -> None:
    data = Data(root, "val")
    print_heading("Val", "IoU", "IoU, `--no-adapt`")
    scene = save_tile(mosaic(data.picture_tiles("sentinel2")), scratch / "sentinel2.tif")
    print_row("sentinel2", *(score_scene(scene, adapt=adapt, **options).iou for adapt in (True, False)))
    for name in SETS:
        cases = labelled_cases(data, name, scratch)
        print_row(name, *(pooled_iou(cases, adapt=adapt, **options) for adapt in (True, False)))


def false_alarms(root: Path, scratch: Path, **options: Any) -> None:
    def print_shares(name: str, images: Iterable[Path]) -> None:
        results = [run_mapping(image, **options)[1] for image in images]
        flagged, analysed = (sum(result[key] for result in results) for key in ("landslide_m2", "analysed_m2"))
        worst = max(result["landslide_m2"] / result["analysed_m2"] for result in results)
        print_row(name, len(results), f"{flagged / analysed:.2%}", f"{worst:.1%}")

    def saved(tiles: list[Tile]) -> Iterable[Path]:
        return (save_tile(tile, scratch / "ground.tif").image for tile in tiles)

    data = Data(root, "val")
    print_heading("Landslide-free ground", "Scenes", "Flagged", "The worst scene")
    for name, tiles in (("ground", data.ground_tiles()), ("xBD before", data.xbd_tiles("pre"))):
        print_shares(f"{name}, as one scene", saved([mosaic(tiles)]))
        print_shares(f"{name}, tile by tile", saved(tiles))


def sparse(root: Path, scratch: Path, **options: Any) -> None:
    struck, quiet = Data(root, "unseen").picture_tiles("iburi")[::7], Data(root, "val").xbd_tiles("pre")
    scene = save_tile(province(struck, quiet, 0.001), scratch / "province.tif")
    print_heading(f"{len(scene.labels):,} px, 0.1% landslide", "Recall", "False area")
    for name, adapt in (("Default", True), ("`--no-adapt`", False)):
        score = score_scene(scene, adapt=adapt, **options)
        print_row(name, score.recall, f"{(score.flagged - score.both) / score.pixels:.2%}")


def seams(root: Path, scratch: Path, **options: Any) -> None:
    print_agreements(Data(root, "val").hokkaido_mosaic(6), PICTURE_GSDS["hokkaido"], scratch, options["model"])


PARTS = {part.__name__: part for part in (unseen, val, false_alarms, sparse, seams)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--exact", action="store_true", help="map in 32-bit floats")
    arguments = parser.parse_args()
    for part in arguments.parts:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[part](arguments.data, Path(scratch), model=arguments.model, exact=arguments.exact)


if __name__ == "__main__":
    main()
