"""Figures and grades as a mapper reads them."""

from __future__ import annotations

import math

from qgis.PyQt.QtCore import QLocale

from ..translation import tr
from .damage_sample import Estimate
from .layers import DAMAGED, DESTROYED, INTACT, NOT_ANALYSED, POSSIBLY_DAMAGED


def number(value: float, decimals: int = 0) -> str:
    return QLocale().toString(float(value), "f", decimals)


def rounded(value: float) -> str:
    """To at least two significant figures, so that a small amount never reads as none."""
    return number(value, max(0, 1 - math.floor(math.log10(value))) if value > 0 else 0)


def area(square_metres: float) -> str:
    if square_metres >= 1e6:
        return tr("{area} km²").format(area=rounded(square_metres / 1e6))
    if square_metres >= 1e4:
        return tr("{area} ha").format(area=rounded(square_metres / 1e4))
    return tr("{area} m²").format(area=number(square_metres))


def grade_name(grade: str | None) -> str:
    names: dict[str | None, str] = {
        DESTROYED: tr("Destroyed"),
        DAMAGED: tr("Damaged"),
        POSSIBLY_DAMAGED: tr("Possibly damaged"),
        INTACT: tr("No visible damage"),
        NOT_ANALYSED: tr("Not Analysed"),
    }
    return names.get(grade, tr("Other"))


def estimate_sentence(estimate: Estimate) -> str:
    text = tr(
        "From a checked random sample of {size}: about {damaged} of {population} analysed buildings are damaged "
        "or destroyed (95% interval {low} to {high})."
    )
    if estimate.gone:  # Rejected, or left behind when a part of the layer was exported.
        text += " " + tr("Gone from the layer, and counted as undamaged: {gone} of the {size}.")
    return text.format(**{name: number(value) for name, value in estimate._asdict().items()})
