"""Estimates how many features are affected from a checked random sample, with a 95% interval.

A sampled feature carries its ticket in a field, so the sample survives saving, exporting and edits.
"""

from __future__ import annotations

import math
import random
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ...core.reviews import SAMPLE

SAMPLE_FIELD = SAMPLE
_TAIL = 0.025


class Ticket(NamedTuple):
    """A feature's place in a sample."""

    number: int
    size: int
    population: int

    def __str__(self) -> str:
        return f"{self.number} of {self.size} from {self.population}"

    @classmethod
    def parse(cls, value: object) -> Ticket | None:
        match = re.fullmatch(r"(\d+) of (\d+) from (\d+)", str(value))
        ticket = cls(*map(int, match.groups())) if match else None
        return ticket if ticket and 0 < ticket.number <= ticket.size <= ticket.population else None


class Sampled(NamedTuple):
    ticket: Ticket
    checked: bool
    affected: bool | None  # None where the mapper could not tell


class Estimate(NamedTuple):
    affected: int
    low: int
    high: int
    size: int
    population: int
    gone: int  # of the sample


def draw_sample(ids: Sequence[int], size: int, rng: random.Random) -> dict[int, Ticket]:
    drawn = rng.sample(ids, min(size, len(ids)))
    return {each: Ticket(number, len(drawn), len(ids)) for number, each in enumerate(drawn, 1)}


def estimate_affected(sample: Iterable[Sampled]) -> Estimate | None:
    """Scale a sample up to its population. None until all of it is checked: skipping hard cases would bias it.

    A missing ticket counts as rejected and so not affected, so the sample must not come from a filtered layer.
    An undecided feature widens the interval.
    """
    members = list(sample)
    designs = {(member.ticket.size, member.ticket.population) for member in members}
    if len(designs) != 1 or not all(member.checked for member in members):
        return None
    size, population = designs.pop()
    # A feature that was split or copied has its ticket twice.
    affected = len({member.ticket for member in members if member.affected})
    at_most = len({member.ticket for member in members if member.affected is not False})
    return Estimate(
        round(population * affected / size),
        _fewest(affected, size, population),
        population - _fewest(size - at_most, size, population),
        size,
        population,
        size - len({member.ticket for member in members}),
    )


def _fewest(seen: int, size: int, population: int) -> int:
    """Return the exact hypergeometric bound: the smallest total that would show this many in 2.5% of samples."""

    def plausible(total: int) -> bool:
        return sum(_probability(count, total, size, population) for count in range(seen, size + 1)) > _TAIL

    low, high = seen, population - (size - seen)
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if plausible(middle) else (middle + 1, high)
    return low


def _probability(count: int, total: int, size: int, population: int) -> float:
    if count > total or size - count > population - total:
        return 0.0
    return math.exp(_log_ways(total, count) + _log_ways(population - total, size - count) - _log_ways(population, size))


def _log_ways(items: int, chosen: int) -> float:
    return math.lgamma(items + 1) - math.lgamma(chosen + 1) - math.lgamma(items - chosen + 1)
