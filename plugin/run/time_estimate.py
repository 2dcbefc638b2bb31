"""How long a run will take: at first as on a two-core laptop, then as this computer's last large run did."""

from __future__ import annotations

import json
from functools import cache

from qgis.core import QgsSettings

from ...core.anchors import nearest_anchor, zoom_to_anchor
from ...core.jobs.common import RESOURCES
from ...processing_provider.results.wording import number
from ...processing_provider.translation import tr
from .imagery import Measures

LANDSLIDES, DAMAGE = "aftermap:map_landslides", "aftermap:assess_damage"
_SECONDS_A_MEGAPIXEL = {LANDSLIDES: 0.2, DAMAGE: 0.45}
_START_SECONDS, _ADAPT_SECONDS = 2, 60
_DAMAGE_METRES = 0.5
# Below this, a run's time is mostly the engine's start.
_TELLING_MEGAPIXELS = 15


@cache
def _landslide_anchors() -> list[float]:
    return json.loads((RESOURCES / "models" / "landslide" / "model.json").read_text(encoding="utf-8"))["anchors"]


def megapixels(algorithm: str, measures: Measures) -> float:
    """As the model sees them: a drone's centimetres are shrunk first."""
    anchor = nearest_anchor(measures.metres, _landslide_anchors()) if algorithm == LANDSLIDES else _DAMAGE_METRES
    return measures.square_metres / (measures.metres / zoom_to_anchor(measures.metres, anchor)) ** 2 / 1e6


def _setting(algorithm: str) -> str:
    return f"aftermap/seconds_a_megapixel/{algorithm.partition(':')[2]}"


def expected_seconds(algorithm: str, size: float, adapt: bool) -> float:
    pace = QgsSettings().value(_setting(algorithm), _SECONDS_A_MEGAPIXEL[algorithm], float)
    return _START_SECONDS + size * pace + _ADAPT_SECONDS * (adapt and algorithm == LANDSLIDES)


def learn_pace(algorithm: str, size: float, seconds: float) -> None:
    if size >= _TELLING_MEGAPIXELS:
        QgsSettings().setValue(_setting(algorithm), max(seconds - _START_SECONDS, seconds / 2) / size)


def roughly(seconds: float) -> str:
    if seconds < 55:
        return tr("about {count} s").format(count=number(max(5, 5 * round(seconds / 5))))
    if seconds < 5400:
        return tr("about {count} min").format(count=number(seconds / 60))
    return tr("about {count} h").format(count=number(seconds / 3600, 1))
