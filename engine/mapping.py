"""The mapping frame: what every job that makes a map does around its own block function."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.model_card import AFTER, BEFORE, Tiling
from ..core.options import Options
from ..core.outputs.rule import Destination
from ..core.products import AREA, Product
from ..core.progress import Progress
from ..core.provenance import Provenance
from ..core.result_store import SEEN, Mark
from .output.outputs import plan_outputs
from .raster.scene import open_scene
from .raster.stack import RasterStack, StackPixels
from .raster.terrain import Terrain
from .results.map_result import MapResult, area_layer, date_text, from_model, run_time
from .results.queue import with_queue
from .tiling.block_runs import BlockRuns, Coverage
from .tiling.segmentation import Segmentation
from .vector.layers import Layer


class MappingRun(ExitStack):
    """A context around one job, which also holds its inputs open: `begin`, run the blocks, `finish`.

    The options must have `output` and `analysed_area`, and may have `device` and `scheduler`.
    """

    def __init__(self, options: Options, product: Product, progress: Progress) -> None:
        super().__init__()
        self._options, self._product = options, product
        self.record = Provenance.begin(product.name, options)
        self.progress = self.record.keeping_warnings(progress)
        given = vars(options)
        self.runs = self.enter_context(BlockRuns(given.get("device", "cpu"), given.get("scheduler")))

    def begin(self, stack: RasterStack, expected_bytes: float = 0) -> None:
        """Take the imagery, and make sure before the long part that every output can be written."""
        self._stack, self.places = stack, plan_outputs(self._options, expected_bytes)
        self.record.facts["Imagery"] = stack.description
        for side, scene in stack.scenes.items():
            self.record.note_date(side, scene.acquired)
            for warning in scene.warnings:
                self.progress.warn(warning)

    def note(self, facts: Mapping[str, str]) -> None:
        """Add sentences, by their labels, to the log and to the result's record."""
        self.record.facts.update(facts)
        self.progress.log("\n".join(f"{label}: {text}" for label, text in facts.items()))

    def result(self, layer: Layer, coverage: Coverage, stored: Mapping[str, np.ndarray] | None = None) -> MapResult:
        """Return the layer with its review fields and its analysed area. `stored` is for `MapResult.stored`."""
        stack, now = self._stack, run_time()
        stack.close()
        for reason, share in sorted(coverage.unseen.items()):
            part = f"{share:.0%}" if share >= 0.01 else "Under 1%"
            self.progress.warn(f"{reason}. {part} of the ground is therefore left out of the analysed area.")
        seen = stack.to_map(coverage.analysed)
        made = from_model(self._product, layer, self.record, now)
        return replace(
            made,
            stored=made.stored | dict(stored or {}),
            analysed=area_layer(seen, stack.areas(seen), layer),
            marks=[Mark(SEEN, now, None, time=date_text(self.record), note=stack.scenes[AFTER].name)],
        )

    def write(self, result: MapResult, files: Mapping[Destination, Path] | None = None) -> dict[str, Any]:
        """Write a result and any finished `files`, and return the figures."""
        self.progress.advance(0.98)
        with_queue(result).write(self.places, files)
        self.progress.on_percent(100)
        return result.figures

    def finish(
        self, layer: Layer, coverage: Coverage, files: Mapping[Destination, Path] | None = None
    ) -> dict[str, Any]:
        """Write the layer as a result, with any finished `files`, and return the figures."""
        return self.write(self.result(layer, coverage), files)


def map_scene(
    options: Options, product: Product, block_function: Callable[[StackPixels], np.ndarray], progress: Progress
) -> dict[str, Any]:
    """Make a whole product from one function, outlining where it gives positive logits.

    The stack is the option `input`, at its own resolution, with `before` and `dem` if there are such options.
    """
    with MappingRun(options, product, progress) as run:
        given = vars(options)
        rasters = {AFTER: given["input"], BEFORE: given.get("before")}
        scenes = {name: run.enter_context(open_scene(raster)) for name, raster in rasters.items() if raster}
        grid, dem = scenes[AFTER].grid(1), given.get("dem")
        terrain = dem and run.enter_context(closing(Terrain(dem, grid.footprint, scenes[AFTER].crs)))
        run.begin(stack := RasterStack(scenes, grid, terrain))
        settings = (product.name, run.record.options)
        segmentation = Segmentation(lambda pixels, _: block_function(pixels), settings, Tiling())
        (polygons, scores), coverage = segmentation.run(stack, None, run.runs, run.progress.part(0, 0.95))
        fields = {AREA: stack.areas(polygons).round(1), product.score_field: scores.round(3)}
        return run.finish(Layer(polygons, fields, stack.crs), coverage.check(stack))
