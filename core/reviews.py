"""The fields that say whether a person has checked a feature."""

from __future__ import annotations

import numpy as np

_YES = ("1", "1.0", "true", "t", "yes", "y")
_NO = ("0", "0.0", "false", "f", "no", "n", "", "none", "nan")


def unreviewed(count: int) -> dict[str, np.ndarray]:
    return {"det_method": np.full(count, "Automatic extraction", object), "reviewed": np.zeros(count, bool)}


def may_be_reviewed(column: np.ndarray) -> np.ndarray:
    """For keeping someone's work: any mark but a plain no."""
    return ~np.isin(_marks(column), _NO)


def is_reviewed(column: np.ndarray) -> np.ndarray:
    """For trusting a grade: only a plain yes."""
    return np.isin(_marks(column), _YES)


def _marks(column: np.ndarray) -> list[str]:
    """Another program may have saved the field as text."""
    return [str(mark).strip().lower() for mark in column.tolist()]
