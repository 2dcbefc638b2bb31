"""The default order of review: what teaches most comes first."""

from __future__ import annotations

import zlib

import numpy as np

from ...core.products import AREA
from ...core.reviews import QUEUE
from .map_result import MapResult


def with_queue(result: MapResult) -> MapResult:
    """Number the unreviewed rows that have a score. Verdicts keep their numbers."""
    import pandas  # Only now, when a mapping run's peak of memory is over.

    fields = result.layer.fields
    scores = fields[result.product.score_field]
    rows = np.flatnonzero(~result.reviewed & np.isfinite(scores))
    # By the ID, so that copies of a result agree, and a row's luck stays the same from one refinement to the next.
    luck = np.array([zlib.crc32(name.encode()) for name in result.ids[rows].tolist()]) / 2**32
    if result.product.grades:
        orders = _for_grades(scores[rows], luck, result.record.threshold)
    else:
        orders = _for_outlines(scores[rows], np.nan_to_num(fields.get(AREA, scores)[rows]))
    numbers = np.full(len(result), np.nan)
    numbers[result.reviewed] = pandas.array(fields[QUEUE][result.reviewed], "Int64").to_numpy(float, na_value=np.nan)
    numbers[rows[_in_turns(orders)]] = np.arange(1, len(rows) + 1)
    return result.with_columns({QUEUE: pandas.array(numbers, "Int64")})


def _for_grades(scores: np.ndarray, luck: np.ndarray, threshold: float) -> list[np.ndarray]:
    """Order graded rows. Borderline ones place the threshold, and random ones reveal confident mistakes."""
    return [np.argsort(luck, kind="stable"), np.lexsort((luck, np.abs(scores - threshold)))]


def _for_outlines(scores: np.ndarray, areas: np.ndarray) -> list[np.ndarray]:
    """Order outlines. The largest show most of the real thing, and the large and doubtful most of the false area."""
    return [np.argsort(-areas * (1 - scores), kind="stable"), np.argsort(-areas, kind="stable")]


def _in_turns(orders: list[np.ndarray]) -> np.ndarray:
    """Take one row from each order in turn, and each row once."""
    turns = np.column_stack(orders).ravel()
    return turns[np.sort(np.unique(turns, return_index=True)[1])]
