"""Refuse a long run at its start, not at its end, if its results will not fit."""

from __future__ import annotations

import shutil
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ...core.errors import OutputError

_SMALLEST_RUN = 2 * 10**6


def check_free_space(outputs: Sequence[Path], expected_bytes: float = 0) -> None:
    """Refuse outputs of `expected_bytes` in all that their drives, or the temporary folder's, cannot hold."""
    folders = {next(each for each in path.absolute().parents if each.exists()) for path in outputs}
    scratch = Path(tempfile.gettempdir())
    needs: Counter[int] = Counter()
    for drive in {folder.stat().st_dev for folder in folders}:
        needs[drive] += round(expected_bytes) + _SMALLEST_RUN
    needs[scratch.stat().st_dev] += round(expected_bytes) + _SMALLEST_RUN
    # An existing GeoPackage is edited in a copy, and SQLite keeps a journal of it while that is written back.
    for path in set(outputs):
        if path.suffix.lower() == ".gpkg" and path.exists():
            for place in (path, scratch):
                needs[place.stat().st_dev] += path.stat().st_size
    for folder in (*folders, scratch):
        needed, free = needs[folder.stat().st_dev], shutil.disk_usage(folder).free
        if needed > free:
            raise OutputError(
                f"This run needs about {needed / 1e6:,.0f} MB on the drive of {folder}, which has {free / 1e6:,.0f} MB "
                "free; free some space, or map a smaller area."
            )
