"""Sort dropped imagery into before and after, where its names or dates tell."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from qgis.core import QgsRasterLayer

from ...core.inputs.dates import date_in_name, date_in_tags, side_of_event
from ...core.model_card import AFTER, BEFORE
from ...processing_provider.algorithms.rasters import open_dataset, raster_of
from ...processing_provider.web.layers import is_remote
from .imagery import is_web, shared_part

Group = list[QgsRasterLayer]
_SIDES = {BEFORE: date.min, AFTER: date.max}  # so that they sort as dates do


def by_date(layers: Sequence[QgsRasterLayer]) -> tuple[Group, Group] | None:
    """Return the layers from before and those from after. None unless each tells, since a guess would look right."""
    clues: list[Callable[[QgsRasterLayer], Any]] = [
        lambda layer: _SIDES.get(side_of_event(layer.name()) or side_of_event(_folder(layer)) or ""),
        lambda layer: _SIDES.get(side_of_event(_folder(layer)) or ""),
        lambda layer: date_in_name(layer.name()) or _date_in_file(layer) or date_in_name(_folder(layer)),
    ]
    for clue in clues:
        days = list(map(clue, layers))
        if None in days or len(distinct := sorted(set(days))) < 2:
            continue
        last_before = max(zip(distinct, distinct[1:]), key=lambda gap: gap[1] - gap[0])[0]
        before, after = ([each for each, day in zip(layers, days) if (day > last_before) == late] for late in (0, 1))
        # Neighbouring tiles of one survey can be days apart.
        if last_before == date.min or show_same_ground(before, after):
            return before, after
    return None


def show_same_ground(first: Group, second: Group) -> bool:
    """Tell whether two groups are two dates of a place, rather than neighbouring tiles that share a strip."""
    return shared_part(first, second) > 0.5


def is_named_before(layer: QgsRasterLayer) -> bool:
    return side_of_event(layer.name()) == BEFORE


def _first_file(layer: QgsRasterLayer) -> str:
    if is_web(layer):
        return ""
    parts = raster_of(layer).parts if layer.isValid() else ()
    return parts[0].path if parts else layer.source()


def _folder(layer: QgsRasterLayer) -> str:
    return Path(_first_file(layer)).parent.name


def _date_in_file(layer: QgsRasterLayer) -> date | None:
    file = _first_file(layer)
    dataset = file and not is_remote(file) and open_dataset(file)
    tags = {**(dataset.GetMetadata("IMAGERY") or {}), **dataset.GetMetadata()} if dataset else {}
    return date_in_tags(tags) or date_in_name(Path(file).name)
