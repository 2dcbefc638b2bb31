"""How inputs are named in messages and records. Standard library only."""

from __future__ import annotations

from pathlib import Path

from ..models.errors import InputError


def file_name(source: str) -> str:
    """Without the folder or the query, which can hold a person's name or a key."""
    return Path(source.partition("?")[0] if "://" in source else source).name


def unreadable_raster(source: str) -> InputError:
    is_plain_path = ":" not in source[2:] and not source.startswith("/vsi")
    if is_plain_path and not Path(source).exists():
        return InputError(f"{source} does not exist; check the path, and that its drive is connected.")
    return InputError(
        f"{file_name(source)} is damaged, incomplete or not a raster; copy it again, or export it as a GeoTIFF."
    )
