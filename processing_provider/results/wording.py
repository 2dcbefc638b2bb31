"""Figures and grades as a mapper reads them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from qgis.PyQt.QtCore import QLocale

from ...core.products import Grade, Product
from ...core.summary.phrases import Phrases
from ..translation import tr
from .sample import Estimate


def number(value: float, decimals: int = 0) -> str:
    return QLocale().toString(float(value), "f", decimals)


PHRASES = Phrases(tr, number)
area, rounded = PHRASES.area, PHRASES.rounded


def grade_name(grade: Grade | None) -> str:
    return tr(grade.name) if grade else tr("Other")


def shown_grades(product: Product, counts: Counter[Grade | None]) -> list[Grade | None]:
    """List the grades that totals and legends show. None stands for any other value in the field."""
    grades: list[Grade | None] = [grade for grade in product.grades if counts[grade] or grade.shown_at_zero]
    return [*grades, None] if product.grades and counts[None] else grades


def grade_counts(product: Product, counts: Counter[Grade | None]) -> list[str]:
    """Write a sentence for each grade, unbroken: a line that ended in "Not" would make the next begin "Analysed: 0"."""
    sentences = (f"{grade_name(grade)}: {number(counts[grade])}." for grade in shown_grades(product, counts))
    return [sentence.replace(" ", "\N{NO-BREAK SPACE}") for sentence in sentences]


def warning_lines(warnings: Iterable[str]) -> list[str]:
    return [tr("Warning: {text}").format(text=text) for text in dict.fromkeys(warnings)]


def estimate_sentence(product: Product, estimate: Estimate) -> str:
    text = tr(product.wording.estimate)
    if estimate.gone:  # Rejected, or left behind when a part of the layer was exported.
        text += " " + tr("Gone from the layer, and counted as not affected: {gone} of the {size}.")
    return text.format(**{name: number(value) for name, value in estimate._asdict().items()})
