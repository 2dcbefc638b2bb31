"""A before and an after picture with their buildings, as training holds them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

KINDS = 16
# A building's number tells it from its neighbours, so numbers may repeat far apart.
NUMBERS = 1024


class Kind(IntEnum):
    """What a pixel shows, with buildings last and in order of damage.

    NumPy takes a member for an int64, so cast what `np.where` or arithmetic makes of one.
    """

    GROUND = 0
    UNMAPPED = 1  # may or may not be a building
    UNHARMED = 2  # the same, where nothing is damaged
    NODATA = 3
    UNGRADED = 4  # a building whose state nobody knows
    INTACT = 5
    SLIGHT = 6
    DAMAGED = 7
    DESTROYED = 8


@dataclass(frozen=True)
class PairTile:
    pair: np.ndarray  # uint8, rows x columns x 6, black on nodata
    labels: np.ndarray  # uint16: a pixel's kind, plus KINDS times its building's number

    @property
    def kinds(self) -> np.ndarray:
        return self.labels % KINDS

    @classmethod
    def of(cls, pair: np.ndarray, background: np.ndarray, rows: np.ndarray, kinds: np.ndarray) -> PairTile:
        """Make a tile.

        `rows` holds each pixel's building as an index into `kinds`, or -1 where `background` applies.
        """
        codes = np.append(kinds + KINDS * (np.arange(len(kinds)) % (NUMBERS - 1) + 1), 0)
        labels = np.where((rows >= 0) & (background != Kind.NODATA), codes[rows], background)
        return cls(pair, labels.astype(np.uint16))


@dataclass(frozen=True)
class PairGroup:
    """Tiles that together get `share` of the crops, however many they are."""

    tiles: Sequence[PairTile]
    share: float = 1.0
