"""The "Map landslides" job."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import shapely

from ...core.jobs.landslides import MapOptions
from ...core.model_card import AFTER, ModelCard
from ...core.outputs.rule import Destination
from ...core.products import AREA, LANDSLIDES
from ...core.progress import Progress
from ...models.landslide.scalar.scene_calibration import is_steady, learnt_from_clear_finds, saw_too_few
from ...models.runtime.portable import ModelFolder
from ..mapping import MappingRun
from ..output.score_raster import BYTES_A_PIXEL, ScoreRaster
from ..raster.scene import open_scene
from ..raster.stack import RasterStack
from ..raster.terrain import Terrain
from ..tiling.block_runs import Coverage
from ..tiling.blocks import area_of_interest
from ..tiling.segmentation import Segmentation
from ..vector.layers import Layer
from ..vector.polygons import Shapes
from .adaptation_report import adaptation_report
from .adapting import Adapted, adapt_model, calibrate
from .anchoring import anchored_grid, open_model
from .before import check_overlap, keep_new
from .inference import Inference
from .sampling import ground_around

_POLYGON_BYTES_A_PIXEL = 0.05


class _Inputs(NamedTuple):
    stack: RasterStack
    area: shapely.Geometry | None
    earlier: RasterStack | None  # mapped apart, at its own anchor
    terrain: Terrain | None


def map_landslides(options: MapOptions, progress: Progress) -> dict[str, Any]:
    """Outline the landslides in one image, and return the run's figures."""
    with MappingRun(options, LANDSLIDES, progress) as run:
        layer, coverage, files = find_landslides(options, run)
        figures = run.finish(layer, coverage, files)
    flagged = round(float(layer.fields[AREA].sum()), 1)
    progress.log(
        f"Found {figures['count']:,} landslide(s): "
        f"{flagged / 1e4:,.2f} ha of the {figures['analysed_m2'] / 1e4:,.2f} ha analysed."
    )
    return figures | {"landslide_m2": flagged}


def find_landslides(
    options: MapOptions,
    run: MappingRun,
    adjust: Callable[[Inference, RasterStack, shapely.Geometry | None], Inference] = lambda inference, *_: inference,
) -> tuple[Layer, Coverage, dict[Destination, Path]]:
    """Return what `run.finish` takes. `adjust` may change each inference: the earlier image's comes last."""
    model = ModelFolder(*open_model(options.model))
    stack, area, earlier, terrain = inputs = _open_inputs(options, model.card, run)
    grid, within = Inference(model, options, run.progress).output_grid(stack, area)
    pixels = (grid.box.polygon if within is None else within).area
    run.begin(stack, pixels * (_POLYGON_BYTES_A_PIXEL + BYTES_A_PIXEL * bool(options.probability)))
    scratch = Path(run.enter_context(tempfile.TemporaryDirectory()))
    files: dict[Destination, Path] = {}
    adapts = options.adapt and (options.self_trains or "adapted" not in model.card.training)
    adapting = run.progress.part(0, _adapting_share(options))
    if adapted := adapt_model([inputs[:2]], model, options, scratch, adapting) if adapts else None:
        model = adapted.model
        _note_adaptation(adapted, stack, options, scratch, files, run)
        options = replace(options, second_look=options.second_look and not is_steady(adapted.outcome))
    mapping = run.progress.part(_adapting_share(options), 0.95)
    inference = adjust(Inference(model, options, mapping), stack, area)
    device = "a cluster" if options.scheduler else inference.runner().description
    run.note({"Model": model.credit, "Device": f"{device}."})

    raster = None
    if options.probability:
        raster = run.enter_context(closing(ScoreRaster(scratch, grid, stack.crs, within, run.record.to_text())))
    part = mapping.part(0, 0.6 if earlier else 1)
    shapes, coverage = inference.segmentation.run(stack, area, run.runs, part, raster)
    coverage.check(stack)
    if adapted and (again := _calibrate_on_finds(adapted, shapes, inputs, options, part.part(1, 1))):
        adapted, near = again
        inference = adjust(Inference(adapted.model, options, mapping), stack, area)
        segmentation = replace(cast(Segmentation, inference.segmentation), only_near=near)
        shapes = segmentation.run(stack, area, run.runs, part.part(1, 1), raster)[0]
        _note_adaptation(adapted, stack, options, scratch, files, run)
    if earlier:
        inference = Inference(_for_earlier_image(model, earlier, options, mapping), options, mapping)
        old_scars = adjust(inference, earlier, None).segmentation
        shapes = keep_new(shapes, stack, earlier, old_scars, run.runs, mapping.part(0.6, 1))
    layer = _landslide_layer(shapes, stack, options.min_area)
    if terrain:
        layer = _on_slopes(layer, terrain, options.min_slope, mapping)
    if raster:
        files[run.places["probability"]] = raster.finish()
    return layer, coverage, files


