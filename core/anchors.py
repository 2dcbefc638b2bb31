"""GSD anchoring (SCALAR, section 2.2): show the network the ground at a scale that it was trained at."""

from __future__ import annotations

import math
from collections.abc import Sequence

MOST_GROWTH = 2.0
# By preset. Centimetre imagery maps better when it shrinks past the paper's bound.
LEAST_ZOOM = {"quick": 0.0, "paper": 0.25}
# Resampling blurs, which costs more than a scale this close to the anchor does.
SAME_SCALE = 0.03


def nearest_anchor(gsd: float, anchors: Sequence[float]) -> float:
    return min(anchors, key=lambda anchor: abs(math.log(gsd / anchor)))


def zoom_to_anchor(gsd: float, anchor: float, preset: str = "quick") -> float:
    """Return the factor on an image's width."""
    zoom = min(max(gsd / anchor, LEAST_ZOOM[preset]), MOST_GROWTH)
    return 1.0 if abs(math.log(zoom)) < SAME_SCALE else zoom


def anchors_for(source_gsds: Sequence[float]) -> list[float]:
    """Return the sources' own GSDs, less those that training's random zoom already reaches from a finer one."""
    anchors: list[float] = []
    for gsd in sorted(source_gsds):
        if not anchors or gsd > 1.5 * anchors[-1]:
            anchors.append(gsd)
    return anchors
