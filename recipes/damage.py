"""Trains the bundled damage model from the `train` tiles. Run it with `make damage-model`."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import torch

from ..core.model_card import AFTER, BEFORE, PAIR_FPN, Input, ModelCard, RoofFinder
from ..core.progress import Progress
from ..models.damage.siamese.network import PairNetwork
from ..models.damage.siamese.training import PairTask
from ..models.damage.tiles import PairGroup, PairTile
from ..models.runtime.devices import pick_device
from ..models.training.loop import Schedule, fit
from ..models.weights import save_weights

CARD = ModelCard(
    name="Aftermap damage 1",
    task="damage",
    architecture=PAIR_FPN,
    encoder="efficientnet_lite0.ra_in1k",
    anchors=[0.5],
    source_gsds=[0.5],
    inputs=(Input(BEFORE), Input(AFTER)),
    # On events left out of training, outlines at a logit of 0 are too wide, and the faintest roofs are seldom roofs.
    roof_finder=RoofFinder(edge_logit=0.4, least_confidence=0.72, reach=5),
    credits=["xBD: Gupta et al. 2019, arXiv:1911.09296; Maxar Open Data (CC BY-NC-SA 4.0)"],
    licence="CC BY-NC-SA 4.0: non-commercial use only",
)
# The small events are the only towns outside the United States, so they get more than their size.
SHARES = {
    "hurricane-harvey": 0.27,
    "hurricane-michael": 0.27,
    "santa-rosa-wildfire": 0.18,
    "mexico-earthquake": 0.08,
    "hurricane-florence": 0.07,
    "hurricane-matthew": 0.035,
    "palu-tsunami": 0.035,
    "guatemala-volcano": 0.03,
    "midwest-flooding": 0.03,
}
LEFT_OUT = ("hurricane-harvey", "hurricane-michael", "santa-rosa-wildfire")
RECIPES = {"bundled": Schedule(4200, 40, 320, 8e-4, 2e-3)} | {
    f"without-{event}": Schedule(1500, 24, 256, 8e-4, 2e-3) for event in LEFT_OUT
}


def train(network: PairNetwork, tiles: Sequence[tuple[str, PairTile]], recipe: str, output: Path) -> None:
    """`tiles` go with their event's name."""
    events = {event for event, _ in tiles} - {recipe.removeprefix("without-")}
    groups = [PairGroup([tile for name, tile in tiles if name == event], SHARES[event]) for event in sorted(events)]
    output.mkdir(parents=True, exist_ok=True)
    checkpoint = output / "checkpoint.safetensors"
    fit(network, PairTask(groups, RECIPES[recipe], network.mean.device), checkpoint, Progress(log=print))
    save_weights(output, network)
    replace(CARD, training={"recipe": recipe, **asdict(RECIPES[recipe])}).write(output)
    checkpoint.unlink(missing_ok=True)


def main() -> None:
    from .data import Data  # Needs the GIS libraries, which a training machine may lack.

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--recipe", choices=RECIPES, default="bundled")
    arguments = parser.parse_args()
    tiles = [(pair.event, pair.tile(CARD.anchors[0])) for pair in Data(arguments.data, "train").xbd_pairs()]
    torch.manual_seed(0)
    train(PairNetwork(CARD, pretrained=True).to(pick_device("auto")), tiles, arguments.recipe, arguments.output)


if __name__ == "__main__":
    main()
