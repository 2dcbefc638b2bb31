"""Trains the bundled landslide model from the `train` parts. Run it with `make landslide-model`."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch

from ..engine.inventory import scene_tiles
from ..engine.scene import Scene
from ..models.card import LIGHT_FPN, ModelCard
from ..models.devices import pick_device
from ..models.landslide.network import Segmenter, save_segmenter
from ..models.landslide.tiles import Tile, TileGroup
from ..models.landslide.training import Schedule, train
from ..models.progress import Progress
from .data import Data

CARD = ModelCard(
    name="Aftermap landslides 1",
    architecture=LIGHT_FPN,
    encoder="efficientnet_lite0.ra_in1k",
    anchors=[0.8, 1.6, 3.0],
    source_gsds=[0.3, 0.5, 0.8, 3.0],
    credits=[
        "Bijie landslide dataset: Ji et al. 2020, doi:10.1007/s10346-020-01353-2 (no terms stated)",
        "CAS Landslide, Hokkaido: Xu et al. 2024, doi:10.1038/s41597-023-02847-z; GSI imagery (CC BY-NC 4.0)",
        "Jiuzhaigou: Zhang et al. 2026, MTGF-SAM (terms undecided by its authors)",
        "xBD imagery: Gupta et al. 2019, arXiv:1911.09296; Maxar Open Data (CC BY-NC-SA 4.0)",
    ],
    licence="CC BY-NC-SA 4.0: non-commercial use only",
)
SCHEDULE = Schedule(steps=7000, batch=12, crop=192, encoder_rate=5e-4, head_rate=2e-3)


# Flat country under muddy water and cloud: what a mapper's imagery shows beside the landslides.
FLOODS = ("hurricane-florence", "hurricane-harvey", "midwest-flooding")


def landslide_free_tiles(images: Iterable[Path]) -> list[Tile]:
    tiles: list[Tile] = []
    for image in images:
        with Scene(str(image)) as scene:
            tiles += scene_tiles(scene, np.empty(0, object), None, CARD.anchors[0], Progress())
    return tiles


def all_sources(data: Data, left_out: str | None) -> list[TileGroup]:
    before, after = ({event: images for event, images in data.xbd_images(date).items() if event != left_out} for date in ("pre", "post"))
    return [
        TileGroup(data.picture_tiles("bijie", "ls_*"), 0.30),
        TileGroup(data.picture_tiles("bijie", "nls_*"), 0.20),
        TileGroup(data.picture_tiles("hokkaido"), 0.19),
        TileGroup(data.jiuzhaigou_tiles(CARD.anchors[0]), 0.14),
        TileGroup(landslide_free_tiles(image for images in before.values() for image in images), 0.12),
        TileGroup(landslide_free_tiles(image for event in FLOODS for image in after.get(event, ())), 0.05),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--steps", type=int, default=SCHEDULE.steps)
    parser.add_argument("--leave-out", metavar="EVENT", help="an xBD event to keep out of the landslide-free ground")
    arguments = parser.parse_args()
    groups = all_sources(Data(arguments.data, "train"), arguments.leave_out)
    schedule = replace(SCHEDULE, steps=arguments.steps)
    torch.manual_seed(schedule.seed)
    network = Segmenter(CARD, pretrained=True).to(pick_device("auto"))
    arguments.output.mkdir(parents=True, exist_ok=True)
    checkpoint = arguments.output / f"checkpoint-{schedule.steps}-{arguments.leave_out}.safetensors"
    train(network, groups, CARD.anchors, schedule, checkpoint, Progress(log=print))
    save_segmenter(arguments.output, replace(CARD, training=asdict(schedule)), network)
    checkpoint.unlink(missing_ok=True)


if __name__ == "__main__":
    main()
