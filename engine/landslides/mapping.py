"""The "Map landslides" job."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from ...models.card import Tiling, fingerprint
from ...models.devices import pick_device
from ...models.errors import InputError
from ...models.progress import Progress
from ...models.runners import Runner, load_runner
from ..blocks import area_of_interest, blocks_in, run_blocks
from ..destinations import put_in_place
from ..grid import Block, Box, Grid
from ..ground import apply_affine
from ..jobs.landslides import MapOptions
from ..outputs import Result, plan_outputs, write_results
from ..polygons import CAP, Outlines, Shapes, join, outline, with_rim
from ..provenance import describe_run
from ..scene import Scene, open_scene
from ..score_raster import ScoreRaster
from ..vectors import Layer, burn
from .anchoring import anchored_grid, open_model


class MappedBlock(NamedTuple):
    core: Box
    landslides: Outlines
    analysed: Outlines
    probability: np.ndarray
    valid: np.ndarray


@dataclass(frozen=True)
class Mapper:
    scene: Scene
    grid: Grid
    runner: Runner
    threshold: float
    progress: Progress

    def map_block(self, block: Block) -> MappedBlock | None:
        rgb, valid = self.scene.read(self.grid, block.window, self.progress)
        if not valid[block.core.within(block.window)].any():
            return None
        logits, valid = (with_rim(array, block.window, block.core, self.grid.box) for array in (self.runner(rgb)[0], valid))
        probability = 0.5 + 0.5 * np.tanh(logits / 2)
        scores = np.where(valid, logits - math.log(self.threshold / (1 - self.threshold)), -CAP)
        landslides = outline(scores, block.core, probability)
        analysed = outline(np.where(valid, np.float32(CAP), np.float32(-CAP)), block.core)
        return MappedBlock(block.core, landslides, analysed, probability[1:-1, 1:-1], valid[1:-1, 1:-1])

    def map_blocks(self, tiling: Tiling, area: shapely.Geometry | None) -> Iterator[MappedBlock]:
        return filter(None, run_blocks(self.map_block, blocks_in(self.grid, tiling, area), self.progress))


def map_landslides(options: MapOptions, progress: Progress) -> dict[str, Any]:
    folder, card = open_model(options.model)
    with ExitStack() as stack:
        scene = stack.enter_context(open_scene(options.input, options.bands, options.gsd))
        places = plan_outputs(options)
        grid = anchored_grid(scene, card, progress)
        area = area_of_interest(scene, grid, options.extent, options.area)
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        runner = load_runner(folder, card, pick_device(options.device), progress)
        facts = [f"Model: {card.name} ({fingerprint(folder)[:8]}). Terms: {card.licence or 'not stated'}.", f"Device: {runner.description}."]
        for fact in facts:
            progress.log(fact)
        provenance = describe_run(options, [f"Imagery: {scene.name}, GSD {scene.gsd:.3g} m, mapped at {grid.gsd:.3g} m.", *facts])
        raster = stack.enter_context(closing(ScoreRaster(scratch, grid, scene.crs, provenance))) if options.probability else None

        found, seen = [], []
        for block in Mapper(scene, grid, runner, options.threshold, progress.part(0, 0.95)).map_blocks(card.tiling, area):
            found.append(block.landslides)
            seen.append(block.analysed)
            if raster:
                raster.write(block.core, block.probability, block.valid & (area is None or burn(shapely.STRtree([area]), block.core)))
        analysed = analysed_layer(join(seen, area), scene, grid)
        landslides = _landslide_layer(join(found, area), scene, grid, options.min_area)
        finished = raster.finish() if raster else None
        progress.advance(0.98)
        write_results([Result(landslides, places["output"], "landslides"), Result(analysed, places["analysed_area"], "analysed_area")], provenance)
        if finished and options.probability:
            put_in_place(finished, Path(options.probability))

    count, flagged, looked_at = len(landslides.geometries), landslides.fields["area_m2"].sum(), analysed.fields["area_m2"].sum()
    progress.log(f"Found {count:,} landslide(s): {flagged / 1e4:,.2f} ha of the {looked_at / 1e4:,.2f} ha analysed ({flagged / looked_at:.1%}).")
    progress.on_percent(100)
    return {"count": count, "landslide_m2": float(flagged), "analysed_m2": float(looked_at), "provenance": provenance}


def analysed_layer(shapes: Shapes, scene: Scene, grid: Grid) -> Layer:
    if not len(shapes.polygons):
        raise InputError(f"{scene.name} has only nodata or blank pixels in the area to map; check the imagery, and its nodata value.")
    # Long edges need vertices along them to stay in place in another CRS.
    polygons = apply_affine(shapely.segmentize(shapes.polygons, 512), grid.transform)
    return Layer(polygons, {"area_m2": shapely.area(scene.ground.in_metres(polygons)).round(1)}, scene.crs)


def _landslide_layer(shapes: Shapes, scene: Scene, grid: Grid, min_area: float) -> Layer:
    polygons = apply_affine(shapes.polygons, grid.transform)
    on_ground = scene.ground.in_metres(polygons)
    areas = shapely.area(on_ground)
    largest_first = np.argsort(-areas, kind="stable")[: np.count_nonzero(areas >= min_area)]
    fields = {
        "area_m2": areas.round(1),
        "perim_m": shapely.length(on_ground).round(1),
        "confidence": shapes.values.round(3),
        "det_method": np.full(len(areas), "Automatic extraction", object),
        "reviewed": np.zeros(len(areas), bool),
    }
    return Layer(polygons[largest_first], {name: column[largest_first] for name, column in fields.items()}, scene.crs)
