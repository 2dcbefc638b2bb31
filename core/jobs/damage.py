"""The building damage jobs and their options."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..options import Extent, Job, Kind, Options, Raster, option
from ..products import BUILDINGS
from . import common
from .landslides import TERMS
from .outline import SEGMENTER

BUNDLED_MODEL = common.RESOURCES / "models" / "damage"


def _preset_choice(label: str, text: str, *choices: str) -> Any:
    return option(
        Kind.CHOICE, label, f"{text} auto is the preset's.", "auto", choices=("auto", *choices), advanced=True
    )


def _preset_text(label: str, text: str) -> Any:
    return option(Kind.TEXT, label, f"{text} The preset's unless given.", None, advanced=True)


def _preset_number(label: str, text: str, minimum: float, maximum: float, kind: Kind = Kind.NUMBER) -> Any:
    return option(
        kind, label, f"{text} The preset's unless given.", None, minimum=minimum, maximum=maximum, advanced=True
    )


@dataclass(frozen=True)
class PairOptions(Options):
    pre: Raster | None = option(
        Kind.RASTER,
        "Imagery before",
        "An image taken before the event. Without it, collapse is mapped, but much other damage is missed.",
        None,
        positional="PRE",
    )
    post: Raster = option(
        Kind.RASTER, "Imagery after", "An image taken after the event, in colour or black and white.", positional="POST"
    )
    footprints: str | None = option(
        Kind.POLYGONS,
        "Building footprints",
        "From OpenStreetMap or any other source. Without them, buildings are found in the imagery.",
        None,
    )
    extent: Extent | None = common.extent_option()
    area: str | None = common.area_option()
    clouds: str | None = option(Kind.POLYGONS, "Cloud mask", "Buildings in these polygons are not analysed.", None)
    mask_cloud: bool = common.mask_cloud_option("Buildings under it are not analysed.")
    gsd: float | None = common.gsd_option()
    bands: tuple[int, ...] | None = common.bands_option("Red, green and blue bands of the imagery after")
    before_bands: tuple[int, ...] | None = common.bands_option("Red, green and blue bands of the imagery before")
    model: str | None = common.model_option()
    device: str = common.device_option()


@dataclass(frozen=True)
class MapOptions(PairOptions):
    add_missing: bool = option(
        Kind.BOOLEAN,
        "Add buildings that the footprints lack",
        "They are marked in the field 'origin'. Without this, the ground around them does not count as analysed.",
        True,
    )
    threshold: float = option(
        Kind.NUMBER,
        "Threshold",
        "The score from which a building is flagged. Lower finds more damage, and more false alarms.",
        0.5,
        minimum=0.01,
        maximum=0.99,
        advanced=True,
    )
    exact: bool = common.exact_option()
    scheduler: str | None = common.scheduler_option()
    output: str = option(Kind.NEW_LAYER, "Buildings", "Every building, with its grade.", layer=BUILDINGS.name)
    analysed_area: str | None = common.analysed_area_option()


@dataclass(frozen=True)
class AssessOptions(MapOptions):
    adapt: bool = option(
        Kind.BOOLEAN,
        "Adapt to this pair",
        "Where the model is unsure on this event, learn a better order of the buildings from the surest ones.",
        False,
    )


@dataclass(frozen=True)
class StageOptions(PairOptions):
    preset: str = option(
        Kind.CHOICE,
        "Preset",
        "best is what measured best. paper is the published method, which downloads 5 GB of models and wants a GPU.",
        "best",
        choices=("best", "paper"),
    )
    finder: str = _preset_choice(
        "Building finder", "none looks for no buildings besides the footprints.", "pair", "grounding-dino", "none"
    )
    proposals: bool = option(
        Kind.BOOLEAN,
        "Multi-scale proposals",
        "Run Grounding DINO on enlarged patches too, and check each box with the vision-language model "
        "(BPG and CLIP-BPS).",
        False,
        advanced=True,
    )
    outliner: str = _preset_choice("Outliner", "none keeps the finder's own outlines or boxes.", "sam", "none")
    scorer: str = _preset_choice(
        "Damage scorer",
        "change compares DINOv2's features of the two dates. prompts is the paper's. pair is the pair network.",
        *("change", "prompts", "both", "pair"),
    )
    detector: str | None = _preset_text("Grounding DINO", "A hub id or a folder.")
    segmenter: str | None = _preset_text("SAM", "A hub id, a folder, or one of Meta's .pth checkpoints.")
    vision_language: str | None = _preset_text("CLIP or SigLIP", "A hub id or a folder.")
    features: str | None = _preset_text("DINOv2", "A hub id or a folder.")
    building_prompt: str | None = _preset_text("Building prompt", "What Grounding DINO looks for.")
    intact_prompts: str | None = _preset_text("Prompts for an intact building", "Separated by semicolons.")
    damaged_prompts: str | None = _preset_text("Prompts for a damaged building", "Separated by semicolons.")
    box_threshold: float | None = _preset_number("Box threshold", "The least score of a detector's box.", 0, 1)
    scales: int | None = _preset_number("Proposal scales", "1 to 3: 1, 10 or 59 patches a block.", 1, 3, Kind.INTEGER)
    building_threshold: float | None = _preset_number(
        "Proposal threshold", "The least probability of 'building' among its look-alikes.", 0, 1
    )
    prompt_threshold: float | None = _preset_number("Prompt threshold", "Damaged below this score.", -1, 1)
    crop: int | None = _preset_number("Smallest crop", "In pixels, for the prompts.", 16, 512, Kind.INTEGER)


@dataclass(frozen=True)
class UbddOptions(StageOptions, MapOptions):
    pass


@dataclass(frozen=True)
class TrainOptions(StageOptions):
    pre: Raster = option(Kind.RASTER, "Imagery before", "An image taken before the event.", positional="PRE")
    grade_field: str | None = option(
        Kind.TEXT,
        "Grade field",
        "The footprints' field with grades that you trust. damage_gra or subtype unless given. "
        "Where there is a field called reviewed, only reviewed rows count.",
        None,
    )
    student: str = _preset_choice("Student", "The network that learns to find buildings.", "pair", "detr")
    student_model: str | None = _preset_text("DETR to start from", "A hub id or a folder of any DETR-family model.")
    steps: int | None = _preset_number(
        "Steps", "For the student's two rounds together. 200 take a few minutes on two cores.", 2, 10**7, Kind.INTEGER
    )
    seed: int = common.seed_option()
    output: str = option(Kind.NEW_FOLDER, "Trained model", "A model folder, for either damage algorithm.")


@dataclass(frozen=True)
class DownloadOptions(Options):
    models: str = option(
        Kind.TEXT,
        "Models",
        "Hub ids, separated by semicolons. The default is all that U-BDD's default preset and click to outline need.",
        f"facebook/dinov2-small; {SEGMENTER}",
    )
    output: str = option(Kind.NEW_FOLDER, "Folder", "Each model gets a folder in it.")


_FIGURES = {
    "count": "Number of buildings",
    **{grade.figure: grade.name for grade in BUILDINGS.grades},
    "analysed_m2": "Analysed area (m²)",
}
_CAUTION = (
    "The map is automatic: check it against the imagery before acting on it. "
    "Damage that leaves the roof whole cannot be seen from above."
)

ASSESS = Job(
    "assess_damage",
    "damage",
    "Assess building damage",
    "Grades every building from an image taken after the event, with pixels of about 1 m or finer. "
    "Give an image from before too if you have one: it shows more kinds of damage. "
    f"It works offline, and aligns the two images itself.\n\n{_CAUTION}\n\n{TERMS}",
    AssessOptions,
    "damage.mapping:assess_damage",
    _FIGURES,
)

UBDD = Job(
    "detect_damage_ubdd",
    "ubdd",
    "Detect damage with U-BDD",
    "Flags damaged buildings with public models that never saw a damage label. It gives a second opinion on kinds "
    "of event that 'Assess building damage' was not trained on. It sees burnt and flattened buildings, but hardly "
    "floods, and never says Destroyed. It needs an image from before the event.\n\n"
    "The first run downloads the models that it needs: 88 MB by default. "
    f"By default, the bundled model finds the buildings that have no footprint.\n\n{_CAUTION}\n\n{TERMS}",
    UbddOptions,
    "damage.mapping:detect_damage_ubdd",
    _FIGURES,
)

TRAIN = Job(
    "train_damage_model",
    "train-damage",
    "Train a damage model",
    "Trains a model for one event (U-BDD++). It needs no labels, but gains most from buildings that you have graded: "
    "give a reviewed result as the footprints.\n\n"
    "A fifth of the graded buildings, in one strip, is held back to score the model. "
    "If it is worse on your grades, the starting model is saved in its place."
    f"\n\n{TERMS} So are those of a model made from it.",
    TrainOptions,
    "damage.training.job:train_damage_model",
    {
        "improved": "Trained (1), or the starting model kept (0)",
        "graded": "Buildings with your grade",
        "pseudo_labelled": "Buildings labelled by the model",
        "starting_auc": "The starting model's AUC on the held-back buildings",
        "validation_auc": "The trained model's AUC there",
    },
)

DOWNLOAD = Job(
    "download_damage_models",
    "download-models",
    "Download public models",
    "Fetches the models of U-BDD and of click to outline on a connected computer, to carry to one that is offline.",
    DownloadOptions,
    "damage.downloading:download_damage_models",
    {"megabytes": "Size (MB)"},
)
