"""A model folder that can travel to a cluster's workers, which may not see this computer's disk."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from ...core.model_card import CHIPS_FILE, ModelCard, model_label
from .cache import cached_entry

Folder = TypeVar("Folder", bound="ModelFolder")


@dataclass(frozen=True)
class ModelFolder:
    folder: Path
    card: ModelCard  # the folder's own, or that with a scene's calibration

    @property
    def credit(self) -> str:
        """Return the model's name and licence, for a result's provenance."""
        return f"{model_label(self.folder, self.card)}. Terms: {self.card.licence or 'not stated'}."

    def __reduce__(self) -> tuple[Any, ...]:
        files = [file for file in self.folder.iterdir() if file.suffix in (".json", ".safetensors")]
        return _arrive, (
            type(self),
            {file.name: file.read_bytes() for file in sorted(files) if file.name != CHIPS_FILE},
            self.card,
        )


def _arrive(kind: type[Folder], files: dict[str, bytes], card: ModelCard) -> Folder:
    def unpack(folder: Path) -> None:
        for name, content in files.items():
            (folder / name).write_bytes(content)

    folder = cached_entry("received", b"".join(files.values()), unpack)
    return kind(folder, card)
