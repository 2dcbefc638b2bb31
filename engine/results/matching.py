"""Decide which of several results' rows are the same feature, and which of them wins."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import shapely

from ...core.products import Grade
from ...core.result_store import REJECTED, Mark
from ...core.reviews import DRAWN, IMAGE_DATE, METHOD, REVIEW_TIME, REVIEWER
from ..vector.layers import mended_rows
from .map_result import MAPPED_AT, MapResult
from .outlines import best_pairs, bridged, overlaps, rest_of, true_rejections
from .views import Age, View

# Two buildings are one if they share this much of the smaller. Roofs lean differently from one image to the next.
_SAME_BUILDING = 0.2


@dataclass(eq=False)
class Claim:
    """What one input says of one feature: a row, or its rejection."""

    id: str
    shape: shapely.Geometry | None  # valid
    source: int  # the input's number, the oldest first
    row: int = -1  # among all the inputs' rows
    rejection: Mark | None = None
    is_verdict: bool = True
    is_drawn: bool = False
    grade: Grade | None = None
    reviewer: str | None = None
    time: str = ""  # of the verdict
    age: Age = ("", "")
    rank: tuple[Any, ...] = ()  # the greatest wins
    is_absorbed: bool = False  # a rejection of a row that a person's outline replaced
    # Filled in by matching:
    sources: set[int] = field(default_factory=set)  # the inputs that have it. One input's rows are distinct features
    beaten: list[Claim] = field(default_factory=list)
    is_cut: bool = False  # its shape is no longer its row's


def claims_of(results: Sequence[MapResult], by_date: bool) -> Iterator[Claim]:
    """Yield each row and each rejection, with its rank: a verdict, the latest first, and then the newest clear view."""
    start = 0
    for source, result in enumerate(results):
        product, fields = result.product, result.layer.fields
        names = fields[product.grade_field].tolist() if product.grades else [None] * len(result)
        grades = {name: product.grade_named(name) for name in set(names)}
        columns = [result.ids, mended_rows(result.layer.geometries), result.reviewed, result.stored[MAPPED_AT]]
        columns += [fields[name] for name in (METHOD, REVIEWER, REVIEW_TIME, IMAGE_DATE)]
        for row, values in enumerate(zip(names, *(column.tolist() for column in columns)), start):
            grade, name, shape, is_verdict, mapped_at, method, reviewer, time, day = values
            grade, age, is_drawn = (
                grades[grade],
                (by_date * (day or ""), mapped_at),
                is_verdict and method == DRAWN[METHOD],
            )
            claim = Claim(name, shape, source, row, None, is_verdict, is_drawn, grade, reviewer, time or "", age)
            # Between verdicts of one time, the worse grade is the safer.
            severity = len(product.grades) - product.grades.index(grade) if grade else 0
            is_clear = grade.analysed if grade else not product.grades
            claim.rank = (2, claim.time, severity, age, source) if is_verdict else (int(is_clear), age, source)
            yield claim
        start += len(result)
        true = {each.id for each in true_rejections(result)}
        for mark in result.marks_of(REJECTED):
            (shape,), time = mended_rows(np.array([shapely.from_wkb(mark.shape)])), mark.time or ""
            rank = (2, time, -1, ("", ""), source)
            is_absorbed = bool(mark.shape) and mark.id not in true
            yield Claim(
                mark.id,
                shape,
                source,
                -1,
                mark,
                True,
                False,
                None,
                mark.reviewer,
                time,
                rank=rank,
                is_absorbed=is_absorbed,
            )


def winners_by_id(claims: Iterator[Claim]) -> list[Claim]:
    """Return the winner of each ID, in the order in which the IDs come. A drawn outline outlives a regrading."""
    groups = defaultdict(list)
    for claim in claims:
        groups[claim.id].append(claim)
    winners = []
    for group in groups.values():
        winner, *winner_beats = sorted(group, key=lambda each: each.rank, reverse=True)
        winner.beaten = winner_beats
        winner.sources = {each.source for each in group if bool(each.rejection) == bool(winner.rejection)}
        if not (winner.is_drawn or winner.rejection) and (
            drawn := next((each for each in winner_beats if each.is_drawn), None)
        ):
            winner.shape, winner.is_drawn, winner.is_cut = drawn.shape, True, True
        winners.append(winner)
    return winners


def _shapes(claims: Sequence[Claim]) -> np.ndarray:
    return np.array([each.shape for each in claims], object)


def cut_by_newer_views(winners: Sequence[Claim], views: Sequence[Sequence[View]], slack: float) -> list[Claim]:
    """Take from the model's outlines the ground that a newer image saw clearly. Return those with nothing left."""
    claims, gone = [each for each in winners if not each.is_verdict], []
    tree = shapely.STRtree(_shapes(claims))
    for source, view in ((source, view) for source, own in enumerate(views) for view in own):
        shapely.prepare(view.ground)
        for claim in (claims[row] for row in np.sort(tree.query(view.ground, "intersects"))):
            if claim.shape and claim.age < view.age and source not in claim.sources:
                near = shapely.clip_by_rect(view.ground, *claim.shape.buffer(slack, quad_segs=1).bounds)
                rest = (
                    None
                    if view.ground.covers(claim.shape)
                    else rest_of(claim.shape, shapely.make_valid(near), slack, 0)
                )
                if rest is None:
                    gone.append(claim)
                elif rest is not claim.shape:
                    claim.shape, claim.is_cut = rest, True
    return list(dict.fromkeys(gone))


