"""The "Merge results" job: colleagues' copies, neighbouring scenes and later days become one result."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas
import shapely

from ...core.errors import InputError
from ...core.inputs.sources import file_name
from ...core.jobs.results import CHANGES, MergeOptions
from ...core.products import AREA
from ...core.progress import Progress
from ...core.provenance import PART
from ...core.result_store import SEEN, SWEPT
from ...core.reviews import DRAWN, ID, METHOD, NOTE
from ..output.outputs import Result, plan_outputs, write_results
from ..vector.layers import polygon_parts
from . import matching
from .changes import CONFLICT, KINDS, Change, all_beaten, changes_layer, changes_of, gone
from .map_result import MapResult, area_layer
from .matching import Claim
from .measures import remeasured, true_areas
from .outlines import slack_of
from .queue import with_queue
from .reading import read_result
from .views import in_crs, newest_on_top, views_of, with_refinement_time


def merge_results(options: MergeOptions, progress: Progress) -> dict[str, Any]:
    """Write one result from several, with the list of conflicts and changes, and return the figures."""
    results: list[MapResult] = []
    for number, source in enumerate(options.inputs, 1):
        results.append(result := read_result(source))
        name, first = file_name(source), results[0].product
        if result.product is not first:
            raise InputError(
                f"{name} holds {result.product.name}, and {file_name(options.inputs[0])} holds {first.name}; "
                "merge each kind by itself."
            )
        if number == 1:
            places = plan_outputs(options, product=first.name)
        if not result.analysed:
            progress.warn(f"{name} has no analysed area, so the merged one lacks its ground.")
        if PART in result.record.facts:
            progress.warn(f"{name} is filtered, so only the features that it shows were merged.")
        progress.advance(0.5 * number / len(options.inputs))
    merged, changes = merge(results)
    progress.advance(0.9)
    merged.record.facts["Merged from"] = ", ".join(sorted(map(file_name, options.inputs))) + "."
    merged.record.facts["Changes"] = _summary(changes)
    listed = Result(changes_layer(changes, merged.layer.crs), places[CHANGES], CHANGES)
    write_results([*with_queue(merged).outputs(places), listed], merged.record.to_text())
    progress.on_percent(100)
    counts = report_changes(merged, changes, progress)
    return merged.figures | {"conflicts": counts[CONFLICT], "changed": len(changes) - counts[CONFLICT]}


def report_changes(merged: MapResult, changes: Sequence[Change], progress: Progress) -> Counter[str]:
    """Log what a merge did, and return the number of each kind of change."""
    counts = Counter(each.kind for each in changes)
    progress.log(f"{len(merged):,} feature(s), with {merged.verdicts:,} verdict(s). Changes: {_summary(changes)}")
    if counts[CONFLICT]:
        progress.warn(
            f"Reviewers disagree {counts[CONFLICT]:,} time(s). The later verdict was kept; "
            f"the layer '{CHANGES}' has both."
        )
    return counts


def _summary(changes: Sequence[Change]) -> str:
    counts = Counter(each.kind for each in changes)
    return (", ".join(f"{counts[kind]:,} {words}" for kind, words in KINDS.items() if counts[kind]) or "None") + "."


def merge(results: Sequence[MapResult], by_date: bool = True) -> tuple[MapResult, list[Change]]:
    """Return the merged result, in the CRS of the oldest, and its changes. The order of the inputs does not matter.

    The newest is that of the latest image or, unless `by_date` and every image has a date, that of the latest run.
    """
    by_date = by_date and all(mark.time for each in results for mark in each.marks_of(SEEN))
    aged = [
        (max((by_date * (mark.time or ""), mark.id) for mark in each.marks_of(SEEN)), each)
        for each in map(with_refinement_time, results)
    ]
    aged.sort(key=lambda pair: (pair[0], _checksum(pair[1])))
    results = [in_crs(each, aged[0][1].layer.crs) for _, each in aged]
    pool, views = results[0].followed_by(results[1:]), [views_of(each, by_date) for each in results]
    is_graded, slack = bool(pool.product.grades), slack_of(pool.layer)

    winners = matching.winners_by_id(matching.claims_of(results, by_date))
    # A building that a later image does not show has not gone, but a landslide is only the ground that looks like one.
    erased = [] if is_graded else matching.cut_by_newer_views(winners, views, slack)
    winners = _without(winners, erased)
    winners = _without(winners, matching.beaten_by_overlap(winners, is_graded, slack))
    winners = _without(winners, [] if is_graded else matching.joined_at_seams(winners, slack))
    changes = list(map(gone, matching.match_successors(winners, erased)))

    oldest, ids = [number for number, (age, _) in enumerate(aged) if age == aged[0][0]], _lasting_ids(winners)
    changes += [change for each in winners for change in changes_of(each, ids[each], oldest)]
    marks = newest_on_top([view for own in views for view in own]) or [views[-1][0].mark._replace(shape=None)]
    marks += [each.rejection for each in winners if each.rejection]
    marks += {(mark.id, mark.shape): mark for each in results for mark in each.marks_of(SWEPT)}.values()
    merged = _rows(pool, [each for each in winners if not each.rejection], ids)
    record = replace(results[-1].record, facts=dict(results[-1].record.facts))
    record.warnings = list(dict.fromkeys(text for each in results for text in each.record.warnings))
    return replace(merged, record=record, analysed=_united_areas(results), marks=marks), changes


def _checksum(result: MapResult) -> bytes:
    """Return what puts inputs of one age in an order that is their own."""
    columns = [shapely.to_wkb(result.layer.geometries), *result.layer.fields.values()]
    return hashlib.sha256(ascii([result.marks, *(column.tolist() for column in columns)]).encode()).digest()


def _without(claims: list[Claim], gone: Sequence[Claim]) -> list[Claim]:
    dropped = set(gone)
    return [each for each in claims if each not in dropped]


def _lasting_ids(winners: Sequence[Claim]) -> dict[Claim, str]:
    """Return each winner's ID. A model's new row takes that of the largest row of an earlier map that it replaces."""
    ids = {}
    for winner in winners:
        earlier = [each for each in winner.beaten if min(each.sources, default=each.source) < min(winner.sources)]
        largest = max(earlier, key=lambda each: shapely.area(each.shape), default=winner)
        ids[winner] = winner.id if winner.is_verdict else largest.id
    return ids


def _rows(pool: MapResult, winners: Sequence[Claim], ids: dict[Claim, str]) -> MapResult:
    """Return the winners' rows. A note or a user's own field that one lacks comes from the rows that it replaces."""
    own = np.array([each.row for each in winners], int)
    merged, is_cut = pool.take(own), np.array([each.is_cut for each in winners], bool)
    merged.layer.fields[ID] = np.array([ids[each] for each in winners], object)
    merged.layer.geometries[is_cut] = [each.shape for each in winners if each.is_cut]
    merged.layer.fields[METHOD][[each.is_drawn for each in winners] or slice(0)] = DRAWN[METHOD]
    pairs = [(place, other.row) for place, each in enumerate(winners) for other in all_beaten(each) if other.row >= 0]
    places, others = np.array(pairs[::-1], int).reshape(-1, 2).T
    product = pool.product
    ours = {*product.review_fields, product.score_field, AREA} - {NOTE}
    for name, column in pool.layer.fields.items():
        if name not in ours and (is_null := pandas.isna(column)).any():
            rows, helps = own.copy(), is_null[own[places]] & ~is_null[others]
            rows[places[helps]] = others[helps]
            merged.layer.fields[name] = column[rows]
    return remeasured(merged, is_cut)


def _united_areas(results: Sequence[MapResult]) -> Any:
    known = [each.analysed.geometries for each in results if each.analysed]
    if not known:
        return None
    parts, like = polygon_parts(np.array([shapely.union_all(np.concatenate(known))])), results[0].layer
    return area_layer(parts, true_areas(parts, like), like)
