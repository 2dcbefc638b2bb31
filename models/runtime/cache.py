"""The cache folder, for files that Aftermap can make again."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs

from ...core.errors import OutputError

_KEPT = 12


def cache_folder(name: str) -> Path:
    """Return the cache's folder of that name, which then exists."""
    folder = Path(os.environ.get("AFTERMAP_CACHE") or platformdirs.user_cache_dir("aftermap", appauthor=False)) / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(
            f"{folder} cannot be created; set the variable AFTERMAP_CACHE to a writable folder."
        ) from error
    return folder


def cached_entry(name: str, made_from: bytes, fill: Callable[[Path], object]) -> Path:
    """Return an intact cached folder for `made_from`, or have `fill` write a new one.

    An entry counts only while it holds a file named after its checksum. So a damaged or unfinished one is passed over,
    and nothing is renamed or replaced, which Windows refuses while a virus scanner or another run reads it.
    """
    cache, key = cache_folder(name), hashlib.sha256(made_from).hexdigest()[:24]
    for entry in cache.glob(f"{key}-*"):
        with suppress(OSError):
            if _checksum_file(entry).exists():
                os.utime(entry)
                return entry
    with suppress(OSError):  # Another run may be clearing it too.
        for old in sorted(cache.iterdir(), key=os.path.getmtime)[:-_KEPT]:
            shutil.rmtree(old, ignore_errors=True)
    entry = cache / f"{key}-{uuid.uuid4().hex[:8]}"
    entry.mkdir()
    fill(entry)
    _checksum_file(entry).touch()
    return entry


def _checksum_file(entry: Path) -> Path:
    digest = hashlib.sha256()
    for file in sorted(entry.iterdir()):
        if file.suffix != ".sha256":
            with file.open("rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
    return entry / f"{digest.hexdigest()[:24]}.sha256"
