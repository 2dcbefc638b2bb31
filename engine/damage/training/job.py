"""The "Train a damage model" job: U-BDD++ (U-BDD, section IV)."""

from __future__ import annotations

import shutil
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
import torch

from ....core.errors import InputError
from ....core.jobs.damage import TrainOptions
from ....core.model_card import DETR, ModelCard, model_label
from ....core.progress import Progress
from ....models.damage.measures import auc
from ....models.damage.stages import DAMAGE, DESTRUCTION, FEATURES, Scores
from ....models.damage.tiles import Kind
from ....models.damage.ubdd.detectors import PATCH
from ....models.damage.ubdd.hub import locate
from ....models.damage.ubdd.hub_models import DEFAULTS
from ....models.damage.ubdd.students import DetrStudent, PairStudent, Student, train_adaptor
from ....models.runtime.devices import pick_device
from ....models.training.loop import fit
from ...output.outputs import new_model_folder, plan_outputs
from ...tiling.block_runs import BlockRuns
from ..config import PAPER_CONFIG, DamageModel, PipelineConfig, with_choices
from ..finders import Footprints
from ..inputs import PipelineInputs, open_inputs
from ..pipeline import Findings, Pipeline
from .acceptance import Yardstick
from .labels import Labels, held_back, users_kinds, with_pseudo_labels

# About 10 km² at 0.5 m, and a third of a gigabyte in memory.
MOST_BLOCKS = 40
FEWEST_BUILDINGS, FEWEST_OF_A_CLASS = 10, 3
_MODEL_BYTES = 100e6


def train_damage_model(options: TrainOptions, progress: Progress) -> dict[str, Any]:
    """Label buildings with a teacher and the user's grades, train a student and an adaptor, and save the model."""
    places = plan_outputs(options, _MODEL_BYTES)
    parent = DamageModel.open(options.model)
    config, trains_detr = _choose_stages(options, parent)
    with open_inputs(options, parent.card, config.refine, progress) as inputs, tempfile.TemporaryDirectory() as scratch:
        run = _TrainingRun(options, inputs, parent, config, trains_detr)
        labelled = run.label(progress.part(0, 0.25))
        made = run.teach_student(labelled.labels, Path(scratch) / "model", progress.part(0.25, 0.9))
        figures = run.finish_model(made, labelled, progress.part(0.9, 0.99))
        with new_model_folder(places["output"]) as staging:
            for file in (made if figures["improved"] else parent).folder.glob("[!.]*.*"):
                shutil.copyfile(file, staging / file.name)
    progress.on_percent(100)
    return figures | labelled.counts


def _choose_stages(options: TrainOptions, parent: DamageModel) -> tuple[PipelineConfig, bool]:
    """Return the teacher's config, and whether the student is a DETR."""
    is_paper = options.preset == "paper"
    config = replace(PAPER_CONFIG, proposals=options.finder != "pair") if is_paper else PipelineConfig()
    config = with_choices(parent.applied_to(config) if options.model else config, options)
    wants_detr = is_paper or bool(options.student_model) or not parent.is_pair_network
    trains_detr = wants_detr if options.student == "auto" else options.student == "detr"
    return replace(config, outliner="none") if trains_detr and config.outliner == "auto" else config, trains_detr


class _Labelled(NamedTuple):
    labels: Labels  # to train on: the user's grades, less those held back, and the teacher's surest answers
    grades: np.ndarray  # all the user's
    held: np.ndarray  # the rows held back
    starting: Scores  # the starting pair network's
    teacher: Scores
    counts: dict[str, int]


