"""Map a result's landslides again, with what a person confirmed, drew and rejected."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from ...core.errors import InputError
from ...core.inputs.sources import file_name
from ...core.jobs.landslides import MapOptions
from ...core.jobs.results import RefineOptions
from ...core.products import AREA, LANDSLIDES
from ...core.progress import Progress
from ...core.result_store import SWEPT
from ...core.reviews import DRAWN, IMAGE_DATE, METHOD
from ...models.landslide.verdicts import Correction, PixelModel, correct, pixel_features
from ...models.logits import logit
from ..landslides.inference import Inference
from ..landslides.mapping import find_landslides
from ..mapping import MappingRun
from ..output.layer_files import write_layer
from ..raster.grid import Block
from ..raster.ground import reproject
from ..raster.stack import RasterStack, StackPixels
from ..results.map_result import ROW, MapResult, from_model
from ..results.outlines import true_rejections
from ..results.views import View, views_of
from ..tiling.journal import digest
from ..tiling.segmentation import Segmentation
from ..vector.layers import Layer, mended_polygons, mended_rows
from .job import Refinement
from .recorded import recorded_model, recorded_raster, recorded_settings
from .remapping import with_outlines
from .verdict_pixels import Verdicts, sample_pixels

FEWEST_VERDICTS = 4


class _NoBetter(Exception):
    """Ends the run before its long part."""


@dataclass(frozen=True)
class _CorrectedInference(Inference):
    correction: PixelModel

    def logits(self, pixels: StackPixels, block: Block) -> np.ndarray:
        zero = logit(self.options.threshold)
        features = pixel_features(pixels.after, super().logits(pixels, block) - zero, pixels.valid)
        rows = [self.correction.logits(part.reshape(-1, part.shape[2])) for part in np.array_split(features, 16)]
        return np.concatenate(rows).reshape(pixels.valid.shape) + np.float32(zero)

    @property
    def segmentation(self) -> Segmentation:
        plain = super().segmentation
        assert isinstance(plain, Segmentation)  # nosec B101: the paper's preset is not used here
        return replace(plain, settings=(plain.settings, digest(self.correction[:3]), self.correction.blend))


def refine_landslides(result: MapResult, options: RefineOptions, progress: Progress) -> Refinement:
    """Run the mapping as it was recorded, with a correction of its logits, if held-out verdicts say that it helps."""
    if result.verdicts < FEWEST_VERDICTS:
        return Refinement(
            result, False, f"The map was kept. Confirm, draw or reject at least {FEWEST_VERDICTS} landslides."
        )
    learnt: list[Correction] = []
    stacks: list[RasterStack] = []

    def corrected(inference: Inference, stack: RasterStack, area: shapely.Geometry | None) -> Inference:
        stacks.append(stack)
        if not (is_earlier := stack is not stacks[0]):
            learnt[:] = [correct(sample_pixels(inference, stack, area, _verdicts(result, stack)))]
        if not (model := learnt[0].model):
            raise _NoBetter
        if is_earlier:  # On the pre-event image, a scar that either model sees is an old one.
            model = model._replace(blend=model.blend._replace(only_adds=True))
        return _CorrectedInference(inference.model, inference.options, inference.progress, model)

    with tempfile.TemporaryDirectory() as scratch:
        mapping, view = _mapping_options(result, options, Path(scratch))
        # The first run gave the warnings about this imagery.
        with MappingRun(mapping, LANDSLIDES, replace(progress, warn=progress.log)) as run:
            try:
                layer, coverage, _ = find_landslides(mapping, run, corrected)
            except _NoBetter:
                advice = "More verdicts may help: confirm some, reject some, and draw some that were missed."
                return Refinement(
                    result,
                    False,
                    f"The map was kept, since the new one is not clearly better. {advice}",
                    learnt[0].errors,
                )
            seen = run.result(layer, coverage).analysed
    assert seen  # nosec B101
    crs = result.layer.crs
    layer = layer._replace(geometries=reproject(layer.geometries, layer.crs, crs), crs=crs)
    new = from_model(LANDSLIDES, layer, result.record, view.mark.id)
    new.layer.fields[IMAGE_DATE][:] = view.mark.time
    refined = with_outlines(result, new, shapely.union_all(mended_polygons(seen.geometries, seen.crs, crs)))
    refined = refined.take(np.isfinite(refined.stored[ROW]) | ~(refined.layer.fields[AREA] < mapping.min_area))
    tested = (
        f"By held-out verdicts, its IoU is about {learnt[0].iou_after:.2f}, against {learnt[0].iou_before:.2f} before."
    )
    return Refinement(refined, True, f"From a person's verdicts, the rest was mapped again. {tested}", learnt[0].errors)


def _mapping_options(result: MapResult, options: RefineOptions, scratch: Path) -> tuple[MapOptions, View]:
    """Return the options of the run that made a result, and the view of it that the imagery shows."""
    given = {"input": options.imagery, "before": options.before, "dem": options.dem}
    rasters = {name: recorded_raster(result, name, raster, options.input) for name, raster in given.items()}
    for name, flag in zip(given, ("--imagery", "--before", "--dem")):
        if not rasters[name] and ((recorded := result.record.options.get(name)) or name == "input"):
            raise InputError(
                f"The map was made from {recorded or 'an image'}, which is not beside it; "
                f"give it among the inputs ({flag})."
            )
    name, area = file_name(rasters["input"].path) if rasters["input"] else "", None
    view = max(views_of(result), key=lambda each: (each.mark.note == name, each.age))
    if not view.ground.is_empty:
        area = scratch / "area.gpkg"
        write_layer(area, "area", Layer(shapely.get_parts(view.ground), {}, result.layer.crs), "analysed_area", "")
    values: dict[str, Any] = (
        recorded_settings(result, MapOptions) | rasters | {"preset": "quick", "device": options.device}
    )
    values |= {"model": recorded_model(result, options), "area": area, "output": scratch / "unused.gpkg"}
    return MapOptions(**values), view


def _verdicts(result: MapResult, stack: RasterStack) -> Verdicts:
    def on_grid(shapes: np.ndarray) -> np.ndarray:
        return mended_rows(stack.to_grid(shapes, result.layer.crs))

    shapes, is_drawn = on_grid(result.layer.geometries), result.layer.fields[METHOD] == DRAWN[METHOD]
    rejected = shapely.from_wkb(np.array([each.shape for each in true_rejections(result)], object))
    return Verdicts(
        shapes[result.reviewed],
        is_drawn[result.reviewed],
        on_grid(rejected),
        on_grid(result.shapes_of(SWEPT)),
        shapes[~result.reviewed],
    )
