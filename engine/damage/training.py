"""The "Train a damage model" job: U-BDD++."""

from __future__ import annotations

import math
import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
import torch

from ...core.errors import InputError
from ...core.jobs.damage import TrainOptions
from ...core.model_card import DETR, ModelCard, model_label
from ...core.progress import Progress
from ...models.damage.measures import auc
from ...models.damage.stages import DAMAGE, DESTRUCTION, FEATURES
from ...models.damage.tiles import INTACT, UNGRADED
from ...models.damage.ubdd.detectors import PATCH
from ...models.damage.ubdd.hub import locate
from ...models.damage.ubdd.hub_models import DEFAULTS
from ...models.damage.ubdd.students import DetrStudent, PairStudent, Student, train_adaptor
from ...models.runtime.devices import pick_device
from ...models.training.loop import fit
from ..output.outputs import new_model_folder, plan_outputs
from ..raster.grid import Block
from ..tiling.block_runs import BlockRuns
from .assessor import Assessor, Findings
from .labels import Labels, held_back, users_kinds, with_pseudo_labels
from .plan import PAPER_PLAN, DamageModel, Plan, with_choices
from .site import Site, open_site
from .staging import StageLoader

# About 10 km² at 0.5 m, and a third of a gigabyte in memory.
MOST_BLOCKS = 40
FEWEST_BUILDINGS, FEWEST_OF_A_CLASS = 10, 3
_MODEL_BYTES = 100e6


@dataclass(frozen=True)
class Sample:
    """The blocks that a run learns from."""

    site: Site
    blocks: list[Block]
    device: str

    def find(self, plan: Plan, model: DamageModel, progress: Progress) -> Findings:
        stages = StageLoader(replace(plan, scorer="pair", adaptor=None), model, True, self.device, progress)
        return self._assess(Assessor(replace(self.site, footprints=None), stages, 2, progress))

    def score(self, buildings: np.ndarray, plan: Plan, model: DamageModel, progress: Progress) -> np.ndarray:
        stages = StageLoader(plan, model, False, self.device, progress)
        site = replace(self.site, footprints=shapely.STRtree(buildings))
        return self._assess(Assessor(site, stages, None, progress)).values

    def _assess(self, assessor: Assessor) -> Findings:
        with BlockRuns(self.device) as runs:
            return assessor.assess(self.blocks, runs)


def train_damage_model(options: TrainOptions, progress: Progress) -> dict[str, Any]:
    places = plan_outputs(options, _MODEL_BYTES)
    parent = DamageModel.open(options.model)
    plan = replace(PAPER_PLAN, proposals=options.finder != "pair") if options.preset == "paper" else Plan()
    plan = with_choices(parent.applied_to(plan) if options.model else plan, options)
    wants_detr = options.preset == "paper" or bool(options.student_model) or not parent.is_pair_network
    trains_detr = wants_detr if options.student == "auto" else options.student == "detr"
    if trains_detr and plan.outliner == "auto":
        plan = replace(plan, outliner="none")
    with open_site(options, parent.card, plan.refine, progress) as site, tempfile.TemporaryDirectory() as scratch:
        sample, labels = _first_labels(site, plan, parent, options, progress.part(0, 0.1))
        own = sample.score(labels.buildings, Plan(), parent, progress.part(0.1, 0.13))
        taught = own if plan == Plan() else sample.score(labels.buildings, plan, parent, progress.part(0.13, 0.25))
        seen = np.isfinite(own[:, DAMAGE])
        if seen.sum() < FEWEST_BUILDINGS:
            raise InputError(
                f"Only {seen.sum()} building(s) are in view on both dates, too few to learn from; give a larger area."
            )
        true = np.where(seen, labels.kinds, UNGRADED)
        held, kinds = held_back(labels.buildings, true), true.copy()
        kinds[held] = UNGRADED
        kinds = with_pseudo_labels(kinds, taught[:, DAMAGE], own[:, DESTRUCTION] > 0, true == UNGRADED)
        graded, pseudo = int((true != UNGRADED).sum()), int(((kinds != UNGRADED) & (true == UNGRADED)).sum())
        progress.log(
            f"{seen.sum():,} building(s): {graded:,} with your grade ({len(held):,} held back), "
            f"{pseudo:,} labelled by the model."
        )

        student, card = _make_student(trains_detr, parent, site, options, sample.device, progress.part(0.25, 0.27))
        made = DamageModel(Path(scratch) / "model", card)
        _teach(student, made, sample, labels._replace(kinds=kinds), parent, options, progress.part(0.27, 0.9))

        ending = progress.part(0.9, 0.99)
        trained = taught if trains_detr else sample.score(labels.buildings, Plan(), made, ending.part(0, 0.5))
        # An adaptor on the pair network reads the trained one's features.
        features = trained if plan.scorer == "pair" else taught
        adapted = _add_adaptor(made.folder, features, kinds, plan, options.seed, ending.part(0.5, 1))
        start, end = (taught[:, DAMAGE], adapted) if trains_detr else (own[:, DAMAGE], trained[:, DAMAGE])
        figures = _held_back_figures(start[held], end[held], true[held], progress)
        boundary = card.logit_offset + (0 if trains_detr else _excess(trained[true == INTACT, DAMAGE]))
        replace(card, metrics=figures, logit_offset=boundary).write(made.folder)
        with new_model_folder(places["output"]) as staging:
            shutil.copytree(made.folder, staging, dirs_exist_ok=True)
    progress.on_percent(100)
    return figures | {"graded": graded, "pseudo_labelled": pseudo}


