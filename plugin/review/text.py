"""What the review panel says about a feature, and about how far the review has come."""

from __future__ import annotations

from qgis.core import QgsFeature

from ...core.products import AREA
from ...core.reviews import MODEL_GRADE, REVIEW_TIME, REVIEWED, REVIEWER, is_reviewed
from ...processing_provider.results.layers import grade_of, value_of
from ...processing_provider.results.wording import area, estimate_sentence, grade_name, number
from ...processing_provider.translation import tr
from .outline_tool import OutlineTool
from .queue import score_of
from .session import ReviewSession


def describe_subject(session: ReviewSession) -> str:
    """Say what the next key will judge."""
    if selected := session.selected:
        return tr("{count} selected. One key judges them all.").format(count=number(len(selected)))
    if (feature := session.current) is not None:
        return _describe_feature(feature, session)
    if session.sweep and (cell := session.sweep.current) is not None:
        is_done = cell in session.sweep.done
        return tr("This cell is done.") if is_done else tr("Outline what is missing in this cell, then press Enter.")
    return tr("Click a feature, or press → for the next.") if session.left else ""


def _describe_feature(feature: QgsFeature, session: ReviewSession) -> str:
    product, reviewed = session.product, is_reviewed(feature[REVIEWED])
    has_grade = product.grades and session.can_confirm(feature)
    parts = [grade_name(grade_of(feature, product)) if has_grade else tr(product.wording.singular)]
    if isinstance(size := value_of(feature, AREA), float):
        parts.append(area(size))
    if not session.sampling:  # The model's answer would sway the verdict, and so the estimate.
        if (score := score_of(feature, product)) is not None:
            parts.append(tr(product.wording.score).format(score=number(score, 2)))
        if has_grade and (own := product.grade_named(value_of(feature, MODEL_GRADE))) not in (
            None,
            grade_of(feature, product),
        ):
            parts.append(tr("the model said {grade}").format(grade=grade_name(own)))
    if product.grades and not has_grade:
        parts.append(tr("give it a grade"))
    elif reviewed:
        who, when = value_of(feature, REVIEWER), str(value_of(feature, REVIEW_TIME) or "")[:10]
        parts.append(tr("reviewed by {who} on {when}").format(who=who, when=when) if who and when else tr("reviewed"))
    return ", ".join(parts)


def describe_outlining(tool: OutlineTool) -> str:
    if tool.download_percent is not None:
        return tr("Downloading the model for outlines, once: {percent}%").format(percent=number(tool.download_percent))
    if tool.clicks and not tool.is_answered:
        return tr("Outlining…")
    if tool.clicks and not tool.has_outline:
        return tr("No outline yet. Click again, or zoom in.")
    if tool.clicks:
        return tr("A click adds to the outline, and a right click takes from it.")
    return tr("Click what was missed.") if tool.is_encoded else tr("Click what was missed. Preparing the view…")


def describe_progress(session: ReviewSession) -> str:
    if not session.ready:
        return tr("Reading the result…")
    sentences = [_progress(session)]
    if session.rejected and not session.sampling:
        sentences.append(tr("{count} rejected.").format(count=number(session.rejected)))
    if session.sampling and session.layer.subsetString():
        sentences.append(tr("A filtered layer gives no total."))
    if session.layer.isModified():
        sentences.append(tr("Not saved yet."))
    return " ".join(sentences)


def _progress(session: ReviewSession) -> str:
    if sweep := session.sweep:
        return tr("{done} of {count} cells done.").format(done=number(len(sweep.done)), count=number(len(sweep.cells)))
    if session.sampling:
        if not session.order:
            return tr("Draw a sample and check all of it, for a total with a 95% interval.")
        if estimate := session.estimate():
            return estimate_sentence(session.product, estimate)
    count, left = len(session.order), session.left
    if not count:
        return tr("There is nothing to review.")
    return tr("{done} of {count} reviewed.").format(done=number(count - left), count=number(count))
