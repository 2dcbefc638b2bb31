"""What a student learns from: the user's grades, and a teacher's surest answers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from ....core.progress import Progress
from ....core.reviews import REVIEWED, is_reviewed
from ....models.damage.adaptor import surest
from ....models.damage.tiles import Kind, PairTile
from ...raster.grid import Block
from ...vector.layers import Layer
from ..grades import field, read_kinds
from ..pair import Pair
from ..pipeline import Findings
from .pair_tiles import pair_tile

# With this many true labels of a class, a teacher's guesses at it could only dilute them.
ENOUGH = 20


class Labels(NamedTuple):
    buildings: np.ndarray  # in the pair's pixels
    kinds: np.ndarray

    def with_doubts(self, found: np.ndarray) -> Labels:
        """Mark as unmapped the buildings that a network found and the labels lack, since either may be wrong."""
        doubtful = np.delete(found, _overlapping(found, self.buildings)[0])
        return Labels(
            np.concatenate([doubtful, self.buildings]), np.append(np.full(len(doubtful), Kind.UNMAPPED), self.kinds)
        )

    def with_surest(self, found: Findings, sure: float, trusted: bool) -> Labels | None:
        """Return the labels for self-training, keeping all `trusted` ones. None if the student is too unsure."""
        own = found.buildings[found.confidences >= sure]
        if len(own) < np.count_nonzero(shapely.area(self.buildings) > 0) / 4:
            return None
        rows, earlier = _overlapping(own, self.buildings)
        kinds = np.full(len(own), Kind.UNGRADED)
        if trusted:
            own, kinds = np.delete(own, rows), np.delete(kinds, rows)
            return Labels(np.concatenate([own, self.buildings]), np.append(kinds, self.kinds))
        np.maximum.at(kinds, rows, self.kinds[earlier])
        return Labels(own, kinds)

    def tiles(self, pair: Pair, blocks: Sequence[Block], area: shapely.Geometry, progress: Progress) -> list[PairTile]:
        tree = shapely.STRtree(self.buildings)
        return [pair_tile(pair, block.core, tree, self.kinds, area, progress) for block in blocks]


def _overlapping(these: np.ndarray, those: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows, others = shapely.STRtree(those).query(these, "intersects")
    much = shapely.area(shapely.intersection(these[rows], those[others])) > 0.3 * shapely.area(these[rows])
    return rows[much], others[much]


def users_kinds(layer: Layer, grade_field: str | None) -> np.ndarray:
    """Return the kinds that the user vouches for. An automatic result's grades count only once they are reviewed."""
    kinds, reviewed = read_kinds(layer, grade_field, "footprint layer"), field(layer, REVIEWED)
    if kinds is None:
        return np.full(len(layer.geometries), Kind.UNGRADED)
    return kinds if reviewed is None else np.where(list(map(is_reviewed, reviewed)), kinds, Kind.UNGRADED)


def held_back(buildings: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """Return the rows of a fifth of the graded buildings. They lie in one strip, since neighbours are alike."""
    graded = np.flatnonzero(kinds != Kind.UNGRADED)
    if len(graded) < 50:
        return graded[:0]
    places = shapely.bounds(buildings[graded])[:, :2]
    return graded[np.argsort(places[:, np.ptp(places, axis=0).argmax()], kind="stable")[-(len(graded) // 5) :]]


def with_pseudo_labels(
    kinds: np.ndarray, logits: np.ndarray, destroyed: np.ndarray, open_rows: np.ndarray
) -> np.ndarray:
    """Add the teacher's surest tenth of `open_rows` to each class that the user's labels lack."""
    labelled = kinds.copy()
    intact, damaged = surest(np.where(open_rows, logits, np.nan))
    if np.count_nonzero(kinds == Kind.INTACT) < ENOUGH:
        labelled[intact] = Kind.INTACT
    if np.count_nonzero(kinds > Kind.INTACT) < ENOUGH:
        labelled[damaged] = np.where(destroyed[damaged], Kind.DESTROYED, Kind.DAMAGED)
    return labelled
