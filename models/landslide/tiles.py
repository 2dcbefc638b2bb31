"""Imagery with a label for each pixel, as training and adaptation hold it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum

import cv2
import numpy as np

from ...core.anchors import MOST_GROWTH, nearest_anchor, zoom_to_anchor

# A tile that is shrunk further is mostly frame.
_LEAST_ZOOM = 0.15


class Label(IntEnum):
    """What a pixel shows. Only the first two count in a loss.

    NumPy takes a member for an int64, so cast what `np.where` or arithmetic makes of one.
    """

    BACKGROUND = 0
    LANDSLIDE = 1
    UNMAPPED = 2  # seen, but with no label
    NODATA = 3  # black


@dataclass(frozen=True)
class Tile:
    rgb: np.ndarray  # uint8, rows x columns x 3
    labels: np.ndarray  # uint8, rows x columns
    gsd: float

    def at_anchor(self, anchor: float, preset: str = "quick") -> Tile:
        zoom = zoom_to_anchor(self.gsd, anchor, preset)
        if zoom == 1:
            return self
        rows, columns = self.labels.shape
        size = (max(1, round(columns * zoom)), max(1, round(rows * zoom)))
        rgb = cv2.resize(self.rgb, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR)
        labels = cv2.resize(self.labels, size, interpolation=cv2.INTER_NEAREST_EXACT)
        rgb[labels == Label.NODATA] = 0
        return Tile(rgb, labels, self.gsd / zoom)

    def at_nearest_anchor(self, anchors: Sequence[float], preset: str = "quick") -> Tile:
        return self.at_anchor(nearest_anchor(self.gsd, anchors), preset)

    def at_anchors(self, anchors: Sequence[float]) -> list[Tile]:
        """Return this tile at its nearest anchor, and at each other one that it can reach."""
        nearest = nearest_anchor(self.gsd, anchors)
        reached = [anchor for anchor in anchors if _LEAST_ZOOM <= self.gsd / anchor <= MOST_GROWTH]
        return [self.at_anchor(anchor) for anchor in sorted({nearest, *reached})]


def holds(tiles: Iterable[Tile], label: Label) -> bool:
    return any((tile.labels == label).any() for tile in tiles)


@dataclass(frozen=True)
class TileGroup:
    """Tiles that together get `share` of the crops, however many they are."""

    tiles: Sequence[Tile]
    share: float = 1.0
