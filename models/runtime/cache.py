"""Where Aftermap keeps what it can make again."""

import os
from pathlib import Path

import platformdirs

from ...core.errors import OutputError


def cache_folder(name: str) -> Path:
    folder = Path(os.environ.get("AFTERMAP_CACHE") or platformdirs.user_cache_dir("aftermap", appauthor=False)) / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(
            f"{folder} cannot be created; set the variable AFTERMAP_CACHE to a writable folder."
        ) from error
    return folder
