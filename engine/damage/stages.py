"""The finders, outliners and scorers that a pipeline can use, and the dates that each needs.

Each imports its own models, so that the pair network alone needs no torch.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ...core.errors import OptionError
from ...core.inputs.sources import file_name
from ...core.model_card import AFTER, BEFORE
from ...core.progress import Progress
from ...models.damage.siamese.stages import PairStages
from ...models.damage.stages import Finder, Outliner, Scorer, averaged
from ...models.runtime.runners import load_runner
from .config import DamageModel, PipelineConfig, split_list

if TYPE_CHECKING:
    from ...models.damage.ubdd.prompts import VisionLanguage


class Stage(NamedTuple):
    load: Callable[[Models], Any]
    # A finder or an outliner looks at the earliest date that there is. The pair network's card has its own say.
    dates: tuple[str, ...] = (AFTER,)


@dataclass
class Models:
    """Loads the models that a pipeline's stages share, and notes which they were."""

    config: PipelineConfig
    model: DamageModel
    dates: Collection[str]
    device: str
    exact: bool
    progress: Progress
    facts: dict[str, str] = field(default_factory=dict)
    stamps: list[float] = field(default_factory=list)  # of the public models' files

    def load(self, stages: dict[str, Stage], name: str) -> Any:
        self.need(stages[name].dates, f"The stage '{name}'")
        return stages[name].load(self)

    def need(self, dates: Collection[str], what: str) -> None:
        if missing := set(dates) - set(self.dates):
            raise OptionError(
                f"{what} needs the {missing.pop()} image; give one, "
                "or use 'Assess building damage' (aftermap damage) with the bundled model."
            )

    def locate(self, role: str, name: str) -> Path:
        """Return the place of a public model, downloading it if need be."""
        from ...models.damage.ubdd.hub import locate

        self.facts[role] = f"{file_name(name) if Path(name).exists() else name}, on {self.device}."
        path = locate(name, self.progress)
        self.stamps += [file.stat().st_mtime for file in (path, *path.glob("*"))]
        return path

    @cached_property
    def pair_network(self) -> PairStages:
        model = self.model if self.model.is_pair_network else DamageModel.open(None)
        card = model.card.given(self.dates)
        runner = load_runner(model.folder, card, self.device, self.progress, self.exact)
        # After a DETR student, which has the first label.
        self.facts["Scoring model" if "Model" in self.facts else "Model"] = model.credit
        self.facts["Device"] = f"{runner.description}."
        return PairStages(runner, card)

    @cached_property
    def vision_language(self) -> VisionLanguage:
        from ...models.damage.ubdd.prompts import VisionLanguage

        return VisionLanguage(self.locate("Vision-language model", self.config.vision_language), self.device)


def _detr(models: Models) -> Finder:
    from ...models.damage.ubdd.detectors import Detr, in_patches

    models.facts["Model"] = models.model.credit
    return in_patches(Detr.load(models.model.folder, models.device, models.config.least_box_score))


def _grounding_dino(models: Models) -> Finder:
    from ...models.damage.ubdd import detectors, prompts

    config, folder = models.config, models.locate("Detector", models.config.detector)
    detector = detectors.GroundingDino(folder, models.device, config.building_prompt, config.least_box_score)
    if not config.proposals:
        return detectors.whole_window(detector)
    check = prompts.BuildingCheck(models.vision_language, config.building_threshold)
    return detectors.proposals(detector, config.scales, check)


def _sam(models: Models) -> Outliner:
    from ...models.damage.ubdd.sam import Sam

    return Sam(models.locate("Outliner", models.config.segmenter), models.device)


def _change(models: Models) -> Scorer:
    from ...models.damage.ubdd.change import ChangeScorer

    return ChangeScorer(models.locate("Change scorer", models.config.features), models.device)


def _prompts(models: Models) -> Scorer:
    from ...models.damage.ubdd.prompts import PromptScorer

    config = models.config
    intact = split_list(config.intact_prompts, "prompts for an intact building")
    damaged = split_list(config.damaged_prompts, "prompts for a damaged building")
    return PromptScorer(models.vision_language, intact, damaged, config.prompt_threshold, config.crop)


FINDERS = {
    "pair": Stage(lambda models: models.pair_network.find),
    "detr": Stage(_detr),
    "grounding-dino": Stage(_grounding_dino),
}
OUTLINERS = {"none": Stage(lambda _: lambda _view, found: found), "sam": Stage(_sam)}
SCORERS = {
    "pair": Stage(lambda models: models.pair_network.score),
    "change": Stage(_change, (BEFORE, AFTER)),
    "prompts": Stage(_prompts, (BEFORE, AFTER)),
    "both": Stage(lambda models: averaged(_change(models), _prompts(models)), (BEFORE, AFTER)),
}
