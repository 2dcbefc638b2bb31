"""The fields that identify a feature and hold a person's verdict on it, and how to read and fill them."""

from __future__ import annotations

import base64
import hashlib
import struct
from collections.abc import Iterable, Sequence
from datetime import datetime, timezone

REVIEWED, METHOD = "reviewed", "det_method"
# The values of those fields as a model writes them, and after a person's verdict. The methods are Copernicus EMS's.
UNREVIEWED = {METHOD: "Automatic extraction", REVIEWED: False}
CONFIRMED = {METHOD: "Semi-automatic extraction", REVIEWED: True}
DRAWN = {METHOD: "Photo-interpretation", REVIEWED: True}  # the outline is a person's: drawn, split or reshaped

ID = "aft_id"  # given once, and kept through edits, refinements and merges
IMAGE_DATE = "image_date"  # as 2023-02-07, or null
MODEL_GRADE = "model_gra"  # of a graded product. A row whose grade differs from it has been graded by a person
REVIEWER, REVIEW_TIME, NOTE = "reviewer", "rev_time", "rev_note"
QUEUE = "aft_queue"  # the place in the default order of review, from 1; null comes last
SAMPLE = "aft_sample"  # only once a random sample has been drawn
# The types of the fields that every result has besides its product's. Release 0.3.0 wrote only the first two.
FIELD_TYPES = {METHOD: str, REVIEWED: bool, ID: str, IMAGE_DATE: str, REVIEWER: str, REVIEW_TIME: str, NOTE: str}
FIELD_TYPES |= {QUEUE: int}

# As text, since another program may have saved the field as a number or a word.
_YES = ("1", "1.0", "true", "t", "yes", "y")
_NO = ("0", "0.0", "false", "f", "no", "n", "", "none", "null", "nan", "<na>")


def is_reviewed(mark: object) -> bool:
    """Tell whether one value of the `reviewed` field is a plain yes. Use it before trusting a grade."""
    return str(mark).strip().lower() in _YES


def may_be_reviewed(mark: object) -> bool:
    """Tell whether a value of the `reviewed` field is anything but a plain no. Use it before replacing a feature."""
    return str(mark).strip().lower() not in _NO


def review_time() -> str:
    """Return the present as `rev_time` holds it: in UTC, so that its text sorts by time."""
    return f"{datetime.now(timezone.utc):%Y-%m-%dT%H:%M:%SZ}"


def new_ids(boxes: Iterable[Sequence[float]], taken: Iterable[str] = ()) -> list[str]:
    """Return an ID for each bounding box (west, south, east, north), and none twice.

    An ID depends only on the box, so colleagues who upgrade copies of one result get the same IDs.
    """
    used, ids = set(taken), []
    for box in boxes:
        digest = struct.pack("<4d", *box)
        while True:
            digest = hashlib.sha256(digest).digest()
            if (name := base64.b32encode(digest[:10])[:12].decode()) not in used:
                break
        used.add(name)
        ids.append(name)
    return ids


def upgraded_values(
    boxes: Sequence[Sequence[float]], grades: Sequence[object] | None, marks: Sequence[object]
) -> dict[str, list[object]]:
    """Return the columns to fill in for a layer without IDs, from its boxes, its grades if any, and `reviewed`.

    A reviewed row's model grade is lost. Add the rows to the `ResultStore` too, so that later edits can be told.
    """
    values: dict[str, list[object]] = {ID: list(new_ids(boxes))}
    if grades is not None:
        values[MODEL_GRADE] = [None if may_be_reviewed(mark) else grade for grade, mark in zip(grades, marks)]
    return values
