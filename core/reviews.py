"""The fields that say whether a person has checked a feature, and how to read them."""

from __future__ import annotations

REVIEWED, METHOD = "reviewed", "det_method"
# The values of those fields as a model writes them, and after a person's verdict. The methods are Copernicus EMS's.
UNREVIEWED = {METHOD: "Automatic extraction", REVIEWED: False}
CONFIRMED = {METHOD: "Semi-automatic extraction", REVIEWED: True}

# As text, since another program may have saved the field as a number or a word.
_YES = ("1", "1.0", "true", "t", "yes", "y")
_NO = ("0", "0.0", "false", "f", "no", "n", "", "none", "null", "nan", "<na>")


def is_reviewed(mark: object) -> bool:
    """Whether one value of the `reviewed` field is a plain yes. Use it before trusting a grade."""
    return str(mark).strip().lower() in _YES


def may_be_reviewed(mark: object) -> bool:
    """Whether one value of the `reviewed` field is anything but a plain no. Use it before replacing a feature."""
    return str(mark).strip().lower() not in _NO
