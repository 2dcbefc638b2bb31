"""From a plan to loaded stages. Only what a plan uses is imported, so the pair network alone needs no torch."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ...models.card import model_label
from ...models.damage.pair_stages import PairStages
from ...models.damage.stages import Finder, Outliner, Scorer, Stages, averaged
from ...models.progress import Progress
from ...models.runners import load_runner
from ..sources import file_name
from .plan import DamageModel, Plan, split_list

if TYPE_CHECKING:
    from ...models.damage.prompts import VisionLanguage


class StageLoader:
    def __init__(self, plan: Plan, model: DamageModel, device: str, progress: Progress) -> None:
        self._plan, self._model, self._device, self._progress = plan, model, device, progress
        self.facts: list[str] = []

    def load(self, finds: bool) -> Stages:
        stages = Stages(self._finder() if finds else None, self._outliner() if finds else None, self._scorer())
        self._progress.log("\n".join(self.facts))
        return stages

    def _locate(self, role: str, name: str) -> Path:
        from ...models.damage.hub import locate

        self.facts.append(f"{role}: {file_name(name) if Path(name).exists() else name}, on {self._device}.")
        return locate(name, self._progress)

    def _credit(self, model: DamageModel) -> None:
        self.facts.append(
            f"Model: {model_label(model.folder, model.card)}. Terms: {model.card.licence or 'not stated'}."
        )

    @cached_property
    def _pair(self) -> PairStages:
        model = self._model if self._model.is_pair_network else DamageModel.open(None)
        runner = load_runner(model.folder, model.card, self._device, self._progress)
        self._credit(model)
        self.facts.append(f"Device: {runner.description}.")
        return PairStages(runner, model.card.boundary)

    @cached_property
    def _vision_language(self) -> VisionLanguage:
        from ...models.damage.prompts import VisionLanguage

        return VisionLanguage(self._locate("Vision-language model", self._plan.vision_language), self._device)

    def _finder(self) -> Finder:
        plan = self._plan
        if plan.finder == "pair":
            return self._pair.find
        from ...models.damage import detectors, prompts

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
        from ...models.damage.sam import Sam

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
        from ...models.damage.change import ChangeScorer

        return ChangeScorer(self._locate("Change scorer", self._plan.features), self._device)

    def _prompt_scorer(self) -> Scorer:
        from ...models.damage.prompts import PromptScorer

        plan = self._plan
        intact = split_list(plan.intact_prompts, "prompts for an intact building")
        damaged = split_list(plan.damaged_prompts, "prompts for a damaged building")
        return PromptScorer(self._vision_language, intact, damaged, plan.prompt_threshold, plan.crop)
