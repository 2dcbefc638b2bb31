"""What an adaptation did, for the log, the result's record and the report."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from ...checks import Check
from ..tiles import Tile
from .guard import Predictions

if TYPE_CHECKING:
    from .self_training import Epoch


class Outcome(NamedTuple):
    done: list[str]  # the steps that were kept, such as "corrected the colours"
    checks: list[Check]
    tiles: Sequence[Tile]
    before: Predictions
    after: Predictions
    rejected: Predictions | None = None  # what the guard did not let through
    epochs: Sequence[Epoch] = ()

    @property
    def verdict(self) -> str:
        failure = next((check.failure for check in self.checks if not check.passed), None)
        if not self.done:
            return f"Kept the starting model: {failure}."
        before, after = (each.flagged.mean() for each in (self.before, self.after))
        return (
            f"Adapted to this imagery: {', and '.join(self.done)}. "
            f"It flags {after:.1%} of the sample, where it flagged {before:.1%}."
        )
