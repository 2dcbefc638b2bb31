"""The mapping frame: what every job that makes a map does around its own block function."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np

from ..core.model_card import AFTER, BEFORE, Tiling
from ..core.options import Options
from ..core.outputs.rule import Destination
from ..core.products import AREA, Product
from ..core.progress import Progress
from ..core.provenance import Provenance
from ..core.reviews import UNREVIEWED
from .output.outputs import Result, plan_outputs, write_results
from .raster.scene import open_scene
from .raster.stack import RasterStack, StackPixels
from .raster.terrain import Terrain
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

    def note(self, facts: Mapping[str, str]) -> None:
        """Add sentences, by their labels, to the log and to the result's record."""
        self.record.facts.update(facts)
        self.progress.log("\n".join(f"{label}: {text}" for label, text in facts.items()))

    def finish(
        self, layer: Layer, coverage: Coverage, files: Mapping[Destination, Path] | None = None
    ) -> dict[str, Any]:
        """Write the layer, with its review fields, its analysed area and any finished `files`. Return the figures."""
        stack, product, count = self._stack, self._product, len(layer.geometries)
        stack.close()
        for name in sorted(coverage.cloudy):
            self.progress.warn(f"{name} has thick cloud. The ground under it is left out of the analysed area.")
        marks = {name: np.full(count, mark, bool if mark is False else object) for name, mark in UNREVIEWED.items()}
        seen = stack.to_map(coverage.analysed)
        areas, provenance = stack.areas(seen).round(1), self.record.to_text()
        self.progress.advance(0.98)
        results = [
            Result(layer.with_fields(marks), self.places["output"], product.name),
            Result(Layer(seen, {AREA: areas}, stack.crs), self.places["analysed_area"], "analysed_area"),
        ]
        write_results(results, provenance, files)
        self.progress.on_percent(100)
        figures = {each.figure: int((layer.fields[product.grade_field] == each.name).sum()) for each in product.grades}
        totals = {"count": count, "analysed_m2": round(float(areas.sum()), 1)}
        return figures | totals | {"provenance": provenance, "warnings": self.record.warnings}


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
