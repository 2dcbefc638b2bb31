"""The "Measure landslides" job."""

from __future__ import annotations

from contextlib import closing
from typing import Any

import numpy as np
import shapely

from ...core.errors import InputError
from ...core.inputs.sources import file_name
from ...core.jobs.deliver import MeasureOptions
from ...core.progress import Progress
from ...core.summary.inventory import RELIEF_LABELS
from ..output.outputs import plan_outputs
from ..raster.terrain import Terrain
from ..vector.layers import mended_rows
from .reading import read_result


def measure_landslides(options: MeasureOptions, progress: Progress) -> dict[str, Any]:
    result = read_result(options.input).with_measures()
    if not result.product.measuring_job:
        raise InputError(f"{file_name(options.input)} holds no landslides; choose a result that does.")
    places, shapes = plan_outputs(options), mended_rows(result.layer.geometries)
    if not (real := ~shapely.is_missing(shapes)).any():
        raise InputError(f"{file_name(options.input)} has no landslide to measure.")
    with closing(Terrain(options.dem, shapely.box(*shapely.total_bounds(shapes)), result.layer.crs)) as terrain:
        measured = terrain.measure(shapes[real], progress)
    # A landslide that this DEM does not reach keeps what another gave it.
    reached = np.isfinite(measured["slope_max"])
    columns = {
        name: np.array(result.layer.fields.get(name, np.full(len(result), np.nan)), float) for name in RELIEF_LABELS
    }
    for name, column in columns.items():
        column[np.flatnonzero(real)[reached]] = measured[name][reached]
    if not reached.all():
        progress.warn(f"{(~reached).sum():,} landslide(s) lie outside {terrain.name}, and were not measured on it.")
    result.record.options["dem"] = terrain.name
    result.with_columns(columns).write(places)
    progress.on_percent(100)
    return {"count": len(result), "measured": int(reached.sum()), "provenance": result.record.to_text()}
