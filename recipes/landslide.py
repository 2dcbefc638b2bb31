"""Trains the bundled landslide model from the `train` parts. Run it with `make landslide-model`."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch

from ..core.model_card import LIGHT_FPN, ModelCard
from ..core.progress import Progress
from ..engine.landslides.inventory import scene_tiles
from ..engine.raster.scene import Scene
from ..models.landslide.network import Segmenter, save_segmenter
from ..models.landslide.tiles import Tile, TileGroup
from ..models.landslide.training import Batches, train
from ..models.runtime.devices import pick_device
from ..models.training.loop import Schedule
from .data import Data

CARD = ModelCard(
    name="Aftermap landslides 1",
    architecture=LIGHT_FPN,
    encoder="efficientnet_lite0.ra_in1k",
    anchors=[0.8, 1.6, 3.0],
    source_gsds=[0.3, 0.5, 0.8, 3.0],
    half_size_view=True,
    credits=[
        "Bijie landslide dataset: Ji et al. 2020, doi:10.1007/s10346-020-01353-2 (no terms stated)",
        "CAS Landslide, Hokkaido: Xu et al. 2024, doi:10.1038/s41597-023-02847-z; GSI imagery (CC BY-NC 4.0)",
        "Jiuzhaigou: Zhang et al. 2026, MTGF-SAM (terms undecided by its authors)",
        "xBD imagery: Gupta et al. 2019, arXiv:1911.09296; Maxar Open Data (CC BY-NC-SA 4.0)",
    ],
    licence="CC BY-NC-SA 4.0: non-commercial use only",
)
BIJIE_CARD = replace(
    CARD, name="Bijie only", anchors=[0.8], source_gsds=[0.8], half_size_view=False, credits=CARD.credits[:1]
)
# The weights of a recipe's runs are averaged. They start from the same weights, so the average still works,
# and each run's odd mistakes on unseen ground mostly cancel.
RUNS = {
    "bundled": [Schedule(9500, 80, 256, 6e-4, 2e-3, restyle=False), Schedule(7000, 80, 256, 5e-4, 2e-3)],
    # For false alarms on a kind of ground that training never showed: dry, brown hills.
    "without-santa-rosa": [Schedule(3000, 24, 256, 5e-4, 2e-3)],
    # The starting point of the adaptation benchmark.
    "bijie-only": [Schedule(2000, 12, 192, 5e-4, 2e-3)],
}
# Flat country under muddy water and cloud: what a mapper's imagery shows beside the landslides.
FLOODS = ("hurricane-florence", "hurricane-harvey", "midwest-flooding")


def landslide_free_tiles(images: Iterable[Path]) -> list[Tile]:
    tiles: list[Tile] = []
    for image in images:
        with Scene(str(image)) as scene:
            tiles += [tile for _, tile in scene_tiles(scene, np.empty(0, object), None, CARD.anchors[0], Progress())]
    return tiles


def all_sources(data: Data, left_out: str | None) -> list[TileGroup]:
    before, after = (
        {event: images for event, images in data.xbd_images(date).items() if event != left_out}
        for date in ("pre", "post")
    )
    return [
        TileGroup(data.picture_tiles("bijie", "ls_*"), 0.28),
        TileGroup(data.picture_tiles("bijie", "nls_*"), 0.18),
        TileGroup(data.picture_tiles("hokkaido"), 0.20),
        TileGroup(data.jiuzhaigou_tiles(CARD.anchors[0]), 0.18),
        TileGroup(landslide_free_tiles(image for images in before.values() for image in images), 0.11),
        TileGroup(landslide_free_tiles(image for event in FLOODS for image in after.get(event, ())), 0.05),
    ]


def bijie_alone(data: Data) -> list[TileGroup]:
    return [TileGroup(data.picture_tiles("bijie", "ls_*"), 0.6), TileGroup(data.picture_tiles("bijie", "nls_*"), 0.4)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--recipe", choices=RUNS, default="bundled")
    arguments = parser.parse_args()
    data, schedules = Data(arguments.data, "train"), RUNS[arguments.recipe]
    if arguments.recipe == "bijie-only":
        card, groups = BIJIE_CARD, bijie_alone(data)
    else:
        card, groups = (
            CARD,
            all_sources(data, "santa-rosa-wildfire" if arguments.recipe == "without-santa-rosa" else None),
        )
    arguments.output.mkdir(parents=True, exist_ok=True)
    runs = []
    for number, schedule in enumerate(schedules):
        torch.manual_seed(0)
        network = Segmenter(card, pretrained=True).to(pick_device("auto"))
        batches = Batches(groups, card.anchors, schedule, network.mean.device)
        train(network, batches, arguments.output / f"checkpoint-{number}.safetensors", Progress(log=print))
        runs.append(network.state_dict())
    network.load_state_dict({name: torch.stack([run[name] for run in runs]).float().mean(0) for name in runs[0]})
    batches.refit_norms(network)
    save_segmenter(arguments.output, replace(card, training={"runs": list(map(asdict, schedules))}), network)
    for checkpoint in arguments.output.glob("checkpoint-*"):
        checkpoint.unlink()


if __name__ == "__main__":
    main()
