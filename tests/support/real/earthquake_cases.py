"""The earthquake scenes, whole or cropped, and what a real job makes of their ruins."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rasterio
import shapely
from rasterio.windows import from_bounds

from ....engine.vector.layers import Layer
from ....models.damage.measures import auc
from ....recipes.data import Data
from ..synthetic import write_raster
from .xbd_cases import is_flagged, is_rubble, run_damage

# In metres. The outlines miss some ruins, mostly beside those that they have. A graded point stands for a square.
_FAR, _HALF_A_HOUSE = 60, 6


class Outcome(NamedTuple):
    """Whether each thing was flagged. One that was missed or not analysed was not. Outcomes can be pooled."""

    ruins: np.ndarray
    intact: np.ndarray  # the "No visible damage" points
    buildings: np.ndarray  # all that were analysed
    far_buildings: np.ndarray  # those far from any known ruin
    rubble: np.ndarray  # those that are heaps of rubble
    scores: np.ndarray  # where outlines were given: of the ruins and the intact points
    is_ruin: np.ndarray

    @classmethod
    def pooled(cls, outcomes: Sequence[Outcome]) -> Outcome:
        return cls(*map(np.concatenate, zip(*outcomes)))

    @property
    def auc(self) -> float | None:
        known = np.isfinite(self.scores)
        return auc(self.scores[known], self.is_ruin[known])

    def __str__(self) -> str:
        labels = ("ruins", "intact points", "buildings", f"buildings {_FAR} m from any ruin", "heaps of rubble")
        shares = [
            f"{flags.mean():.1%} of {len(flags):,} {label}" for label, flags in zip(labels, self[:5]) if len(flags)
        ]
        return "flags " + ", ".join(shares) + (f"; AUC {self.auc:.3f}" if self.auc else "")


@dataclass(frozen=True)
class Earthquake:
    pre: Path | None
    post: Path
    ruins: Layer
    intact: np.ndarray  # points

    @classmethod
    def read(cls, data: Data, scene: str) -> Earthquake:
        pre, post = (data.earthquake_image(scene, date) for date in ("pre", "post"))
        points = data.earthquake_reference(scene, "graded_points")
        intact = points.geometries[points.fields["damage_gra"] == "No visible damage"]
        return cls(pre if pre.exists() else None, post, data.earthquake_reference(scene), intact)

    def cropped(self, metres: float, folder: Path) -> Earthquake:
        """Return the square of this side that has the most ruins and intact points together."""
        middles = shapely.centroid(self.ruins.geometries)
        squares = shapely.buffer(middles, metres / 2, cap_style="square")
        ruins, intact = (shapely.contains(squares[:, None], points) for points in (middles, self.intact))
        best = np.argmax(ruins.sum(axis=1) * (1 + intact.sum(axis=1)))
        pre, post = (image and _crop(image, squares[best], folder / image.name) for image in (self.pre, self.post))
        return Earthquake(pre, post or self.post, self.ruins.take(ruins[best]), self.intact[intact[best]])

    @property
    def after_only(self) -> Earthquake:
        return replace(self, pre=None)

    @property
    def outlines(self) -> Layer:
        """The ruins, and then a square on each intact point, with their grades."""
        shapes = np.append(self.ruins.geometries, shapely.buffer(self.intact, _HALF_A_HOUSE, cap_style="square"))
        is_ruin = np.arange(len(shapes)) < len(self.ruins.geometries)
        return Layer(shapes, {"damage_gra": np.where(is_ruin, "Destroyed", "No visible damage")}, self.ruins.crs)

    def given_outlines(self, job: str = "assess_damage", **options: Any) -> Outcome:
        result, given = run_damage(job, self.pre, self.post, self.outlines, **options), self.outlines.geometries
        # The result lacks any outline that lies off the imagery.
        rows = shapely.STRtree(shapely.centroid(given)).nearest(shapely.centroid(result.geometries))
        flags, scores, nothing = np.zeros(len(given), bool), np.full(len(given), np.nan), np.empty(0, bool)
        flags[rows], scores[rows] = is_flagged(result), result.fields["dmg_score"]
        is_ruin = np.arange(len(given)) < len(self.ruins.geometries)
        return Outcome(flags[is_ruin], flags[~is_ruin], nothing, nothing, nothing, scores, is_ruin)

    def without_footprints(self, job: str = "assess_damage", **options: Any) -> Outcome:
        """A ruin or a point is flagged if its centre lies in something flagged."""
        result = run_damage(job, self.pre, self.post, **options)
        result = result.take(np.isfinite(result.fields["dmg_score"]))
        flags = is_flagged(result)
        flagged, nothing = shapely.union_all(result.geometries[flags]), np.empty(0, bool)
        ruins, intact = (
            shapely.intersects(flagged, shapely.centroid(each)) for each in (self.ruins.geometries, self.intact)
        )
        near = shapely.STRtree(result.geometries).query(self.ruins.geometries, "dwithin", _FAR)[1]
        return Outcome(ruins, intact, flags, np.delete(flags, near), flags[is_rubble(result)], np.empty(0), nothing)


def _crop(image: Path, square: shapely.Geometry, target: Path) -> Path:
    with rasterio.open(image) as raster:
        inside = square.intersection(shapely.box(*raster.bounds))
        window = from_bounds(*inside.bounds, raster.transform).round_offsets().round_lengths()
        pixels = np.moveaxis(raster.read(window=window), 0, -1)
        return write_raster(target, pixels, raster.window_transform(window), raster.crs)
