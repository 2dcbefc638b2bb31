"""The list of what a merge changed, and of where people disagree."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyproj
import shapely

from ...core.reviews import ID
from ..vector.layers import Layer
from .matching import Claim

# The values of the field `change`, with their words in a summary.
KINDS = {
    "conflict": "conflict(s) between reviewers",
    "recheck": "to check again on the newer image",
    "rejected": "rejected",
    "regraded": "with another grade",
    "reshaped": "with another outline",
    "new": "new",
    "gone": "no longer seen",
}
CONFLICT, RECHECK, REJECTED, REGRADED, RESHAPED, NEW, GONE = KINDS
_SAME_OUTLINE = 0.8  # IoU


class Change(NamedTuple):
    id: str
    kind: str
    was: str | None
    now: str | None
    shape: shapely.Geometry | None


def all_beaten(winner: Claim) -> list[Claim]:
    """Return every claim that yielded to this one, or to one that did."""
    return [each for beaten in winner.beaten for each in (beaten, *all_beaten(beaten))]


def changes_of(winner: Claim, feature_id: str, oldest: Collection[int]) -> Iterator[Change]:
    """Yield what became of one feature. `oldest` are the inputs that hold the earliest map."""
    beaten, now = all_beaten(winner), _described(winner)
    disputed = {_described(each): each for each in beaten if each.is_verdict and _disagrees(each, winner)}
    for was, each in disputed.items():
        yield Change(feature_id, CONFLICT, was, now, each.shape)
    rows = sorted((each for each in beaten if not each.rejection), key=lambda each: (each.age, each.source))
    models = [each for each in rows if not each.is_verdict]
    if disputed or (winner.rejection and (winner.is_absorbed or not rows)):
        return
    if winner.rejection:
        yield Change(feature_id, REJECTED, _described(rows[0]), now, rows[0].shape)
    elif not winner.sources.issuperset(oldest) and not any(
        each.source in oldest for each in rows if each.id != winner.id
    ):
        yield Change(feature_id, NEW, None, now, winner.shape)
    elif winner.is_verdict and models and models[-1].age > winner.age and _contradicts(models[-1], winner):
        yield Change(feature_id, RECHECK, now, _described(models[-1]), winner.shape)
    elif models and models[0].age <= winner.age and models[0].grade != winner.grade:
        yield Change(feature_id, REGRADED, _described(models[0]), now, winner.shape)
    elif models and (winner.is_drawn or not winner.grade) and _iou(models[0], winner) < _SAME_OUTLINE:
        yield Change(feature_id, RESHAPED, _described(models[0]), now, winner.shape)


def gone(claim: Claim) -> Change:
    return Change(claim.id, GONE, _described(claim), None, claim.shape)


def _disagrees(loser: Claim, winner: Claim) -> bool:
    if loser.rejection or winner.rejection:
        return bool(loser.rejection) != bool(winner.rejection) and not (loser.is_absorbed or winner.is_absorbed)
    is_redrawn = loser.is_drawn and loser.id == winner.id and _iou(loser, winner) < _SAME_OUTLINE
    return is_redrawn or (loser.grade != winner.grade and loser.grade is not None)


def _contradicts(newer: Claim, verdict: Claim) -> bool:
    """Tell whether a newer image shows damage, or shows anything, where the person saw none."""
    if not (newer.grade and verdict.grade and newer.grade.analysed):
        return False
    return not verdict.grade.analysed or bool(newer.grade.affected and not verdict.grade.flagged)


def _iou(first: Claim, second: Claim) -> float:
    if first.shape is None or second.shape is None:
        return float(first.shape is second.shape)
    return first.shape.intersection(second.shape).area / first.shape.union(second.shape).area


def _described(claim: Claim) -> str:
    """Return such words as "Damaged (Ana, 2023-02-08T10:00:00Z)" or "Mapped (model, 2023-02-07)"."""
    plain = "Drawn" if claim.is_drawn else "Confirmed" if claim.is_verdict else "Mapped"
    what = "Rejected" if claim.rejection else claim.grade.name if claim.grade else plain
    who = (claim.reviewer or "a person", claim.time) if claim.is_verdict else ("model", claim.age[0])
    return f"{what} ({', '.join(filter(None, who))})"


def changes_layer(changes: Sequence[Change], crs: pyproj.CRS | None) -> Layer:
    """Return the changes as a layer, the conflicts first."""
    ordered = sorted(changes, key=lambda each: list(KINDS).index(each.kind))
    *columns, shapes = (np.array([each[index] for each in ordered], object) for index in range(len(Change._fields)))
    return Layer(shapes, dict(zip((ID, "change", "was", "now"), columns)), crs)
