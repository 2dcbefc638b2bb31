"""Carry a result forward when it is given as the footprints of a new run."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import shapely

from ...core.products import BUILDINGS, identify
from ...core.progress import Progress
from ...core.reviews import ID
from ..results.map_result import MapResult
from ..results.merging import merge, report_changes
from ..results.reading import read_result
from ..results.views import in_crs, within
from .finders import FOOTPRINT
from .inputs import PipelineInputs

ORIGIN = "origin"  # the result's field for where each outline came from


def earlier_result(source: str | None, inputs: PipelineInputs) -> MapResult | None:
    """Return the rows of the footprints as a result, in their order, or None if they are plain footprints."""
    given = inputs.footprints and inputs.footprints.layer
    if not (source and given and identify("", given.fields) is BUILDINGS):
        return None
    whole = read_result(source, preferred=BUILDINGS)
    if not whole.record.version:  # In the copy that QGIS hands over, the layer's row numbers have become a field.
        whole.layer.fields.pop("fid", None)
    rows = {shape: row for row, shape in enumerate(shapely.to_wkb(whole.layer.geometries).tolist())}
    used = np.array([rows[each] for each in shapely.to_wkb(given.geometries)], int)
    whole, area = in_crs(whole, inputs.pair.crs), inputs.pair.to_map(np.array([inputs.area]))[0]
    # A verdict stays even if its row was not taken as a footprint, for lack of a building's tags.
    judged = np.flatnonzero(whole.reviewed)
    judged = np.setdiff1d(judged[shapely.intersects(area, whole.layer.geometries[judged])], used)
    return within(whole.take(np.append(used, judged)), area)


def carried_forward(earlier: MapResult, new: MapResult, progress: Progress) -> MapResult:
    """Return the new result with the earlier one's IDs and verdicts, and its grades where the new image shows none."""
    count = np.count_nonzero(new.layer.fields[ORIGIN] == FOOTPRINT)
    for name in {ID, ORIGIN} & earlier.layer.fields.keys():
        new.layer.fields[name][:count] = earlier.layer.fields[name][:count]
    merged, changes = merge([earlier, new], by_date=False)
    progress.log(
        "The footprints are an earlier result. Its verdicts were kept, and its grades where this image shows nothing."
    )
    report_changes(merged, changes, progress)
    return replace(merged, record=new.record)
