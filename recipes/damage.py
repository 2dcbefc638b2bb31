"""Trains the bundled damage model from the prepared tiles. Run it with `make damage-model`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..core.model_card import AFTER, BEFORE, PAIR_FPN, WEIGHTS_FILE, Collapse, Input, ModelCard, RoofFinder
from ..models.damage.siamese.network import PairNetwork
from ..models.damage.siamese.sampler import PairBatch
from ..models.damage.siamese.training import PairTask, damage_loss, heads_loss
from ..models.damage.tiles import Kind, PairGroup
from ..models.runtime.devices import pick_device
from ..models.training.loop import Schedule
from ..models.training.optimiser import copy_weights
from ..models.weights import save_weights
from .archive import read_pair_tiles
from .command import recipe_parser
from .distillation import CREDIT, TEACHER, WIDTH, Teacher, feature_loss
from .fine_tuning import average_with, fit_in_folder, freeze_slow_layers, in_bfloat16, joined, parted, warm_start

CARD = ModelCard(
    name="Aftermap damage 3",
    task="damage",
    architecture=PAIR_FPN,
    encoder="efficientnet_lite0.ra_in1k",
    anchors=[0.5],
    source_gsds=[0.35, 0.5, 1.0],
    inputs=(Input(BEFORE, optional=True), Input(AFTER)),
    roof_finder=RoofFinder(edge_logit=-0.3, least_confidence=0.65, reach=6, core_logit=-1.5),
    logit_offset=0.9,
    collapse=Collapse(lift=2.0, part_logit=0.0, rubble_logit=0.8, rubble_width=15, rubble_spill=4),
    after_only_weight=0.3,
    credits=[
        "xBD: Gupta et al. 2019, arXiv:1911.09296; Maxar Open Data (CC BY-NC-SA 4.0)",
        "Türkiye 2023: Planet SkySat (non-commercial); outlines by OpenStreetMap contributors and HOT (ODbL)",
        "Drone sites: OpenAerialMap (CC BY 4.0, not verified); outlines by OpenStreetMap contributors (ODbL)",
        CREDIT,
    ],
    licence="CC BY-NC-SA 4.0: non-commercial use only",
)
# Each set's share of the crops. A name that ends in * is several sets.
SHARES = {
    "turkiye-*": 0.21,
    "hurricane-michael": 0.19,
    "hurricane-harvey": 0.11,
    "santa-rosa-wildfire": 0.06,
    "mexico-earthquake": 0.08,
    "drone-*": 0.15,
    "palu-tsunami": 0.07,
    "hurricane-florence": 0.04,
    "unchanged": 0.035,
    "hurricane-matthew": 0.02,
    "guatemala-volcano": 0.02,
    "midwest-flooding": 0.015,
}
LEFT_OUT = ("hurricane-harvey", "hurricane-michael", "santa-rosa-wildfire")
_PROBE_WARM_UP = 200
_JOINED = 3  # crops each way, in one picture. Pictures come in pairs: one for each date that roofs are found on


@dataclass(frozen=True)
class Recipe:
    rounds: tuple[Schedule, ...]
    left_out: tuple[str, ...] = ()
    fine_tune: bool = True
    taught_crops: int | None = 2  # of each batch. The teacher costs more than the student
    distillation: float = 2.0  # the weight of the loss on the teacher's features


_ROUND = Schedule(4000, 2 * _JOINED**2, 128, 1.5e-4, 5e-4, seed=1)
RECIPES = {
    "bundled": Recipe((_ROUND, replace(_ROUND, steps=3000, seed=2))),
    # It starts from release 0.3.0's weights, which saw xBD's `train` tiles and nothing else.
    "without-turkiye": Recipe((replace(_ROUND, steps=600),), ("turkiye-*",)),
} | {
    # These start from ImageNet's weights, and need a GPU.
    f"without-{event}": Recipe(
        (Schedule(1800, 4 * _JOINED**2, 256, 6e-4, 2e-3),), (event,), fine_tune=False, taught_crops=None
    )
    for event in LEFT_OUT
}


class Student(nn.Module):
    """A pair network with the layers that only its training needs."""

    def __init__(self, network: PairNetwork) -> None:
        super().__init__()
        self.network, channels = network, network.grader.head.in_channels
        self.projection = nn.Sequential(nn.Conv2d(channels, WIDTH, 1), nn.GELU(), nn.Conv2d(WIDTH, WIDTH, 1))
        # A small head on the teacher's frozen features, which labels the ground that nobody labelled.
        self.probe = nn.Sequential(nn.Dropout2d(0.2), nn.Conv2d(WIDTH, 32, 1), nn.GELU(), nn.Conv2d(32, 2, 3, 1, 1))

    def forward(self, pictures: Tensor) -> Any:
        return self.network(pictures)


def _by_crop(heads: Any) -> Any:
    """Return the heads' answers on joined pictures, cut up into the crops again."""
    return parted(heads, _JOINED) if isinstance(heads, Tensor) else type(heads)(*map(_by_crop, heads))


