"""The "Improve a result from my verdicts" job. The result's product says what learns from them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ...core.errors import InputError, OptionError
from ...core.jobs.results import RefineOptions
from ...core.progress import Progress
from ...core.provenance import PART
from ...core.result_store import UndoStep
from ..dispatch import engine_function
from ..output.outputs import plan_outputs
from ..results.map_result import MapResult, run_time
from ..results.queue import with_queue
from ..results.reading import find_result, interpret
from ..vector.layers import read_polygon_layer
from .in_place import LayerUpdate
from .undoing import model_rows, with_model_rows

_MOST_UNDO_STEPS = 10


class Refinement(NamedTuple):
    """What a product's refiner returns."""

    result: MapResult
    is_changed: bool  # False if the old map is kept
    verdict: str  # one sentence for the user
    errors: tuple[float, float] | None = None  # the share wrong on held-out verdicts, before and after


def refine_result(options: RefineOptions, progress: Progress) -> dict[str, Any]:
    """Improve the unreviewed part of a result, or take that back, and return the figures."""
    if not (options.output or options.in_place):
        raise OptionError("Give an output (-o), or turn on 'Change the result itself' (--in-place).")
    place, product, description = find_result(options.input)
    if not product.refiner:
        raise InputError(f"A map of {product.name} cannot be refined; correct it by hand.")
    places = plan_outputs(options, product=product.name) if options.output else {}
    update = LayerUpdate(place, product) if options.in_place else None
    saved = read_polygon_layer(str(place))
    start = interpret(place, product, description, saved)
    if PART in start.record.facts:
        progress.warn(start.record.facts[PART])
    progress.advance(0.05)
    refinement = _undone(start) if options.undo else _refined(start, options, progress.part(0.05, 0.9))
    (progress.log if refinement.is_changed else progress.warn)(refinement.verdict)
    result = with_queue(refinement.result).with_measures()
    progress.advance(0.95)
    if places:
        result.write(places)
    if update:
        update.save(saved, start, result)
    progress.on_percent(100)
    figures = {"improved": int(refinement.is_changed and not options.undo), "changed": _changed(start, result)}
    return result.figures | figures | dict(zip(("errors_before", "errors_after"), refinement.errors or ()))


def _refined(start: MapResult, options: RefineOptions, progress: Progress) -> Refinement:
    refinement: Refinement = engine_function(start.product.refiner)(start, options, progress)
    if not refinement.is_changed:
        return refinement
    steps = [*start.undo, UndoStep(run_time(), model_rows(start))][-_MOST_UNDO_STEPS:]
    return refinement._replace(result=refinement.result.with_undo_steps(steps))


def _undone(start: MapResult) -> Refinement:
    if not start.undo:
        raise InputError("This result has no refinement to take back. Only a GeoPackage remembers them.")
    *earlier, last = start.undo
    return Refinement(
        with_model_rows(start, last.content).with_undo_steps(earlier), True, "The last refinement was taken back."
    )


def _changed(start: MapResult, result: MapResult) -> int:
    """Count the features that came or went, or have another grade or outline."""
    if start.product.grades:
        return int(
            np.sum(start.layer.fields[start.product.grade_field] != result.layer.fields[start.product.grade_field])
        )
    before, after = (dict(zip(each.ids.tolist(), each.layer.geometries.tolist())) for each in (start, result))
    return sum(before.get(name) != after.get(name) for name in before.keys() | after.keys())
