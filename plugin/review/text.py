"""What the review panel says about a feature, and about how far the review has come."""

from __future__ import annotations

from qgis.core import QgsFeature

from ...core.products import AREA, Product
from ...core.reviews import REVIEWED, is_reviewed
from ...processing_provider.results.layers import grade_of
from ...processing_provider.results.wording import area, estimate_sentence, grade_name, number
from ...processing_provider.translation import tr
from .session import ReviewSession


def describe_feature(feature: QgsFeature, product: Product) -> str:
    values = feature.attributeMap()
    parts = [grade_name(grade_of(feature, product)) if product.grades else tr(product.wording.singular)]
    if isinstance(size := values.get(AREA), float):
        parts.append(area(size))
    if isinstance(score := values[product.score_field], float):
        parts.append(tr(product.wording.score).format(score=number(score, 2)))
    return ", ".join([*parts, tr("reviewed")] if is_reviewed(values[REVIEWED]) else parts)


def describe_progress(session: ReviewSession) -> str:
    if not session.ready:
        return tr("Reading the result…")
    sentences = [_progress(session)]
    if session.sampling and session.layer.subsetString():
        sentences.append(tr("A filtered layer gives no total."))
    if session.layer.isModified():
        sentences.append(tr("Not saved yet."))
    return " ".join(sentences)


def _progress(session: ReviewSession) -> str:
    if session.sampling:
        if not session.order:
            return tr("Draw a sample and check all of it, for a total with a 95% interval.")
        if estimate := session.estimate():
            return estimate_sentence(session.product, estimate)
    count, left = len(session.order), session.left
    if not count:
        return tr("There is nothing to review.")
    return tr("{done} of {count} reviewed.").format(done=number(count - left), count=number(count))
