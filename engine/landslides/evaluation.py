"""Landslide polygons against a reference inventory."""

from __future__ import annotations

from contextlib import closing
from typing import Any

import numpy as np
import pyproj
import shapely
from sklearn.metrics import average_precision_score

from ...core.errors import InputError
from ...core.jobs.evaluate import EVALUATE, SIZE_CLASSES, EvaluateOptions
from ...core.model_card import Tiling
from ...core.options import Raster
from ...core.progress import Progress
from ..output.html_report import page, table, tag
from ..raster.band import Band
from ..raster.grid import Grid
from ..raster.ground import Ground, apply_affine
from ..vector.layers import mended_polygons, rasterize_box, read_polygon_layer, read_polygons
from ..vector.overlaps import MappedArea, areas_in_common, clipped, covered, dissolved, ratio, shown

_SCORE_BINS = 4096


def evaluate_landslides(
    options: EvaluateOptions, mapped_area: MappedArea, progress: Progress
) -> tuple[dict[str, Any], str]:
    """Compare a result with a reference inventory, and return the figures and the report."""
    layer = read_polygon_layer(options.reference, "landslides")
    crs = layer.crs
    reference = mended_polygons(layer.geometries, crs, crs)
    found = read_polygons(options.result, crs, "landslides")
    if not len(reference):
        raise InputError("The reference has no polygons; choose a layer of mapped landslides.")
    mapped = mapped_area(crs)
    if mapped is not None:
        reference, found = (clipped(polygons, mapped) for polygons in (reference, found))
        if not len(reference):
            raise InputError("No reference polygon lies in the mapped area; check both layers and their CRSs.")
    progress.advance(0.2)
    ground = Ground(crs, *reference[0].centroid.coords[0])
    figures = compare(ground.in_metres(found), ground.in_metres(reference))
    progress.advance(0.5)
    if options.scores:
        figures["ap"] = average_precision(options.scores, reference, mapped, crs, progress.part(0.5, 1))
    progress.log(
        ", ".join(f"{EVALUATE.figures[name]} {shown(figures[name])}" for name in ("iou", "f1", "precision", "recall"))
        + "."
    )
    return figures, _report(figures)


def compare(found: np.ndarray, reference: np.ndarray) -> dict[str, Any]:
    """Return the figures by area and by object, for two sets of polygons in metres."""
    found, reference = shapely.make_valid(found), shapely.make_valid(reference)
    found_ground, true_ground = dissolved(found), dissolved(reference)
    both, flagged, true = areas_in_common(found_ground, true_ground)
    figures: dict[str, Any] = {
        "iou": ratio(both, flagged + true - both),
        "f1": ratio(2 * both, flagged + true),
        "precision": ratio(both, flagged),
        "recall": ratio(both, true),
    }
    errors = {
        "omission": (shapely.area(reference), covered(reference, found_ground) < shapely.area(reference) / 2),
        "commission": (shapely.area(found), covered(found, true_ground) == 0),
    }
    for kind, (areas, wrong) in errors.items():
        for suffix, (_, least, most) in SIZE_CLASSES.items():
            members = (areas >= least) & (areas < most)
            figures[f"{kind}{suffix}"] = ratio(wrong[members].sum(), members.sum())
            figures[f"{kind}{suffix}_of"] = int(members.sum())
    return figures


def average_precision(
    scores: Raster, reference: np.ndarray, mapped: shapely.Geometry | None, crs: pyproj.CRS | None, progress: Progress
) -> float:
    """Return the average precision over the score raster's valid pixels in the mapped area."""
    counts = np.zeros((2, _SCORE_BINS + 1))
    with closing(Band(scores, "probability raster")) as band:
        truth, area = (
            shapely.STRtree(apply_affine(mended_polygons(polygons, crs, band.crs), ~band.dataset.transform))
            for polygons in (reference, np.array([mapped]))
        )
        blocks = list(Grid(band.box.right, band.box.bottom, band.dataset.transform, 1).blocks(Tiling()))
        for index, (box, _) in enumerate(blocks):
            progress.advance(index / len(blocks))
            values = band.read(box)
            counted = np.isfinite(values) & (mapped is None or rasterize_box(area, box))
            if ((values[counted] < 0) | (values[counted] > 1)).any():
                raise InputError(
                    f"{band.name} has values outside 0 to 1; choose the probability raster that came with the result."
                )
            np.add.at(
                counts, (rasterize_box(truth, box)[counted].astype(int), (values[counted] * _SCORE_BINS).astype(int)), 1
            )
    if not counts[1].any():
        raise InputError(
            f"{band.name} covers no reference polygon; choose the probability raster that came with the result."
        )
    is_landslide, steps = np.nonzero(counts)
    return float(average_precision_score(is_landslide, steps, sample_weight=counts[is_landslide, steps]))


def _report(figures: dict[str, Any]) -> str:
    by_area = [
        (EVALUATE.figures[name], shown(figures[name]))
        for name in ("iou", "f1", "precision", "recall", "ap")
        if name in figures
    ]
    by_size = [
        (
            label,
            figures[f"omission{suffix}_of"],
            shown(figures[f"omission{suffix}"], ".0%"),
            figures[f"commission{suffix}_of"],
            shown(figures[f"commission{suffix}"], ".0%"),
        )
        for suffix, (label, *_) in SIZE_CLASSES.items()
    ]
    return page(
        "Evaluation",
        tag("h2", "By area, pooled"),
        table(["Measure", "Value"], by_area),
        tag("h2", "By object"),
        table(["Size", "In the reference", "Omitted", "In the result", "False alarms"], by_size),
        tag(
            "p",
            "Omitted: less than half covered by the result. False alarm (commission): overlaps no reference polygon.",
            class_="note",
        ),
    )
