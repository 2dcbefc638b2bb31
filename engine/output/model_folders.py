"""Writing a model folder whole."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...core.destinations import staged, writing
from ...core.model_card import ADAPTOR_FILE, CARD_FILE, CHIPS_FILE

REPORT_FILE = "adaptation.html"


@contextmanager
def new_model_folder(folder: Path) -> Iterator[Path]:
    """A private folder whose files replace those of the model in `folder` on success."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    with staged(folder / CARD_FILE, stale=(CHIPS_FILE, ADAPTOR_FILE, REPORT_FILE)) as twin:
        yield twin.parent
