"""`model.json`: what a model is, read without importing torch."""

from __future__ import annotations

import functools
import hashlib
import json
import re
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from .errors import ModelError

FORMAT_VERSION = 1
CARD_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
CHIPS_FILE = "chips.safetensors"
ADAPTOR_FILE = "adaptor.safetensors"
NO_LEVELS = [1.0, 1.0, 1.0, 0.0, 0.0, 0.0]
LIGHT_FPN, LIGHT_UNET, PAIR_FPN, DETR = "LightFPN", "LightUnet", "PairFPN", "DETR"
# Every supported network's coarsest stride divides this, also in the half-size view.
STRIDE = 64


@dataclass(frozen=True)
class Tiling:
    """How a network wants a scene cut up. A block, alone and with its halo, is a multiple of `STRIDE`."""

    block: int
    halo: int
    fixed: bool  # every window must be the full block and halo
    grouped: int = 1  # so many fixed blocks each way are read and run together

    def on(self, device: str, int8: bool = False) -> Tiling:
        if self.fixed:
            return replace(self, grouped=4) if device == "cuda" else self
        # Integers leave memory for larger blocks, whose halos are a smaller share of the work.
        return replace(self, block=self.block * 3 // 2 // STRIDE * STRIDE) if int8 else self


@dataclass(frozen=True)
class ModelCard:
    name: str
    architecture: str
    encoder: str
    anchors: list[float]
    source_gsds: list[float]
    task: str = "landslide"
    mean: list[float] = field(default_factory=lambda: [0.485, 0.456, 0.406])
    std: list[float] = field(default_factory=lambda: [0.229, 0.224, 0.225])
    half_size_view: bool = False  # logits are the mean of two views, at the anchor and at half its resolution
    # Adaptation sets these two: a gain for each colour and then a shift down for each, and the logit that means 50%.
    levels: list[float] = field(default_factory=NO_LEVELS.copy)
    boundary: float = 0.0
    credits: list[str] = field(default_factory=list)
    licence: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    parent: str | None = None
    format_version: int = FORMAT_VERSION

    @property
    def is_convolutional(self) -> bool:
        """Whether a pixel's logit is known to depend on its surroundings alone."""
        is_unet = self.architecture == LIGHT_UNET or self.architecture.lower() in ("unet", "unetplusplus", "linknet")
        plain_unet = is_unet and re.match(r"(tu-)?resnet\d", self.encoder)
        return self.architecture in (LIGHT_FPN, PAIR_FPN) or bool(plain_unet)

    @property
    def tiling(self) -> Tiling:
        # Attention and global pooling tie other networks to about the window that they were trained on.
        return Tiling(1024, 96, fixed=False) if self.is_convolutional else Tiling(384, 64, fixed=True)

    @property
    def bands(self) -> int:
        return 6 if self.task == "damage" else 3

    def write(self, folder: Path) -> None:
        (folder / CARD_FILE).write_text(json.dumps(asdict(self), indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def read_card(folder: Path, task: str | None = None) -> ModelCard:
    for name in (CARD_FILE, WEIGHTS_FILE):
        if not (folder / name).is_file():
            raise ModelError(f"{folder} has no {name}; choose a model folder that Aftermap wrote.")
    try:
        fields = json.loads((folder / CARD_FILE).read_bytes())
        if fields["format_version"] > FORMAT_VERSION:
            raise ModelError(f"The model in {folder} was made by a newer Aftermap; upgrade the plugin to use it.")
        card = ModelCard(**fields)
        if (
            min(card.anchors) <= 0
            or min(card.std) <= 0
            or len(card.mean) != 3
            or len(card.std) != 3
            or len(card.levels) != 6
        ):
            raise ValueError("anchors and normalisation must be positive")
    except (ValueError, TypeError, KeyError) as error:
        raise ModelError(f"{folder / CARD_FILE} is damaged ({error}); copy the model folder again.") from error
    if task and card.task != task:
        raise ModelError(f"The model in {folder} is a {card.task} model; choose a {task} model.")
    return card


def fingerprint(folder: Path) -> str:
    stats = [(folder / name).stat() for name in (CARD_FILE, WEIGHTS_FILE)]
    return _digest(folder, *((each.st_ino, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in stats))


@functools.lru_cache(maxsize=16)
def _digest(folder: Path, *_stamps: object) -> str:
    return hashlib.sha256((folder / CARD_FILE).read_bytes() + (folder / WEIGHTS_FILE).read_bytes()).hexdigest()


def model_label(folder: Path, card: ModelCard) -> str:
    """How records and child models name a model: two with one name still differ."""
    return f"{card.name} ({fingerprint(folder)[:8]})"
