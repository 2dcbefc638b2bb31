"""A site through the three stages, block by block."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from ...core.errors import InputError
from ...core.progress import Progress
from ...models.damage.stages import Instance, View
from ..raster.grid import Block, Box
from ..tiling.block_runs import BlockRuns
from ..vector.polygons import Outlines, Shapes, join, outline_mask, with_rim
from .instances import as_instances, as_polygons
from .site import Site
from .staging import StageLoader
from .stitching import same_buildings, united

# With less of it in view, "No visible damage" would be a guess.
LEAST_SEEN = 0.75


class Pieces(NamedTuple):
    """What one block knows of each building that reaches into its core."""

    shapes: np.ndarray  # footprints' rows, or found polygons
    areas: np.ndarray  # inside the core
    seen: np.ndarray  # the part of that with imagery on both dates
    confidences: np.ndarray
    values: np.ndarray  # the scorer's answer


class BlockFindings(NamedTuple):
    pieces: Pieces | None
    analysed: Outlines
    shift: np.ndarray | None


class Findings(NamedTuple):
    """In the pair's pixels. With footprints, there is a building for each of their rows."""

    buildings: np.ndarray
    confidences: np.ndarray
    values: np.ndarray  # NaN where not analysed
    analysed: np.ndarray
    shifts: list[np.ndarray]


@dataclass(frozen=True)
class Assessor:
    site: Site
    loader: StageLoader
    columns: int | None  # of the scorer's answer to keep; a vision-language model's features are large
    progress: Progress

    def assess_block(self, block: Block) -> BlockFindings | None:
        pixels = self.site.pair.read(block.window, self.progress)
        core = block.core.within(block.window)
        if not pixels.before[core].any():
            return None
        rimmed = with_rim(pixels.valid, block.window, block.core, self.site.pair.grid.box)
        analysed = outline_mask(rimmed, block.core)
        pieces = self._pieces(View(pixels.before, pixels.after, self.progress), pixels.valid, block)
        return BlockFindings(pieces, analysed, pixels.shift)

    def _pieces(self, view: View, valid: np.ndarray, block: Block) -> Pieces | None:
        in_core = np.zeros(valid.shape, bool)
        in_core[block.core.within(block.window)] = True
        if self.site.footprints is not None:
            shapes = np.sort(self.site.footprints.query(block.core.polygon, "intersects"))
            polygons = self.site.footprints.geometries[shapes]
            patches = as_instances(polygons, block.window)
        else:
            patches = self._find(view, in_core, block.window)
            shapes = polygons = as_polygons(patches, block.window)
        areas = shapely.area(shapely.clip_by_rect(polygons, *block.core))
        shares = np.array([_share_seen(patch, valid, in_core) for patch in patches])
        if not len(patches):
            return None
        scored = np.flatnonzero(shares > 0)
        values = np.zeros((len(patches), 2), np.float32)
        if len(scored):
            visible = [patches[row]._replace(mask=patches[row].mask & valid[patches[row].place]) for row in scored]
            answer = self.loader.stages.score(view, visible)[:, : self.columns]
            values = np.zeros((len(patches), answer.shape[1]), np.float32)
            values[scored] = answer
        return Pieces(shapes, areas, areas * shares, np.array([patch.confidence for patch in patches]), values)

    def _find(self, view: View, in_core: np.ndarray, window: Box) -> list[Instance]:
        found = self.loader.stages.find(view) if self.loader.stages.find else []
        boxes = shapely.box(*(np.reshape([patch.box for patch in found], (-1, 4)) + window[:2] * 2).T)
        wanted = shapely.STRtree(boxes).query(self.site.area, "intersects")
        found = [found[row] for row in np.sort(wanted) if (found[row].mask & in_core[found[row].place]).any()]
        return self.loader.stages.outline(view, found) if self.loader.stages.outline else found

    def assess(self, blocks: Sequence[Block], runs: BlockRuns) -> Findings:
        def depends_on() -> tuple[object, ...]:
            return (*self.site.identity, self.loader.identity, self.columns or 0)

        kinds = (BlockFindings, Pieces, Outlines, Shapes)
        answers = list(filter(None, runs.map(self.assess_block, blocks, depends_on, kinds, self.progress)))
        analysed = shapely.segmentize(join([answer.analysed for answer in answers], self.site.area).polygons, 512)
        if not len(analysed):
            raise InputError(
                f"{self.site.pair.before.name} and {self.site.pair.after.name} show no ground in common in the area "
                "to map, only nodata or cloud; check the imagery, and the cloud mask."
            )
        by_block = [answer.pieces for answer in answers if answer.pieces]
        shifts = [answer.shift for answer in answers if answer.shift is not None]
        return Findings(*self._gather(by_block), analysed, shifts)

    def _gather(self, by_block: Sequence[Pieces]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A building's answer is the mean of its pieces', by the area seen of each."""
        width = max((each.values.shape[1] for each in by_block), default=2)
        nothing = Pieces(np.empty(0, int), np.empty(0), np.empty(0), np.empty(0), np.empty((0, width), np.float32))
        padded = [
            each._replace(values=np.pad(each.values, ((0, 0), (0, width - each.values.shape[1])))) for each in by_block
        ]
        pieces = Pieces(*map(np.concatenate, zip(*padded or [nothing])))
        if self.site.footprints is not None:
            owners, buildings = pieces.shapes, self.site.footprints.geometries
            areas = shapely.area(buildings)
        else:
            shapes = pieces.shapes.astype(object)
            owners = same_buildings(shapes, np.repeat(np.arange(len(by_block)), [len(each.areas) for each in by_block]))
            buildings = united(shapes, owners)
            areas = np.bincount(owners, pieces.areas, len(buildings))
        seen = np.bincount(owners, pieces.seen, len(buildings))
        values, confidences = np.zeros((len(buildings), width), np.float32), np.zeros(len(buildings))
        np.add.at(
            values, owners, pieces.values * (pieces.seen / np.maximum(seen[owners], 1e-9))[:, None].astype(np.float32)
        )
        np.maximum.at(confidences, owners, pieces.confidences)
        values[~((seen >= LEAST_SEEN * areas) & (seen > 0))] = np.nan
        return buildings, confidences, values


def _share_seen(patch: Instance, valid: np.ndarray, in_core: np.ndarray) -> float:
    own = patch.mask & in_core[patch.place]
    own = own if own.any() else patch.mask
    return np.count_nonzero(own & valid[patch.place]) / np.count_nonzero(own)
