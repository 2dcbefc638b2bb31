"""`model.json`: what a model is, read without importing torch."""

from __future__ import annotations

import functools
import hashlib
import json
import math
import re
from collections.abc import Collection
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

from .errors import ModelError

FORMAT_VERSION = 2
CARD_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
CHIPS_FILE = "chips.safetensors"
ADAPTOR_FILE = "adaptor.safetensors"
NO_CORRECTION = [1.0, 1.0, 1.0, 0.0, 0.0, 0.0]
LIGHT_FPN, LIGHT_UNET, PAIR_FPN, DETR = "LightFPN", "LightUnet", "PairFPN", "DETR"
BEFORE, AFTER, ELEVATION = "before", "after", "elevation"
# Every supported network's coarsest stride divides this, also in the half-size view.
STRIDE = 64


@dataclass(frozen=True)
class Input:
    """One raster that a network takes. The bands of a card's inputs are stacked in their order."""

    name: str
    bands: int = 3
    optional: bool = False


@dataclass(frozen=True)
class Tiling:
    """How a network wants a scene cut up. A block, alone and with its halo, is a multiple of `STRIDE`."""

    block: int = 1024
    halo: int = 96
    fixed: bool = False  # every window must be the full block and halo
    grouped: int = 1  # so many fixed blocks each way are read and run together

    def on(self, device: str, int8: bool = False) -> Tiling:
        """Return the tiling that suits a device."""
        if self.fixed:
            return replace(self, grouped=4) if device == "cuda" else self
        # int8 leaves memory for larger blocks, whose halos are a smaller share of the work.
        return replace(self, block=self.block * 3 // 2 // STRIDE * STRIDE) if int8 else self


@dataclass(frozen=True)
class RoofFinder:
    """How a pair network's roof logits are cut into buildings."""

    edge_logit: float  # where an outline is drawn
    least_confidence: float  # a roof of a lower mean probability is dropped
    reach: int  # pixels from a roof's core to its farthest edge
    sure_confidence: float = 0.8  # only a roof of this mean probability is added to the user's footprints
    core_logit: float = 0.0  # A core ends at logit 0, or as low as this where no stronger one is near.


@dataclass(frozen=True)
class Collapse:
    """How a pair network's "destroyed" logits are read pixel by pixel. Lengths are in pixels."""

    # A building's score is at least its "destroyed" logit plus this, since a missed collapse costs most.
    lift: float | None = None
    part_side: int = 28  # of the square, about a house, in which a large building's worst part is sought
    part_logit: float = 1.0  # a part with a higher mean flags its whole building
    rubble_logit: float | None = None  # above it lies rubble. None unless the logit was trained against bare ground
    rubble_width: int = 11  # a narrower heap is dropped
    rubble_spill: int = 12  # rubble this near a ruined building is that building's


@dataclass(frozen=True)
class ColourModel:
    """What each colour adds to a landslide logit in one scene: a table over log brightness and two log band ratios."""

    LEVELS: ClassVar = 20

    low: list[float]  # where each of the table's three axes starts
    high: list[float]
    table: str  # in hexadecimal: a signed byte for each cell, in sixteenths of a logit


@dataclass(frozen=True)
class ModelCard:
    name: str
    architecture: str
    encoder: str
    anchors: list[float]
    source_gsds: list[float]
    task: str = "landslide"
    inputs: tuple[Input, ...] = (Input(AFTER),)
    tiling: Tiling = Tiling()
    mean: list[float] = field(default_factory=lambda: [0.485, 0.456, 0.406])
    std: list[float] = field(default_factory=lambda: [0.229, 0.224, 0.225])
    half_size_view: bool = False  # logits are the mean of two views, at the anchor and at half its resolution
    # Adaptation sets these three. The first is a gain for each colour, and then a shift down for each.
    colour_correction: list[float] = field(default_factory=NO_CORRECTION.copy)
    colour_model: ColourModel | None = None
    logit_offset: float = 0.0  # the network's logit that means 50%
    roof_finder: RoofFinder | None = None
    collapse: Collapse = Collapse()
    after_only_weight: float | None = None  # the share of a pair's logits that the after-only head gives, if any
    credits: list[str] = field(default_factory=list)
    licence: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    parent: str | None = None
    format_version: int = FORMAT_VERSION

    @property
    def is_convolutional(self) -> bool:
        """Tell whether a pixel's logit is known to depend on its surroundings alone."""
        is_unet = self.architecture == LIGHT_UNET or self.architecture.lower() in ("unet", "unetplusplus", "linknet")
        plain_unet = is_unet and re.match(r"(tu-)?resnet\d", self.encoder)
        return self.architecture in (LIGHT_FPN, PAIR_FPN) or bool(plain_unet)

    @property
    def uncalibrated(self) -> ModelCard:
        """Return the card without what was fitted to one scene's colours."""
        return replace(self, colour_correction=NO_CORRECTION, colour_model=None)

    @property
    def bands(self) -> int:
        return sum(each.bands for each in self.inputs)

    def given(self, names: Collection[str]) -> ModelCard:
        """Return the card as it runs on these rasters, without the optional inputs that are not among them."""
        if missing := [each.name for each in self.inputs if each.name not in names and not each.optional]:
            raise ModelError(f"{self.name} needs the {missing[0]} image; give one, or choose another model.")
        return replace(self, inputs=tuple(each for each in self.inputs if each.name in names))

    def with_usual_tiling(self) -> ModelCard:
        """Return the card with its network's tiling. Attention and global pooling need windows of a fixed size."""
        return replace(self, tiling=Tiling() if self.is_convolutional else Tiling(384, 64, fixed=True))

    def write(self, folder: Path) -> None:
        (folder / CARD_FILE).write_text(json.dumps(asdict(self), indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def read_card(folder: Path, task: str | None = None) -> ModelCard:
    """Read and check a model folder's card, of this format or an older one."""
    for name in (CARD_FILE, WEIGHTS_FILE):
        if not (folder / name).is_file():
            raise ModelError(f"{folder} has no {name}; choose a model folder that Aftermap wrote.")
    try:
        fields = json.loads((folder / CARD_FILE).read_bytes())
        if fields["format_version"] > FORMAT_VERSION:
            raise ModelError(f"The model in {folder} was made by a newer Aftermap; upgrade the plugin to use it.")
        card = _from_format_1(fields) if fields["format_version"] == 1 else _from_format_2(fields)
        _check(card)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise ModelError(f"{folder / CARD_FILE} is damaged ({error}); copy the model folder again.") from error
    if task and card.task != task:
        raise ModelError(f"The model in {folder} is a {card.task} model; choose a {task} model.")
    return card


def _from_format_2(fields: dict[str, Any]) -> ModelCard:
    inputs, finder = tuple(Input(**each) for each in fields["inputs"]), fields.get("roof_finder")
    parts: dict[str, Any] = {
        "inputs": inputs,
        "tiling": Tiling(**fields["tiling"]),
        "roof_finder": finder and RoofFinder(**finder),
        "collapse": Collapse(**fields.get("collapse", {})),
        "colour_model": ColourModel(**fields["colour_model"]) if fields.get("colour_model") else None,
    }
    return ModelCard(**fields | parts)


def _from_format_1(fields: dict[str, Any]) -> ModelCard:
    """Format 1 left the inputs, the tiling and the roof finder to the task."""
    renamed = {"levels": "colour_correction", "boundary": "logit_offset"}
    card = replace(ModelCard(**{renamed.get(key, key): value for key, value in fields.items()}), format_version=2)
    if card.task == "damage":
        return replace(card, inputs=(Input(BEFORE), Input(AFTER)), roof_finder=RoofFinder(0.4, 0.72, 5))
    return card.with_usual_tiling()


def _check(card: ModelCard) -> None:
    """Refuse values that would give an empty or a wrong map with no error."""

    def within(values: Any, low: float, high: float, kind: type = float) -> bool:
        return isinstance(values, list) and all(type(each) in (int, kind) and low < each < high for each in values)

    tiling, finder, correction = card.tiling, card.roof_finder, card.colour_correction
    names, collapse, colours = [each.name for each in card.inputs], card.collapse, card.colour_model
    sound = {
        "anchors": within(card.anchors, 0, 1e4) and card.anchors,
        "source_gsds": within(card.source_gsds, 0, math.inf),
        "inputs": AFTER in names
        and len({BEFORE, AFTER, ELEVATION}.intersection(names)) == len(names)
        and within([each.bands for each in card.inputs], 0, 256, int),
        "tiling": within([tiling.block, tiling.halo, tiling.grouped], 0, 8193, int)
        and tiling.block % STRIDE == 2 * tiling.halo % STRIDE == 0,
        "mean": within(card.mean, -1e-9, 1) and len(card.mean) == 3,
        "std": within(card.std, 1e-3, 1.001) and len(card.std) == 3,
        "half_size_view": isinstance(card.half_size_view, bool),
        "colour_correction": within(correction, -1e-9, 1e3) and len(correction) == 6 and min(correction[:3]) > 0,
        "colour_model": colours is None
        or (
            within([top - low for low, top in zip(colours.low, colours.high)], 0, 100)
            and len(colours.low) == len(colours.high) == 3
            and len(bytes.fromhex(colours.table)) == colours.LEVELS**3
        ),
        "after_only_weight": card.after_only_weight is None or within([card.after_only_weight], -1e-9, 1),
        "logit_offset": within([card.logit_offset], -100, 100),
        "collapse": within([collapse.part_logit, collapse.rubble_logit or 0, collapse.lift or 0], -100, 100)
        and within([collapse.part_side, collapse.rubble_width, collapse.rubble_spill], 0, 256, int),
        "roof_finder": within([finder.edge_logit, finder.core_logit], -100, 100)
        and within([finder.least_confidence, finder.sure_confidence], -1e-9, 1)
        and within([finder.reach], -1, 256, int)
        if finder
        else card.architecture != PAIR_FPN,
    }
    if key := next((key for key, is_sound in sound.items() if not is_sound), None):
        raise ValueError(f"{key} cannot be {getattr(card, key)!r}")


def fingerprint(folder: Path) -> str:
    stats = [(folder / name).stat() for name in (CARD_FILE, WEIGHTS_FILE)]
    return _digest(folder, *((each.st_ino, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in stats))


@functools.lru_cache(maxsize=16)
def _digest(folder: Path, *_stamps: object) -> str:
    return hashlib.sha256((folder / CARD_FILE).read_bytes() + (folder / WEIGHTS_FILE).read_bytes()).hexdigest()


def model_label(folder: Path, card: ModelCard) -> str:
    """Return a model's name with its checksum, so that two models of one name differ in a record."""
    return f"{card.name} ({fingerprint(folder)[:8]})"
