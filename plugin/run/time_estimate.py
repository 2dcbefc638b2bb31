"""How long a run will take: as on a two-core laptop, as this computer's last large run did, or as it is going."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import cache

from qgis.core import QgsSettings

from ...core.anchors import nearest_anchor, zoom_to_anchor
from ...core.jobs.common import RESOURCES
from ...core.products import Goal
from ...processing_provider.results.wording import number
from ...processing_provider.translation import tr
from .imagery import Measures

_START_SECONDS = 2
# Below this, a run's time is mostly the engine's start.
_TELLING_MEGAPIXELS = 15
# Before this, a run is starting the engine or calibrating, at another pace than it maps.
_STEADY_PERCENT, _TELLING_SECONDS = 6, 3


@cache
def _anchors(model: str) -> list[float]:
    return json.loads((RESOURCES / "models" / model / "model.json").read_text(encoding="utf-8"))["anchors"]


def megapixels(goal: Goal, measures: Measures) -> float:
    """Count the pixels that the model will see: a drone's centimetres are shrunk first."""
    anchor = nearest_anchor(measures.metres, _anchors(goal.model)) if goal.model else measures.metres
    passes = 2 if goal.before and not goal.paired else 1
    return passes * measures.square_metres / (measures.metres / zoom_to_anchor(measures.metres, anchor)) ** 2 / 1e6


def expected_seconds(goal: Goal, size: float) -> float:
    pace = QgsSettings().value(f"aftermap/seconds_a_megapixel/{goal.job}", goal.seconds_a_megapixel, float)
    return _START_SECONDS + size * pace


def learn_pace(goal: Goal, size: float, seconds: float) -> None:
    if size >= _TELLING_MEGAPIXELS:
        pace = max(seconds - _START_SECONDS, seconds / 2) / size
        QgsSettings().setValue(f"aftermap/seconds_a_megapixel/{goal.job}", pace)


def seconds_left(marks: Sequence[tuple[float, float]]) -> float | None:
    """Return how long a run still needs, from the times at which it reached each percentage. None while unclear."""
    steady = [mark for mark in marks if mark[1] >= _STEADY_PERCENT]
    if not steady:
        return None
    (first, start), (last, percent) = steady[0], steady[-1]
    if last - first < _TELLING_SECONDS or percent - start < 1:
        return None
    return (100 - percent) * (last - first) / (percent - start)


def roughly(seconds: float) -> str:
    if seconds < 55:
        return tr("about {count} s").format(count=number(max(5, 5 * round(seconds / 5))))
    if seconds < 5400:
        return tr("about {count} min").format(count=number(seconds / 60))
    return tr("about {count} h").format(count=number(seconds / 3600, 1))