def _first_labels(
    site: Site, plan: Plan, parent: DamageModel, options: TrainOptions, progress: Progress
) -> tuple[Sample, Labels]:
    """The footprints, or else the teacher's finds. Blocks with the most graded buildings are taken first."""
    blocks, device = site.blocks(), pick_device(options.device)
    blocks = [blocks[row] for row in np.random.default_rng(options.seed).permutation(len(blocks))]
    if site.layer is None or site.footprints is None:
        sample = Sample(site, blocks[:MOST_BLOCKS], device)
        buildings = sample.find(plan, parent, progress).buildings
        return sample, Labels(buildings, np.full(len(buildings), UNGRADED))
    tree, kinds = site.footprints, users_kinds(site.layer, options.grade_field)
    blocks.sort(key=lambda block: -np.count_nonzero(kinds[tree.query(block.core.polygon)] != UNGRADED))
    rows = np.unique(tree.query([block.core.polygon for block in blocks[:MOST_BLOCKS]])[1])
    return Sample(site, blocks[:MOST_BLOCKS], device), Labels(tree.geometries[rows], kinds[rows])


def _make_student(
    trains_detr: bool, parent: DamageModel, site: Site, options: TrainOptions, device: str, progress: Progress
) -> tuple[Student, ModelCard]:
    torch.manual_seed(options.seed)
    start = parent if trains_detr or parent.is_pair_network else DamageModel.open(None)
    card = replace(
        start.card,
        name=Path(options.output).absolute().name,
        credits=[*start.card.credits, f"Trained on {site.pair.before.name} and {site.pair.after.name}"],
        parent=model_label(start.folder, start.card),
        training={"preset": options.preset, "steps": options.steps, "seed": options.seed},
    )
    if not trains_detr:
        return PairStudent(start.folder, start.card, device), card
    if not (options.student_model or start.is_pair_network):
        return DetrStudent(start.folder, True, device), card
    folder = locate(options.student_model or DEFAULTS["student"], progress)
    student = DetrStudent(folder, False, device)
    return student, replace(card, architecture=DETR, encoder=student.network.config.model_type)


def _teach(
    student: Student,
    made: DamageModel,
    sample: Sample,
    labels: Labels,
    parent: DamageModel,
    options: TrainOptions,
    progress: Progress,
) -> None:
    """Fine-tuning on the labels, and then self-training on the student's own surest finds."""
    site = sample.site
    patches = sum(math.prod(block.core.shape) for block in sample.blocks) / PATCH**2
    steps = options.steps or (2 * round(12 * patches) if options.preset == "paper" else 200)

    def train(round_labels: Labels, seed: int, part: Progress) -> None:
        tiles = round_labels.tiles(site.pair, sample.blocks, site.area, part)
        fit(student.network, student.task(tiles, max(1, steps // 2), seed), None, part)
        student.save(made.folder)
        made.card.write(made.folder)

    has_footprints = site.layer is not None
    doubts = sample.find(Plan(), parent, progress.part(0, 0.05)).buildings if has_footprints else labels.buildings[:0]
    train(labels.with_doubts(doubts), options.seed, progress.part(0.05, 0.5))
    found = sample.find(made.applied_to(Plan(outliner="none")), made, progress.part(0.5, 0.55))
    second = labels.with_surest(found, student.sure, has_footprints)
    progress.log(
        f"Self-training on {len(second.kinds):,} building(s)."
        if second
        else "The student is not yet sure enough to teach itself, so it goes on with the first labels."
    )
    train(
        (second or labels).with_doubts(found.buildings if second else doubts), options.seed + 1, progress.part(0.55, 1)
    )


def _add_adaptor(
    folder: Path, values: np.ndarray, kinds: np.ndarray, plan: Plan, seed: int, progress: Progress
) -> np.ndarray:
    """Every building's logit: the adaptor's, or the scorer's own where there is too little to train one."""
    if min(np.count_nonzero(kinds == INTACT), np.count_nonzero(kinds > INTACT)) < FEWEST_OF_A_CLASS:
        progress.warn("There are too few damaged or too few intact buildings for an adaptor, so the model has none.")
        return values[:, DAMAGE]
    rows = kinds != UNGRADED
    adaptor = train_adaptor(values[rows, FEATURES], kinds[rows] > INTACT, plan.feature_settings, seed, progress)
    adaptor.save(folder)
    return adaptor.logits(values[:, FEATURES])


def _excess(intact_logits: np.ndarray) -> float:
    """A short training on one event learns the order of the buildings well before it learns where to draw the line.

    So the line is raised until at most a tenth of the buildings that the user graded intact are flagged.
    """
    return max(0.0, float(np.quantile(intact_logits, 0.9, method="higher")) + 1e-3) if len(intact_logits) >= 5 else 0.0


def _held_back_figures(
    before: np.ndarray, after: np.ndarray, kinds: np.ndarray, progress: Progress
) -> dict[str, float]:
    starting, trained = auc(before, kinds > INTACT), auc(after, kinds > INTACT)
    if starting is None or trained is None:
        return {}
    progress.log(f"AUC on the held-back buildings: {trained:.3f}, from {starting:.3f}.")
    if trained < starting - 0.01:
        progress.warn("The starting model does better there; keep using it, or grade more buildings.")
    return {"starting_auc": starting, "validation_auc": trained}
