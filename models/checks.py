"""One label-free condition that adaptation must meet."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple


class Check(NamedTuple):
    name: str
    value: float
    least: float
    most: float
    failure: str

    @property
    def passed(self) -> bool:
        return self.least <= self.value <= self.most

    @property
    def row(self) -> tuple[str, str, str, str]:
        needed = f"at least {self.least:g}" if self.most == math.inf else f"at most {self.most:g}"
        return self.name, f"{self.value:.3g}", needed, "yes" if self.passed else "no"


def first_failure(checks: Iterable[Check]) -> str | None:
    return next((check.failure for check in checks if not check.passed), None)
