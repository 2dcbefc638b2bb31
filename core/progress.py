"""The progress-and-cancel object that every long function takes."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field, replace
from typing import Callable

from .errors import Cancelled


def _ignore(_: object) -> None:
    """Do nothing. It is the listener of a caller who gives none."""


@dataclass(frozen=True)
class Progress:
    on_percent: Callable[[float], object] = _ignore
    log: Callable[[str], object] = _ignore
    warn: Callable[[str], object] = _ignore
    cancel: threading.Event = field(default_factory=threading.Event)

    def __reduce__(self) -> tuple[type[Progress], tuple[()]]:
        """Pickle without the listeners, which cannot follow to a cluster's worker."""
        return Progress, ()

    def check(self) -> None:
        if self.cancel.is_set():
            raise Cancelled("Cancelled.")

    def advance(self, fraction: float) -> None:
        self.check()
        self.on_percent(100 * fraction)

    def part(self, start: float, end: float) -> Progress:
        """Return the progress of a stage that runs from `start` to `end` of this one, as fractions."""
        return replace(self, on_percent=lambda done: self.on_percent(100 * start + (end - start) * done))