class DistilledPairs(PairTask):
    """The after-only head learns the teacher's features, which the teacher reads from the unchanged crop."""

    def __init__(self, groups: Sequence[PairGroup], recipe: Recipe, schedule: Schedule, teacher: Teacher) -> None:
        super().__init__(groups, schedule, teacher.device)
        self._teacher, self._weight = teacher, recipe.distillation
        self.frozen_norms, self._taught = recipe.fine_tune, slice(recipe.taught_crops)

    def loss(self, student: Any, step: int) -> Tensor:
        plain, changed = self.draw(step)
        plain, some = PairBatch(*(part[self._taught] for part in plain)), self._taught
        for new_part in (student.network.grader, student.probe):
            new_part.train()  # Its norms have no statistics to freeze.
        with in_bfloat16(self.device):
            heads, taught = (
                _by_crop(student.network.heads(joined(changed.pair, _JOINED))),
                self._teacher(plain.after, 8),
            )
            guessed = student.probe(taught)
            mimicry = feature_loss(
                student.projection(heads.after_only.features[some]), taught, plain.kinds != Kind.NODATA
            )
        loss = heads_loss(heads, changed) + damage_loss(guessed, plain.kinds, plain.numbers) + self._weight * mimicry
        if step < _PROBE_WARM_UP:
            return loss
        unlabelled = changed.kinds == Kind.UNMAPPED
        for logits, wanted in (
            (heads.after_only.logits, unlabelled),
            (heads.compared.logits, unlabelled & ~changed.same_date),
        ):
            size = logits.shape[-1]
            targets = functional.interpolate(guessed.detach().float(), size, mode="bilinear").sigmoid()
            weights = functional.adaptive_avg_pool2d(wanted[some].float(), size)
            loss += 4 * functional.binary_cross_entropy_with_logits(logits[some].float(), targets, weights)
        return loss


def read_groups(tiles: Path, left_out: Sequence[str]) -> list[PairGroup]:
    kept = [
        folder
        for folder in sorted((tiles / "damage").iterdir())
        if not any(fnmatch(folder.name, pattern) for pattern in left_out)
    ]
    groups = [
        PairGroup([tile for folder in kept if fnmatch(folder.name, pattern) for tile in read_pair_tiles(folder)], share)
        for pattern, share in SHARES.items()
    ]
    return [group for group in groups if group.tiles]


def train(recipe: Recipe, tiles: Path, teacher: str, output: Path, start: Path) -> None:
    device = torch.device(pick_device("auto"))
    torch.manual_seed(0)
    network = PairNetwork(CARD, pretrained=not recipe.fine_tune)
    if recipe.fine_tune:
        warm_start(network, start)
        freeze_slow_layers(network.encoder)
    groups, dino = read_groups(tiles, recipe.left_out), Teacher(teacher, device)
    for number, schedule in enumerate(recipe.rounds, 1):
        folder = output / f"round-{number}"
        if not (folder / WEIGHTS_FILE).exists():
            before = copy_weights(network.to(device))
            fit_in_folder(Student(network).to(device), DistilledPairs(groups, recipe, schedule, dino), folder)
            if recipe.fine_tune and not recipe.left_out:
                average_with(network, before)
            save_weights(folder, network)
        warm_start(network, folder)
    save_weights(output, network)
    replace(CARD, training=asdict(recipe)).write(output)


if __name__ == "__main__":
    parser = recipe_parser(__doc__, RECIPES)
    parser.add_argument("--teacher", default=TEACHER, help="DINOv2-small's name or folder")
    arguments = parser.parse_args()
    train(RECIPES[arguments.recipe], arguments.tiles, arguments.teacher, arguments.output, arguments.start)
