"""When an image was taken, and on which side of the event, as its name or its metadata says."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import date

from ..model_card import AFTER, BEFORE

# Year first only: 03-04-2024 could be either month. Pleiades runs the time on after the day.
_YEAR_FIRST = re.compile(r"(?<!\d)((?:19|20)\d\d)([-_.:/]?)(0[1-9]|1[0-2])\2([0-2]\d|3[01])(?:\d{6,7})?(?!\d)")
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_MAXAR = re.compile(rf"(?<![A-Z\d])(\d\d)({'|'.join(_MONTHS)})(\d\d)\d{{6}}(?!\d)")
# These names give the day of processing too, after that of the view.
_VIEW_FIRST = re.compile(r"S2[A-D]_MSI|L[COTE]0\d_L[12]|(IMG|DIM)_(PHR|PNEO|SPOT)", re.IGNORECASE)
# Not TIFFTAG_DATETIME, which is when the file was saved.
_TAGS = re.compile(r"ACQUI\w*(DATE|TIME)|ACQUIRED$|SENSING_(TIME|START)|PRODUCT_START_TIME|IMAGING_DATE|NITF_IDATIM")
_NO_DATE = date(1970, 1, 1)  # what GDAL gives for a time that it could not read


def date_in_name(name: str) -> date | None:
    """Return the day of the view that a file's or a folder's name gives. None if it gives none, or several."""
    if maxar := _MAXAR.search(name.upper()):
        return _day(2000 + int(maxar[1]), _MONTHS.index(maxar[2]) + 1, int(maxar[3]))
    days = [_day(int(year), int(month), int(day)) for year, _, month, day in _YEAR_FIRST.findall(name)]
    return days[0] if len(set(days)) == 1 or (days and _VIEW_FIRST.search(name)) else None


def date_in_tags(tags: Mapping[str, str]) -> date | None:
    """Return the day of the view that a raster's metadata gives."""
    days = (date_in_name(text) for key, text in tags.items() if _TAGS.search(key.upper()))
    return next((day for day in days if day and day != _NO_DATE), None)


def side_of_event(name: str) -> str | None:
    """Return `BEFORE` or `AFTER` if a name says which it is."""
    words = set(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
    before, after = (
        words & {f"{side}{noun}" for side in sides for noun in ("", "event", "disaster")}
        for sides in (("pre", "before"), ("post", "after"))
    )
    if re.search(r"(pre|post)[\W_]*process", name, re.IGNORECASE):
        return side_of_event(re.sub(r"(pre|post)[\W_]*process", " ", name, flags=re.IGNORECASE))
    return None if bool(before) == bool(after) else BEFORE if before else AFTER


def _day(year: int, month: int, day: int) -> date | None:
    try:
        return date(year, month, day)
    except ValueError:
        return None
