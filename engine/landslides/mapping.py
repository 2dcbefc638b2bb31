"""The "Map landslides" job."""

from __future__ import annotations

import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from ...core.errors import InputError
from ...core.jobs.landslides import MapOptions
from ...core.model_card import ModelCard, model_label
from ...core.progress import Progress
from ...core.provenance import Provenance
from ...core.reviews import UNREVIEWED
from ...models.runtime.devices import pick_device
from ...models.runtime.portable import ModelFolder
from ..output.outputs import Result, plan_outputs, write_results
from ..output.score_raster import BYTES_A_PIXEL, ScoreRaster
from ..raster.grid import Grid
from ..raster.ground import apply_affine
from ..raster.scene import Scene, open_scene
from ..raster.terrain import Terrain
from ..tiling.block_runs import BlockRuns
from ..tiling.blocks import area_of_interest
from ..vector.layers import Layer
from ..vector.polygons import Shapes
from .anchoring import anchored_grid, open_model
from .before import check_overlap, keep_new
from .scene_mapper import Method, SceneMapper

_POLYGON_BYTES_A_PIXEL = 0.05


class _Inputs(NamedTuple):
    scene: Scene
    grid: Grid
    area: shapely.Geometry | None
    before: tuple[Scene, Grid] | None
    terrain: Terrain | None


class _Model(NamedTuple):
    method: Method
    facts: list[str]
    report: str | None


def map_landslides(options: MapOptions, progress: Progress) -> dict[str, Any]:
    record = Provenance.begin("landslides", options)
    progress = record.keeping_warnings(progress)
    folder, card = open_model(options.model)
    with ExitStack() as stack, BlockRuns(options.device, options.scheduler) as runs:
        inputs = _open_inputs(options, card, stack, progress)
        scene, grid, area = inputs[:3]
        pixels = (grid.box.polygon if area is None else area).area
        places = plan_outputs(options, pixels * (_POLYGON_BYTES_A_PIXEL + BYTES_A_PIXEL * bool(options.probability)))
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        model = _ready_model(options, inputs, folder, card, scratch, progress)
        record.facts["Imagery"] = f"{scene.name}, GSD {scene.gsd:.3g} m, mapped at {grid.gsd:.3g} m."
        record.facts.update(fact.partition(": ")[::2] for fact in model.facts)
        raster = None
        if options.probability:
            raster = stack.enter_context(closing(ScoreRaster(scratch, grid, scene.crs, area, record.to_text())))
        mapping = progress.part(0.7 if options.adapt else 0, 1)
        landslides, analysed = _map_layers(options, inputs, model, runs, raster, mapping)

        files = {places["probability"]: raster.finish()} if raster else {}
        if model.report:
            files[places["report"]] = scratch / "report.html"
            files[places["report"]].write_text(model.report, encoding="utf-8")
        mapping.advance(0.98)
        results = [
            Result(landslides, places["output"], "landslides"),
            Result(analysed, places["analysed_area"], "analysed_area"),
        ]
        provenance = record.to_text()
        write_results(results, provenance, files)
        if model.report:
            progress.log(f"Adaptation report: {places['report']}")
    return _summarise(landslides, analysed, progress) | {"provenance": provenance}


def _open_inputs(options: MapOptions, card: ModelCard, stack: ExitStack, progress: Progress) -> _Inputs:
    """Each is checked here, before the long part."""
    scene = stack.enter_context(open_scene(options.input, options.bands, options.gsd, options.mask_cloud))
    grid = anchored_grid(scene, card, progress)
    area = area_of_interest(scene, grid, options.extent, options.area)
    footprint = apply_affine(np.array([grid.box.polygon]), grid.transform)[0]
    terrain = stack.enter_context(closing(Terrain(options.dem, footprint, scene.crs))) if options.dem else None
    if not options.before:
        return _Inputs(scene, grid, area, None, terrain)
    gsd = options.gsd if scene.crs is None else None
    before = stack.enter_context(open_scene(options.before, options.before_bands, gsd, options.mask_cloud))
    before_grid = anchored_grid(before, card, progress)
    check_overlap(before, before_grid, footprint, scene)
    return _Inputs(scene, grid, area, (before, before_grid), terrain)


def _ready_model(
    options: MapOptions, inputs: _Inputs, folder: Path, card: ModelCard, scratch: Path, progress: Progress
) -> _Model:
    device, facts, report = pick_device(options.device), [], None
    if options.adapt:
        from .adapting import Target, adapt_model  # Imports torch, which mapping on a CPU does without.

        target = Target(inputs.scene, inputs.grid, inputs.area)
        outcome, report = adapt_model([target], folder, card, options, device, scratch / "model", progress.part(0, 0.7))
        if outcome.adapted:
            folder, card = open_model(str(scratch / "model"))
        facts.append(f"Adaptation: {outcome.verdict}")
    method = Method(ModelFolder(folder, card), options.device, options.exact, options.threshold, options.second_look)
    facts += [
        f"Model: {model_label(folder, card)}. Terms: {card.licence or 'not stated'}.",
        f"Device: {'a cluster' if options.scheduler else method.runner(progress).description}.",
    ]
    progress.log("\n".join(facts[-2:]))
    return _Model(method, facts, report)


def _map_layers(
    options: MapOptions, inputs: _Inputs, model: _Model, runs: BlockRuns, raster: ScoreRaster | None, progress: Progress
) -> tuple[Layer, Layer]:
    """The landslides, and the analysed area."""
    scene, grid, area, before, terrain = inputs
    mapper = SceneMapper(scene, grid, model.method, progress.part(0, 0.6 if before else 0.95))
    shapes, seen, met_cloud = mapper.map(runs, area, raster)
    if not len(seen):
        raise InputError(
            f"{scene.name} shows only cloud in the area to map; use another image, or if that is snow or glare, "
            "turn off the option 'Leave out thick cloud' (--no-mask-cloud)."
            if met_cloud
            else f"{scene.name} has only nodata or blank pixels in the area to map; "
            "check the imagery, and its nodata value."
        )
    if met_cloud:
        progress.warn(f"{scene.name} has thick cloud. The ground under it is left out of the analysed area.")
    if before:
        earlier = SceneMapper(*before, model.method, progress.part(0.6, 0.95))
        shapes = keep_new(shapes, scene, grid, earlier, runs)
    landslides = _landslide_layer(shapes, scene, options.min_area)
    if terrain:
        landslides = _on_slopes(landslides, terrain, options.min_slope, progress)
    return landslides, Layer(seen, {"area_m2": shapely.area(scene.ground.in_metres(seen)).round(1)}, scene.crs)


def _summarise(landslides: Layer, analysed: Layer, progress: Progress) -> dict[str, Any]:
    count = len(landslides.geometries)
    flagged, looked_at = (round(float(layer.fields["area_m2"].sum()), 1) for layer in (landslides, analysed))
    progress.log(f"Found {count:,} landslide(s): {flagged / 1e4:,.2f} ha of the {looked_at / 1e4:,.2f} ha analysed.")
    progress.on_percent(100)
    return {"count": count, "landslide_m2": flagged, "analysed_m2": looked_at}


def _landslide_layer(shapes: Shapes, scene: Scene, min_area: float) -> Layer:
    on_ground = scene.ground.in_metres(shapes.polygons)
    areas = shapely.area(on_ground)
    fields = {
        "area_m2": areas.round(1),
        "perim_m": shapely.length(on_ground).round(1),
        "confidence": shapes.values.round(3),
        **{
            name: np.full(len(areas), value, object if isinstance(value, str) else bool)
            for name, value in UNREVIEWED.items()
        },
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
