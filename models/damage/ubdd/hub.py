"""Finds a public model's files on this computer, or downloads them from the Hugging Face hub."""

from __future__ import annotations

import io
import re
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, snapshot_download, try_to_load_from_cache
from tqdm import tqdm

from ....core.errors import Cancelled, ModelError
from ....core.progress import Progress
from ...runtime.cache import cache_folder
from .hub_models import REVISIONS, folder_name

# transformers reads the second with torch's weights-only loader. It is fetched only where the first is lacking.
_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_SETTINGS = ["*.json", "*.txt", "*.model"]


def locate(name: str, progress: Progress) -> Path:
    """Return the files of a model given by its path or its hub id, downloading what this computer lacks."""
    if Path(name).exists():
        return Path(name)
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) or name.endswith(".pth"):
        raise ModelError(f"{name} does not exist; give a model's folder, or a hub id such as facebook/dinov2-small.")
    carried = cache_folder("models") / folder_name(name)
    if (carried / "config.json").exists():
        return carried
    revision = REVISIONS.get(name, "main")
    for weights in _WEIGHTS:
        cached = try_to_load_from_cache(name, weights, revision=revision)
        if isinstance(cached, str) and _has_settings(Path(cached).parent):
            return Path(cached).parent
    try:
        return _download(name, revision, progress)
    except Cancelled:
        raise
    except Exception as error:  # The hub's client passes on whatever its HTTP library raises.
        raise ModelError(
            f"The model {name} is not on this computer, and could not be downloaded ({type(error).__name__}); "
            f"connect to the internet, or copy its files from a connected computer into {carried}."
        ) from error


def _has_settings(folder: Path) -> bool:
    """Tell whether a cached model has its processor's files. Another program may have fetched only the network."""
    config = folder / "config.json"
    if not (config.is_file() and any(folder.glob("*processor_config.json"))):
        return False
    return b"text_config" not in config.read_bytes() or (folder / "tokenizer_config.json").is_file()


def _download(name: str, revision: str, progress: Progress) -> Path:
    offered = snapshot_download(
        name, revision=revision, allow_patterns=[*_SETTINGS, *_WEIGHTS], dry_run=True, tqdm_class=_listener(None)
    )
    sizes = {file.filename: file.file_size or 0 for file in offered}
    weights = next((file for file in _WEIGHTS if file in sizes), None)
    if weights is None:
        raise FileNotFoundError(_WEIGHTS[0])
    progress.log(f"Downloading {name}: {sizes[weights] / 1e6:,.0f} MB. This happens once.")
    for file in sizes.keys() - set(_WEIGHTS):
        progress.check()
        hf_hub_download(name, file, revision=revision, tqdm_class=_listener(None))
    # Last, since its presence is the sign of a whole download.
    return Path(hf_hub_download(name, weights, revision=revision, tqdm_class=_listener(progress))).parent


def _listener(progress: Progress | None) -> Any:
    class Listener(tqdm):
        def __init__(self, *arguments: Any, name: str = "", **settings: Any) -> None:
            super().__init__(*arguments, **settings | {"file": io.StringIO(), "disable": False})

        def update(self, n: float | None = 1) -> None:
            super().update(n)
            if progress and self.total:
                progress.advance(self.n / self.total)

    return Listener
