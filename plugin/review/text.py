"""What the review panel says about a feature, and about how far the review has come."""

from __future__ import annotations

from qgis.core import QgsFeature

from ...processing_provider.results.layers import grade_of, is_reviewed
from ...processing_provider.results.wording import area, estimate_sentence, grade_name, number
from ...processing_provider.translation import tr
from .session import ReviewSession


def describe_feature(feature: QgsFeature, graded: bool) -> str:
    values = feature.attributeMap()
    parts = [grade_name(grade_of(feature)) if graded else tr("Landslide")]
    if isinstance(size := values.get("area_m2"), float):
        parts.append(area(size))
    if isinstance(score := values["dmg_score" if graded else "confidence"], float):
        parts.append(
            (tr("damage score {score}") if graded else tr("confidence {score}")).format(score=number(score, 2))
        )
    return ", ".join([*parts, tr("reviewed")] if is_reviewed(feature) else parts)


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
            return tr("Draw a sample and check all of it, for a damaged total with a 95% interval.")
        if estimate := session.estimate():
            return estimate_sentence(estimate)
    count, left = len(session.order), session.left
    if not count:
        return tr("There is nothing to review.")
    return tr("{done} of {count} reviewed.").format(done=number(count - left), count=number(count))