def _open_inputs(options: MapOptions, card: ModelCard, run: MappingRun) -> _Inputs:
    scene = run.enter_context(open_scene(options.input, options.bands, options.gsd, options.mask_cloud))
    grid = anchored_grid(scene, card, run.progress, options.preset)
    stack, earlier = RasterStack({AFTER: scene}, grid), None
    area = area_of_interest(scene, grid, options.extent, options.area)
    terrain = run.enter_context(closing(Terrain(options.dem, grid.footprint, scene.crs))) if options.dem else None
    if options.before:
        gsd = options.gsd if scene.crs is None else None
        before = run.enter_context(open_scene(options.before, options.before_bands, gsd, options.mask_cloud))
        earlier = RasterStack({AFTER: before}, anchored_grid(before, card, run.progress, options.preset))
        check_overlap(earlier, stack)
    return _Inputs(stack, area, earlier, terrain)


def _adapting_share(options: MapOptions) -> float:
    return 0.7 if options.adapt and options.self_trains else 0.05


def _calibrate_on_finds(
    first: Adapted, found: Shapes, inputs: _Inputs, options: MapOptions, progress: Progress
) -> tuple[Adapted, shapely.Geometry] | None:
    """Calibrate on the landslides of a first map, if the sample missed them. Return also where to map again."""
    if options.self_trains or not saw_too_few(first.outcome) or not len(found.polygons):
        return None
    near = ground_around(inputs.stack.to_grid(found.polygons, inputs.stack.crs), inputs.stack, inputs.area)
    second = calibrate([(inputs.stack, near)], first.model, options, progress)
    is_better = second and second.model.card.colour_model and learnt_from_clear_finds(second.outcome)
    return (second, near) if second and is_better else None


def _note_adaptation(
    adapted: Adapted,
    stack: RasterStack,
    options: MapOptions,
    scratch: Path,
    files: dict[Destination, Path],
    run: MappingRun,
) -> None:
    """Record what was done, and add the report to `files` if it was asked for."""
    run.note({"Adaptation": adapted.outcome.verdict})
    if options.report:
        report = files[run.places["report"]] = scratch / "report.html"
        page = adaptation_report(f"{adapted.model.card.name} to {stack.name}", adapted.outcome)
        report.write_text(page, encoding="utf-8")


def _for_earlier_image(
    model: ModelFolder, earlier: RasterStack, options: MapOptions, progress: Progress
) -> ModelFolder:
    """Return the model with the earlier image's own calibration: haze and colours belong to one day."""
    if not options.adapt and model.card == model.card.uncalibrated:
        return model
    calibrated = calibrate([(earlier, None)], model, options, progress)
    return calibrated.model if calibrated else model


def _landslide_layer(shapes: Shapes, stack: RasterStack, min_area: float) -> Layer:
    on_ground = stack.scenes[AFTER].ground.in_metres(shapes.polygons)
    areas, perimeters = shapely.area(on_ground), shapely.length(on_ground)
    fields = {AREA: areas.round(1), "perim_m": perimeters.round(1), LANDSLIDES.score_field: shapes.values.round(3)}
    largest_first = np.argsort(-areas, kind="stable")[: np.count_nonzero(areas >= min_area)]
    return Layer(shapes.polygons, fields, stack.crs).take(largest_first)


def _on_slopes(layer: Layer, terrain: Terrain, min_slope: float, progress: Progress) -> Layer:
    """Add the terrain fields, and drop flat polygons. The steepest part counts, so a long runout does no harm."""
    measured = terrain.measure(layer.geometries, progress)
    flat, unknown = measured["slope_max"] < min_slope, np.isnan(measured["slope_max"])
    progress.log(
        f"{flat.sum():,} of {len(flat):,} polygon(s) lie on ground flatter than {min_slope:g} degrees, "
        "and were dropped."
    )
    if unknown.any():
        progress.warn(f"{unknown.sum():,} polygon(s) lie outside {terrain.name}, and were kept with no slope.")
    return layer._replace(fields=layer.fields | measured).take(~flat)