class _TrainingRun:
    """The steps of one training, all on the same sample of blocks."""

    def __init__(
        self, options: TrainOptions, inputs: PipelineInputs, parent: DamageModel, config: PipelineConfig, detr: bool
    ) -> None:
        self.options, self.inputs, self.parent, self.config, self.trains_detr = options, inputs, parent, config, detr
        self.device, self.given = pick_device(options.device), None
        blocks = inputs.blocks(parent.card.tiling)
        blocks = [blocks[row] for row in np.random.default_rng(options.seed).permutation(len(blocks))]
        if inputs.footprints and inputs.footprints.layer:  # Blocks with the most graded buildings are taken first.
            tree, kinds = inputs.footprints.tree, users_kinds(inputs.footprints.layer, options.grade_field)
            blocks.sort(key=lambda block: -np.count_nonzero(kinds[tree.query(block.core.polygon)] != Kind.UNGRADED))
            rows = np.unique(tree.query([block.core.polygon for block in blocks[:MOST_BLOCKS]])[1])
            self.given = Labels(tree.geometries[rows], kinds[rows])
        self.blocks = blocks[:MOST_BLOCKS]

    def label(self, progress: Progress) -> _Labelled:
        """Take the footprints, or else the teacher's finds, and add the teacher's labels to the user's."""
        if self.given:
            buildings, grades = self.given
        else:
            buildings = self._find(self.config, self.parent, progress.part(0, 0.4)).buildings
            grades = np.full(len(buildings), Kind.UNGRADED)
        starting = teacher = self._score(buildings, PipelineConfig(), self.parent, progress.part(0.4, 0.5))
        seen = np.isfinite(starting[DAMAGE])
        if seen.sum() < FEWEST_BUILDINGS:
            raise InputError(
                f"Only {seen.sum()} building(s) are in view on both dates, too few to learn from; give a larger area."
            )
        if self.config != PipelineConfig():
            teacher = self._score(buildings, self.config, self.parent, progress.part(0.5, 1))
        grades = np.where(seen, grades, Kind.UNGRADED)
        held, kinds, ungraded = held_back(buildings, grades), grades.copy(), grades == Kind.UNGRADED
        kinds[held] = Kind.UNGRADED
        kinds = with_pseudo_labels(kinds, teacher[DAMAGE], starting[DESTRUCTION] > 0, ungraded)
        graded, pseudo = int((~ungraded).sum()), int((kinds[ungraded] != Kind.UNGRADED).sum())
        progress.log(
            f"{seen.sum():,} building(s): {graded:,} with your grade ({len(held):,} held back), "
            f"{pseudo:,} labelled by the model."
        )
        counts = {"graded": graded, "pseudo_labelled": pseudo}
        return _Labelled(Labels(buildings, kinds), grades, held, starting, teacher, counts)

    def teach_student(self, labels: Labels, folder: Path, progress: Progress) -> DamageModel:
        """Fine-tune on the labels, and then self-train on the student's own surest finds. Save it in `folder`."""
        options, (student, card) = self.options, self._make_student(progress.part(0, 0.02))
        made, patches = DamageModel(folder, card), sum(block.core.area for block in self.blocks) / PATCH**2
        steps = options.steps or (2 * round(12 * patches) if options.preset == "paper" else 200)

        def train(round_labels: Labels, seed: int, part: Progress) -> None:
            tiles = round_labels.tiles(self.inputs.pair, self.blocks, self.inputs.area, part)
            fit(student.network, student.task(tiles, max(1, steps // 2), seed), None, part)
            student.save(folder)
            card.write(folder)

        if self.given:
            first = labels.with_doubts(self._find(PipelineConfig(), self.parent, progress.part(0.02, 0.05)).buildings)
        else:
            first = labels
        train(first, options.seed, progress.part(0.05, 0.5))
        found = self._find(made.applied_to(PipelineConfig(outliner="none")), made, progress.part(0.5, 0.55))
        second = labels.with_surest(found, student.sure, bool(self.given))
        progress.log(
            f"Self-training on {len(second.kinds):,} building(s)."
            if second
            else "The student is not yet sure enough to teach itself, so it goes on with the first labels."
        )
        train(second.with_doubts(found.buildings) if second else first, options.seed + 1, progress.part(0.55, 1))
        return made

    def finish_model(self, made: DamageModel, labelled: _Labelled, progress: Progress) -> dict[str, float]:
        """Give the model its adaptor and its threshold, and return its figures. If it is worse, `improved` is 0."""
        (buildings, kinds), grades, held, starting, teacher, _ = labelled
        add_adaptor = partial(_add_adaptor, made.folder, kinds, self.config, self.options.seed, progress.part(0.5, 1))
        places = np.nan_to_num(shapely.bounds(buildings)[:, :2]) * self.inputs.pair.grid.gsd
        yardstick = Yardstick.of(grades, held, teacher if self.trains_detr else starting, places)
        if self.trains_detr:  # It only finds buildings, so the adaptor is what grades them.
            before, after, offset = teacher[DAMAGE], add_adaptor(teacher), 0.0
        else:
            trained = self._score(buildings, PipelineConfig(), made, progress.part(0, 0.5))
            add_adaptor(trained if self.config.scorer == "pair" else teacher)
            offset = yardstick.best_offset(trained[DAMAGE])
            before, after = starting[DAMAGE], trained[DAMAGE] - offset
        figures = _held_back_figures(before[held], after[held], grades[held], progress)
        replace(made.card, metrics=figures, logit_offset=made.card.logit_offset + offset).write(made.folder)
        if objection := yardstick.objection(before, after):
            progress.warn(
                f"The trained model is worse: {objection}. The starting model was saved in its place. "
                "Grade more buildings, or use 'Improve a result from my verdicts' (aftermap refine)."
            )
        return figures | {"improved": int(not objection)}

    def _make_student(self, progress: Progress) -> tuple[Student, ModelCard]:
        options = self.options
        torch.manual_seed(options.seed)
        start = self.parent if self.trains_detr or self.parent.is_pair_network else DamageModel.open(None)
        card = replace(
            start.card,
            name=Path(options.output).absolute().name,
            credits=[*start.card.credits, f"Trained on {self.inputs.pair.name}"],
            parent=model_label(start.folder, start.card),
            training={"preset": options.preset, "steps": options.steps, "seed": options.seed},
        )
        if not self.trains_detr:
            return PairStudent(start.folder, start.card, self.device), card
        if not (options.student_model or start.is_pair_network):
            return DetrStudent(start.folder, True, self.device), card
        student = DetrStudent(locate(options.student_model or DEFAULTS["student"], progress), False, self.device)
        return student, replace(card, architecture=DETR, encoder=student.network.config.model_type)

    def _find(self, config: PipelineConfig, model: DamageModel, progress: Progress) -> Findings:
        return self._run(replace(config, scorer="pair", adaptor=None), None, model, progress)

    def _score(self, buildings: np.ndarray, config: PipelineConfig, model: DamageModel, progress: Progress) -> Scores:
        return self._run(replace(config, finder="none"), Footprints(shapely.STRtree(buildings)), model, progress).scores

    def _run(
        self, config: PipelineConfig, given: Footprints | None, model: DamageModel, progress: Progress
    ) -> Findings:
        pipeline = Pipeline(config, replace(self.inputs, footprints=given), model, self.device, progress)
        progress.log("\n".join(f"{label}: {text}" for label, text in pipeline.facts.items()))
        with BlockRuns(self.device) as runs:
            return pipeline.run(self.blocks, runs, progress, [FEATURES] if given else [])[0]


def _add_adaptor(
    folder: Path, kinds: np.ndarray, config: PipelineConfig, seed: int, progress: Progress, scores: Scores
) -> np.ndarray:
    """Train and save an adaptor, and return its logits. With too few labels for one, return the scorer's own."""
    if min(np.count_nonzero(kinds == Kind.INTACT), np.count_nonzero(kinds > Kind.INTACT)) < FEWEST_OF_A_CLASS:
        progress.warn("There are too few damaged or too few intact buildings for an adaptor, so the model has none.")
        return scores[DAMAGE]
    rows = kinds != Kind.UNGRADED
    adaptor = train_adaptor(scores[FEATURES][rows], kinds[rows] > Kind.INTACT, config.feature_settings, seed, progress)
    adaptor.save(folder)
    return adaptor.logits(scores[FEATURES])


def _held_back_figures(
    before: np.ndarray, after: np.ndarray, kinds: np.ndarray, progress: Progress
) -> dict[str, float]:
    starting, trained = auc(before, kinds > Kind.INTACT), auc(after, kinds > Kind.INTACT)
    if starting is None or trained is None:
        return {}
    progress.log(f"AUC on the held-back buildings: {trained:.3f}, from {starting:.3f}.")
    return {"starting_auc": starting, "validation_auc": trained}
