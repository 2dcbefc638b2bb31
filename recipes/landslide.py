"""Trains the bundled landslide model from the prepared tiles. Run it with `make landslide-model`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..core.model_card import LIGHT_FPN, WEIGHTS_FILE, ModelCard
from ..models.damage import tiles as pair_tiles
from ..models.landslide.augment import paint_snow
from ..models.landslide.network import Segmenter, save_segmenter
from ..models.landslide.scoring import segmentation_loss
from ..models.landslide.tiles import Label, Tile, TileGroup
from ..models.landslide.training import Batches
from ..models.runtime.devices import pick_device
from ..models.training.batch_rng import BatchRng
from ..models.training.loop import Schedule
from ..models.weights import save_weights
from .archive import read_landslide_tiles, read_pair_tiles
from .command import recipe_parser
from .fine_tuning import fit_in_folder, freeze_slow_layers, in_bfloat16, joined, parted, warm_start

CARD = ModelCard(
    name="Aftermap landslides 2",
    architecture=LIGHT_FPN,
    encoder="efficientnet_lite0.ra_in1k",
    anchors=[0.8, 1.6, 3.0, 10.0],
    source_gsds=[0.3, 0.5, 0.8, 3.0, 10.0],
    half_size_view=True,
    credits=[
        "Bijie landslide dataset: Ji et al. 2020, doi:10.1007/s10346-020-01353-2 (no terms stated)",
        "CAS Landslide, Hokkaido: Xu et al. 2024, doi:10.1038/s41597-023-02847-z; GSI imagery (CC BY-NC 4.0)",
        "Jiuzhaigou: Zhang et al. 2026, MTGF-SAM (terms undecided by its authors)",
        "HR-GLDD: Meena et al. 2023, doi:10.5194/essd-15-3283-2023; PlanetScope imagery (CC BY 4.0, not verified)",
        "Landslide4Sense: Ghorbanzadeh et al. 2022, doi:10.1109/TGRS.2022.3215209 (CC BY 4.0)",
        "Sichuan: Zeng et al. 2021, doi:10.11922/sciencedb.j00001.00222 (CC BY 4.0)",
        "Ground: NWPU-RESISC45, RSSCN7, AID (no terms stated); Bragagnolo et al. 2021 (CC BY 4.0)",
        "Cloud: CloudSEN12, HRC_WHU and Gaofen-1 (their own terms)",
        "xBD imagery: Gupta et al. 2019, arXiv:1911.09296; Maxar Open Data (CC BY-NC-SA 4.0)",
    ],
    licence="CC BY-NC-SA 4.0: non-commercial use only",
)
# Each set's share of the crops. A name that ends in * is several sets.
SHARES = {
    "bijie": 0.16,
    "bijie-ground": 0.10,
    "hokkaido": 0.13,
    "jiuzhaigou": 0.12,
    "sichuan": 0.08,
    "planet-*": 0.09,
    "sentinel2": 0.13,
    "ground": 0.10,
    "clouds": 0.01,
}
TOWNS_SHARE, FLOODS_SHARE = 0.05, 0.03
TOWNS = ("guatemala-volcano", "hurricane-matthew", "hurricane-michael", "palu-tsunami", "santa-rosa-wildfire")
# Flat country under muddy water and cloud: what a mapper's imagery shows beside the landslides.
FLOODS = ("hurricane-florence", "hurricane-harvey", "midwest-flooding")


_JOINED = 3  # crops each way, in one picture


@dataclass(frozen=True)
class Recipe:
    schedule: Schedule
    left_out: tuple[str, ...] = ()
    logit_offset: float = 0.8  # chosen on `train`, to keep false area under 1% of bare ground


_SCHEDULE = Schedule(5400, _JOINED**2, 192, 1.2e-4, 4e-4, miss_cost=1.5)
_WITH_SNOW = replace(_SCHEDULE, steps=700, encoder_rate=3e-5, head_rate=1e-4, seed=2)  # a last, short stage
RECIPES = {
    "bundled": Recipe(_SCHEDULE),
    # Settings are chosen on the sets that this one has not seen.
    "trial": Recipe(replace(_SCHEDULE, steps=900), ("planet-g0", "planet-g1", "planet-g4", "sichuan")),
}


class JoinedBatches(Batches):
    frozen_norms, snows = True, False

    def loss(self, network: Segmenter, step: int) -> Tensor:
        rgb, labels = batch = self.draw(step)[1]
        if self.snows:
            rgb, labels = paint_snow(batch, BatchRng(self.schedule.seed + 1, step, len(rgb), self.device))
        with in_bfloat16(self.device):
            logits = parted(network(joined(rgb, _JOINED)), _JOINED)
        return segmentation_loss(logits, labels, self.schedule.miss_cost)


def _landslide_free(tiles: Path, events: Sequence[str], bands: slice) -> list[Tile]:
    return [
        Tile(
            np.ascontiguousarray(tile.pair[..., bands]),
            np.where(tile.kinds == pair_tiles.Kind.NODATA, Label.NODATA, Label.BACKGROUND).astype(np.uint8),
            0.5,
        )
        for event in events
        for tile in read_pair_tiles(tiles / "damage" / event)
    ]


def read_groups(tiles: Path, left_out: Sequence[str]) -> list[TileGroup]:
    groups = [
        TileGroup(_landslide_free(tiles, TOWNS, slice(3)), TOWNS_SHARE),
        TileGroup(_landslide_free(tiles, FLOODS, slice(3, 6)), FLOODS_SHARE),
    ]
    for pattern, share in SHARES.items():
        folders = [folder for folder in sorted((tiles / "landslide").glob(pattern)) if folder.name not in left_out]
        if folders:
            groups.append(TileGroup([tile for folder in folders for tile in read_landslide_tiles(folder)], share))
    return groups


def train(recipe: Recipe, tiles: Path, output: Path, start: Path) -> None:
    device = torch.device(pick_device("auto"))
    network: Any = Segmenter(CARD).to(device)
    warm_start(network, start)
    freeze_slow_layers(network.body.encoder)
    task = JoinedBatches(read_groups(tiles, recipe.left_out), CARD.anchors, recipe.schedule, device)
    first_stage = output / "without-snow"
    if not (first_stage / WEIGHTS_FILE).exists():
        fit_in_folder(network, task, first_stage)
        save_weights(first_stage, network)
    warm_start(network, first_stage)
    task.schedule, task.snows = _WITH_SNOW, True
    fit_in_folder(network, task, output)
    network.logit_offset = recipe.logit_offset
    save_segmenter(output, replace(CARD, training=asdict(recipe)), network)


if __name__ == "__main__":
    arguments = recipe_parser(__doc__, RECIPES).parse_args()
    train(RECIPES[arguments.recipe], arguments.tiles, arguments.output, arguments.start)