def beaten_by_overlap(winners: Sequence[Claim], is_graded: bool, slack: float) -> list[Claim]:
    """Let each claim yield to the higher ones of other inputs that lie on it. Return those with nothing left.

    A graded feature is whole or gone. An area keeps the part that no higher claim covers.
    """
    ranked = sorted(winners, key=lambda each: (each.is_drawn and not is_graded, each.rank), reverse=True)
    shapes, rivals = _shapes(ranked), defaultdict(list)
    for low, high in shapely.STRtree(shapes).query(shapes).T.tolist():
        if high < low and ranked[low].sources.isdisjoint(ranked[high].sources):
            rivals[low].append(ranked[high])
    gone: dict[Claim, None] = {}
    for low, claim in ((low, ranked[low]) for low in sorted(rivals)):
        assert claim.shape  # nosec B101: the tree skips rows without one
        shared = {each: claim.shape.intersection(each.shape).area for each in rivals[low] if each not in gone}
        for rival in sorted(shared, key=shared.__getitem__, reverse=True):
            if _is_same(claim, rival, shared[rival], is_graded):
                rival.beaten.append(claim)
                gone[claim] = None
                break
        else:
            cutting = [each for each, area in shared.items() if area and not (each.rejection and claim.is_verdict)]
            if is_graded or claim.rejection or not cutting:
                continue
            rest = rest_of(claim.shape, shapely.union_all(_shapes(cutting)), slack, 0 if claim.is_verdict else 0.3)
            if rest is None:
                max(cutting, key=shared.__getitem__).beaten.append(claim)
                gone[claim] = None
            elif rest is not claim.shape:
                claim.shape, claim.is_cut = rest, True
    return list(gone)


def _is_same(claim: Claim, rival: Claim, shared: float, is_graded: bool) -> bool:
    """Tell whether a claim is about the same feature as a higher one, and so yields to it whole."""
    assert claim.shape and rival.shape  # nosec B101
    if claim.rejection or rival.rejection:
        row, rejection = (rival, claim) if claim.rejection else (claim, rival)
        is_open = not (row.rejection or row.is_drawn or (row.is_verdict and rejection.is_absorbed))
        return is_open and shared >= shapely.area(row.shape) / 2
    return is_graded and shared >= _SAME_BUILDING * min(claim.shape.area, rival.shape.area)


def joined_at_seams(winners: Sequence[Claim], slack: float) -> list[Claim]:
    """Join the model's outlines that meet where one image's view ends and another's begins. Return those taken in."""
    claims = sorted((each for each in winners if not each.is_verdict), key=lambda each: each.rank, reverse=True)
    shapes, owner = _shapes(claims), {each: each for each in claims}
    for low, high in sorted(shapely.STRtree(shapes).query(shapes, "dwithin", slack).T.tolist()):
        older, newer = claims[low], claims[high]
        if high < low and older.age != newer.age and older.sources.isdisjoint(newer.sources):
            kept, taken = sorted((owner[older], owner[newer]), key=lambda each: each.rank, reverse=True)
            if kept is not taken:
                kept.shape, kept.is_cut = bridged(kept.shape, taken.shape, slack), True
                kept.beaten.append(taken)
                owner.update({each: kept for each, own in owner.items() if own is taken})
    return [each for each, own in owner.items() if own is not each]


def match_successors(kept: Sequence[Claim], erased: Sequence[Claim]) -> list[Claim]:
    """Give each erased claim to the row that now lies most on its place. Return those with no such row."""
    rows = [each for each in kept if not each.rejection]
    mine, theirs, shared = overlaps(_shapes(erased), _shapes(rows))
    successors = best_pairs(mine, np.arange(len(mine)), shared)
    for row, pair in successors.items():
        rows[theirs[pair]].beaten.append(erased[row])
    return [each for row, each in enumerate(erased) if row not in successors]
