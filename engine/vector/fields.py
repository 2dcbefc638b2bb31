"""Field names that every format can hold. A Shapefile allows ten bytes, and only GeoJSON tells names apart by case."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable

_SHAPEFILE_NAME_BYTES = 10


def _cut(name: str, length: int = _SHAPEFILE_NAME_BYTES) -> str:
    return name.replace(":", "_").encode()[:length].decode(errors="ignore")


def shapefile_key(name: str) -> str:
    """Return a key that two names share if a Shapefile would take them for one field."""
    return _cut(name).lower()


def spare_name(name: str, taken: Iterable[str]) -> str:
    """Return a name such as `reviewed_1`: like `name`, and free in every format."""
    keys = set(map(shapefile_key, taken))
    endings = (f"_{number}" for number in itertools.count(1))
    candidates = (_cut(name, _SHAPEFILE_NAME_BYTES - len(ending)) + ending for ending in endings)
    return next(candidate for candidate in candidates if shapefile_key(candidate) not in keys)


def distinct_names(names: Collection[str], is_shapefile: bool) -> list[str]:
    """Return the names to write these fields under."""
    chosen: list[str] = []
    for name in names:
        wanted = _cut(name) if is_shapefile else name
        is_free = wanted and wanted.lower() not in map(str.lower, chosen)
        chosen.append(wanted if is_free else spare_name(name, [*chosen, *names]))
    return chosen
