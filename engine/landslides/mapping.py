"""The "Map landslides" job."""

from __future__ import annotations

import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from ...models.card import model_label
from ...models.devices import pick_device
from ...models.errors import InputError
from ...models.progress import Progress
from ...models.runners import load_runner
from ..blocks import area_of_interest
from ..destinations import put_in_place, write_text
from ..ground import apply_affine
from ..jobs.landslides import MapOptions
from ..outputs import Result, plan_outputs, write_results
from ..polygons import Shapes
from ..provenance import describe_run
from ..scene import Scene, open_scene
from ..score_raster import ScoreRaster
from ..terrain import Terrain
from ..vectors import Layer
from .anchoring import anchored_grid, open_model
from .before import check_overlap, keep_new
from .scene_mapper import SceneMapper


def map_landslides(options: MapOptions, progress: Progress) -> dict[str, Any]:
    folder, card = open_model(options.model)
    with ExitStack() as stack:
        scene = stack.enter_context(open_scene(options.input, options.bands, options.gsd))
        places = plan_outputs(options)
        grid = anchored_grid(scene, card, progress)
        area = area_of_interest(scene, grid, options.extent, options.area)
        footprint = apply_affine(np.array([grid.box.polygon]), grid.transform)[0]
        terrain = stack.enter_context(closing(Terrain(options.dem, footprint, scene.crs))) if options.dem else None
        if options.before:
            before = stack.enter_context(
                open_scene(options.before, options.before_bands, options.gsd if scene.crs is None else None)
            )
            before_grid = anchored_grid(before, card, progress)
            check_overlap(before, before_grid, footprint, scene)
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        device = pick_device(options.device)

        facts, report, mapping = [], None, progress
        if options.adapt:
            from .adapting import Target, adapt_model  # Imports torch, which mapping on a CPU does without.

            outcome, report = adapt_model(
                [Target(scene, grid, area)], folder, card, options, device, scratch / "model", progress.part(0, 0.7)
            )
            if outcome.adapted:
                folder, card = open_model(str(scratch / "model"))
            facts, mapping = [outcome.verdict], progress.part(0.7, 1)
        runner = load_runner(folder, card, device, progress)
        facts += [
            f"Model: {model_label(folder, card)}. Terms: {card.licence or 'not stated'}.",
            f"Device: {runner.description}.",
        ]
        progress.log("\n".join(facts[-2:]))
        provenance = describe_run(
            options, [f"Imagery: {scene.name}, GSD {scene.gsd:.3g} m, mapped at {grid.gsd:.3g} m.", *facts]
        )

        raster = (
            stack.enter_context(closing(ScoreRaster(scratch, grid, scene.crs, area, provenance)))
            if options.probability
            else None
        )
        mapper = SceneMapper(
            scene, grid, runner, card.tiling, options.threshold, mapping.part(0, 0.6 if options.before else 0.95)
        )
        shapes, seen = mapper.map(area, raster.write if raster else None)
        if not len(seen):
            raise InputError(
                f"{scene.name} has only nodata or blank pixels in the area to map; "
                "check the imagery, and its nodata value."
            )
        if options.before:
            shapes = keep_new(
                shapes,
                scene,
                grid,
                SceneMapper(before, before_grid, runner, card.tiling, options.threshold, mapping.part(0.6, 0.95)),
            )
        landslides = _landslide_layer(shapes, scene, options.min_area)
        if terrain:
            landslides = _on_slopes(landslides, terrain, options.min_slope, progress)
        analysed = Layer(seen, {"area_m2": shapely.area(scene.ground.in_metres(seen)).round(1)}, scene.crs)
        finished = raster.finish() if raster else None

        mapping.advance(0.98)
        write_results(
            [
                Result(landslides, places["output"], "landslides"),
                Result(analysed, places["analysed_area"], "analysed_area"),
            ],
            provenance,
        )
        if finished and options.probability:
            put_in_place(finished, Path(options.probability))
        if report:
            output = places["output"].path
            report_path = Path(options.report or output.with_name(f"{output.stem}_adaptation.html"))
            write_text(report_path, report)
            progress.log(f"Adaptation report: {report_path}")

    count = len(landslides.geometries)
    flagged, looked_at = (round(float(layer.fields["area_m2"].sum()), 1) for layer in (landslides, analysed))
    progress.log(f"Found {count:,} landslide(s): {flagged / 1e4:,.2f} ha of the {looked_at / 1e4:,.2f} ha analysed.")
    progress.on_percent(100)
    return {"count": count, "landslide_m2": flagged, "analysed_m2": looked_at, "provenance": provenance}


def _landslide_layer(shapes: Shapes, scene: Scene, min_area: float) -> Layer:
    on_ground = scene.ground.in_metres(shapes.polygons)
    areas = shapely.area(on_ground)
    fields = {
        "area_m2": areas.round(1),
        "perim_m": shapely.length(on_ground).round(1),
        "confidence": shapes.values.round(3),
        "det_method": np.full(len(areas), "Automatic extraction", object),
        "reviewed": np.zeros(len(areas), bool),
    }
    largest_first = np.argsort(-areas, kind="stable")[: np.count_nonzero(areas >= min_area)]
    return Layer(shapes.polygons, fields, scene.crs).take(largest_first)


def _on_slopes(layer: Layer, terrain: Terrain, min_slope: float, progress: Progress) -> Layer:
    """Judged by the steepest part, so that a long runout over a plain does not cost a landslide its place."""
    measured = terrain.measure(layer.geometries, progress)
    flat, unknown = measured["slope_max"] < min_slope, np.isnan(measured["slope_max"])
    progress.log(
        f"{flat.sum():,} of {len(flat):,} polygon(s) lie on ground flatter than {min_slope:g} degrees, "
        "and were dropped."
    )
    if unknown.any():
        progress.warn(f"{unknown.sum():,} polygon(s) lie outside {terrain.name}, and were kept with no slope.")
    return layer._replace(fields=layer.fields | measured).take(~flat)
