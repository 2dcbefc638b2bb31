"""From a plan to loaded stages. Only what a plan uses is imported, so the pair network alone needs no torch."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...core.model_card import model_label
from ...core.progress import Progress
from ...core.sources import file_name
from ...models.damage.siamese.stages import PairStages
from ...models.damage.stages import Finder, Outliner, Scorer, Stages, averaged
from ...models.runtime.devices import pick_device
from ...models.runtime.runners import load_runner
from ..tiling.journal import digest
from .plan import DamageModel, Plan, split_list

if TYPE_CHECKING:
    from ...models.damage.ubdd.prompts import VisionLanguage


class StageLoader:
    """`device` may be "auto", since each worker of a cluster chooses its own and loads its own stages."""

    def __init__(
        self, plan: Plan, model: DamageModel, finds: bool, device: str, progress: Progress, exact: bool = False
    ) -> None:
        self._plan, self._model, self._finds, self._progress = plan, model, finds, progress
        self._wanted, self._device, self._exact = device, pick_device(device), exact
        self.facts: list[str] = []
        self._stamps: list[float] = []
        self.stages = Stages(self._finder() if finds else None, self._outliner() if finds else None, self._scorer())
        progress.log("\n".join(self.facts))

    def __reduce__(self) -> tuple[Any, ...]:
        return StageLoader, (self._plan, self._model, self._finds, self._wanted, self._progress, self._exact)

    @property
    def identity(self) -> tuple[object, ...]:
        adaptor = self._plan.adaptor and digest(part for layer in self._plan.adaptor.layers for part in layer)
        return replace(self._plan, adaptor=None), adaptor, self._finds, self.facts, self._stamps

    def _locate(self, role: str, name: str) -> Path:
        from ...models.damage.ubdd.hub import locate

        self.facts.append(f"{role}: {file_name(name) if Path(name).exists() else name}, on {self._device}.")
        path = locate(name, self._progress)
        self._stamps += [file.stat().st_mtime for file in (path, *path.glob("*"))]
        return path

    def _credit(self, model: DamageModel) -> None:
        self.facts.append(
            f"Model: {model_label(model.folder, model.card)}. Terms: {model.card.licence or 'not stated'}."
        )

    @cached_property
    def _pair(self) -> PairStages:
        model = self._model if self._model.is_pair_network else DamageModel.open(None)
        runner = load_runner(model.folder, model.card, self._device, self._progress, self._exact)
        self._credit(model)
        self.facts.append(f"Device: {runner.description}.")
        return PairStages(runner, model.card)

    @cached_property
    def _vision_language(self) -> VisionLanguage:
        from ...models.damage.ubdd.prompts import VisionLanguage

        return VisionLanguage(self._locate("Vision-language model", self._plan.vision_language), self._device)

    def _finder(self) -> Finder:
        plan = self._plan
        if plan.finder == "pair":
            return self._pair.find
        from ...models.damage.ubdd import detectors, prompts

        if plan.finder == "detr":
            self._credit(self._model)
            return detectors.in_patches(detectors.Detr.load(self._model.folder, self._device, plan.least_box_score))
        folder = self._locate("Detector", plan.detector)
        detector = detectors.GroundingDino(folder, self._device, plan.building_prompt, plan.least_box_score)
        if not plan.proposals:
            return detectors.whole_window(detector)
        return detectors.proposals(
            detector, plan.scales, prompts.BuildingCheck(self._vision_language, plan.building_threshold)
        )

    def _outliner(self) -> Outliner | None:
        if not self._plan.uses_sam:
            return None
        from ...models.damage.ubdd.sam import Sam

        return Sam(self._locate("Outliner", self._plan.segmenter), self._device)

    def _scorer(self) -> Scorer:
        makers = {
            "pair": lambda: self._pair.score,
            "change": self._change_scorer,
            "prompts": self._prompt_scorer,
            "both": lambda: averaged(self._change_scorer(), self._prompt_scorer()),
        }
        scorer = makers[self._plan.scorer]()
        if self._plan.adaptor is None:
            return scorer
        self.facts.append(f"Adaptor: that of {model_label(self._model.folder, self._model.card)}.")
        return self._plan.adaptor.after(scorer)

    def _change_scorer(self) -> Scorer:
        from ...models.damage.ubdd.change import ChangeScorer

        return ChangeScorer(self._locate("Change scorer", self._plan.features), self._device)

    def _prompt_scorer(self) -> Scorer:
        from ...models.damage.ubdd.prompts import PromptScorer

        plan = self._plan
        intact = split_list(plan.intact_prompts, "prompts for an intact building")
        damaged = split_list(plan.damaged_prompts, "prompts for a damaged building")
        return PromptScorer(self._vision_language, intact, damaged, plan.prompt_threshold, plan.crop)
