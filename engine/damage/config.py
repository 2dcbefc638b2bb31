"""A damage pipeline's config: which stages it uses, from a preset, a trained model's choices, and then the user's."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from ...core.errors import OptionError
from ...core.jobs.damage import BUNDLED_MODEL, StageOptions
from ...core.model_card import PAIR_FPN, read_card
from ...models.damage.adaptor import Adaptor
from ...models.damage.ubdd.hub_models import DEFAULTS, PAPER
from ...models.runtime.portable import ModelFolder


@dataclass(frozen=True)
class PipelineConfig:
    finder: str = "pair"
    proposals: bool = False
    outliner: str = "auto"  # SAM for boxes, and none for the pair network's masks
    scorer: str = "pair"
    detector: str = DEFAULTS["detector"]
    segmenter: str = DEFAULTS["segmenter"]
    vision_language: str = DEFAULTS["vision_language"]
    features: str = DEFAULTS["features"]
    building_prompt: str = "building"
    intact_prompts: str = "A satellite photo of a building; normal building; undamaged building; building"
    damaged_prompts: str = "A satellite photo of a ruin; damaged building; destroyed building; ruin"
    box_threshold: float | None = None
    scales: int = 2
    building_threshold: float = 0.3  # The paper gives none.
    prompt_threshold: float = -0.4
    crop: int = 100
    refine: bool = True  # align the dates and square the outlines, which the paper does not
    adaptor: Adaptor | None = None
    maps_rubble: bool = False  # where the finder and the scorer are a pair network that can

    @property
    def least_box_score(self) -> float:
        return self.box_threshold if self.box_threshold is not None else 0.14 if self.proposals else 0.35

    @property
    def uses_sam(self) -> bool:
        return self.outliner == "sam" or (self.outliner == "auto" and self.finder != "pair")

    @property
    def feature_settings(self) -> dict[str, str | int]:
        """Return the settings that an adaptor's input depends on."""
        return {name: getattr(self, name) for name in ("scorer", "vision_language", "features", "crop")}


PAPER_CONFIG = PipelineConfig(
    finder="grounding-dino",
    scorer="prompts",
    segmenter=PAPER["segmenter"],
    vision_language=PAPER["vision_language"],
    refine=False,
)


class DamageModel(ModelFolder):
    @classmethod
    def open(cls, folder: str | Path | None) -> DamageModel:
        path = Path(folder) if folder else BUNDLED_MODEL
        return cls(path, read_card(path, "damage"))

    @property
    def is_pair_network(self) -> bool:
        return self.card.architecture == PAIR_FPN

    def applied_to(self, config: PipelineConfig) -> PipelineConfig:
        """Return the config with this model's own finder, and its adaptor if it has one."""
        config = replace(config, finder="pair" if self.is_pair_network else "detr")
        adaptor = Adaptor.load(self.folder)
        return replace(config, adaptor=adaptor, **adaptor.settings) if adaptor else config


def with_choices(config: PipelineConfig, options: StageOptions) -> PipelineConfig:
    """Return the config with the options that the user set."""
    given: dict[str, Any] = {each.name: getattr(options, each.name, None) for each in fields(config)}
    given = {name: value for name, value in given.items() if value not in (None, "auto") and value is not False}
    if options.proposals and options.finder == "pair":
        raise OptionError("Multi-scale proposals come from Grounding DINO; set 'Building finder' (--finder) to auto.")
    # Naming a model or a prompt for a stage asks for that stage.
    if given.keys() & {"proposals", "detector", "building_prompt"}:
        given.setdefault("finder", "grounding-dino")
    if "segmenter" in given:
        given.setdefault("outliner", "sam")
    asks_for_prompts = {"intact_prompts", "damaged_prompts", "prompt_threshold", "crop"}
    if not options.proposals:
        asks_for_prompts.add("vision_language")
    if given.keys() & asks_for_prompts and config.scorer != "both":
        given.setdefault("scorer", "prompts")
    chosen = replace(config, **given)
    return chosen if chosen.feature_settings == config.feature_settings else replace(chosen, adaptor=None)


def split_list(text: str, what: str) -> list[str]:
    items = [item.strip() for line in text.splitlines() for item in line.split(";") if item.strip()]
    if not items:
        raise OptionError(f"There are no {what}; give at least one, or leave the option empty.")
    return items
