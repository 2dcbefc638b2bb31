"""Trains the bundled landslide model from the prepared tiles. Run it with `make landslide-model`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..core.model_card import LIGHT_FPN, ModelCard
from ..models.damage import tiles as pair_tiles
from ..models.landslide.augment import paint_snow
from ..models.landslide.network import Segmenter, save_segmenter
from ..models.landslide.sampler import Batch
from ..models.landslide.scoring import segmentation_loss
from ..models.landslide.tiles import Label, Tile, TileGroup
from ..models.landslide.training import Batches
from ..models.runtime.devices import pick_device
from ..models.training.batch_rng import BatchRng
from ..models.training.loop import Schedule, TrainingTask
from .archive import read_landslide_tiles, read_pair_tiles
from .command import recipe_parser
from .fine_tuning import fit_in_folder, freeze_slow_layers, in_bfloat16, joined, parted, warm_start

CARD = ModelCard(
    name="Aftermap landslides 3",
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
TOWNS = ("guatemala-volcano", "hurricane-matthew", "hurricane-michael", "palu-tsunami", "santa-rosa-wildfire")
# Flat country under muddy water and cloud: what a mapper's imagery shows beside the landslides.
FLOODS = ("hurricane-florence", "hurricane-harvey", "midwest-flooding")
_JOINED = 3  # crops each way, in one picture


class Scale(NamedTuple):
    """The imagery that shares a batch."""

    shares: dict[str, float]  # of the crops, by set. A name that ends in * is several sets
    miss_cost: float
    both_views: bool  # whether the loss is on the mean of the two views, as a map is


# Fine imagery errs towards the bare ground beside a slide. Coarse imagery errs towards missing a scar of a few
# pixels, which the half-size view cannot see at all.
SCALES = (
    Scale(
        {"bijie": 0.3, "bijie-ground": 0.18, "jiuzhaigou": 0.15, "sichuan": 0.13, "ground": 0.13}
        | {"towns": 0.07, "floods": 0.04},
        miss_cost=1.0,
        both_views=False,
    ),
    Scale(
        {"hokkaido": 0.2, "planet-*": 0.24, "sentinel2": 0.3, "ground": 0.18, "clouds": 0.02, "jiuzhaigou": 0.06},
        miss_cost=2.5,
        both_views=True,
    ),
)


@dataclass(frozen=True)
class Recipe:
    schedule: Schedule
    left_out: tuple[str, ...] = ()
    logit_offset: float = 0.8  # chosen on `train`, to keep false area under 1% of bare ground


_SCHEDULE = Schedule(14_000, _JOINED**2, 192, 1.5e-4, 5e-4, seed=3)
RECIPES = {
    "bundled": Recipe(_SCHEDULE),
    # Settings are chosen on the sets that this one has not seen. It starts from release 0.3.0's weights.
    "trial": Recipe(replace(_SCHEDULE, steps=900), ("planet-g0", "planet-g1", "planet-g4", "sichuan")),
}


class ScalesInTurn(TrainingTask[Segmenter]):
    frozen_norms = True

    def __init__(self, tiles: Path, recipe: Recipe, device: torch.device) -> None:
        self.schedule, self.device = recipe.schedule, device
        self._batches = [
            Batches(read_groups(tiles, scale.shares, recipe.left_out), CARD.anchors, recipe.schedule, device)
            for scale in SCALES
        ]

    def draw(self, step: int) -> Batch:
        batch = self._batches[step % len(SCALES)].draw(step)[1]
        # Painting takes a tenth of a step.
        return paint_snow(batch, BatchRng(0, step, len(batch.rgb), self.device)) if step % 3 == 0 else batch

    def pictures(self, step: int) -> Tensor:
        return joined(self.draw(step).rgb, _JOINED)

    def loss(self, network: Segmenter, step: int) -> Tensor:
        scale, (rgb, labels) = SCALES[step % len(SCALES)], self.draw(step)
        with in_bfloat16(self.device):
            logits = (network.predict if scale.both_views else network)(joined(rgb, _JOINED))
        return segmentation_loss(parted(logits, _JOINED), labels, scale.miss_cost)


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


def _read_set(tiles: Path, pattern: str, left_out: Sequence[str]) -> list[Tile]:
    if pattern == "towns":
        return _landslide_free(tiles, TOWNS, slice(3))
    if pattern == "floods":
        return _landslide_free(tiles, FLOODS, slice(3, 6))
    folders = [folder for folder in sorted((tiles / "landslide").glob(pattern)) if folder.name not in left_out]
    return [tile for folder in folders for tile in read_landslide_tiles(folder)]


def read_groups(tiles: Path, shares: dict[str, float], left_out: Sequence[str]) -> list[TileGroup]:
    groups = (TileGroup(_read_set(tiles, pattern, left_out), share) for pattern, share in shares.items())
    return [group for group in groups if group.tiles]


def train(recipe: Recipe, tiles: Path, output: Path, start: Path) -> None:
    device = torch.device(pick_device("auto"))
    network: Any = Segmenter(CARD).to(device)
    warm_start(network, start)
    freeze_slow_layers(network.body.encoder)
    fit_in_folder(network, ScalesInTurn(tiles, recipe, device), output)
    network.logit_offset = recipe.logit_offset
    save_segmenter(output, replace(CARD, training=asdict(recipe)), network)


if __name__ == "__main__":
    arguments = recipe_parser(__doc__, RECIPES).parse_args()
    train(RECIPES[arguments.recipe], arguments.tiles, arguments.output, arguments.start)
