"""The "Export a result" job."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ...core.jobs.deliver import ExportOptions
from ...core.model_card import AFTER, BEFORE
from ...core.outputs.placing import Output, place_outputs
from ...core.progress import Progress
from ...core.provenance import Provenance
from ..output.outputs import plan_outputs
from ..summary.counting import summarise
from ..summary.job import report_figures
from ..summary.survey import read_survey
from .delivery import PHRASES, Delivery
from .imagery import read_pyramid
from .kmz import write_kmz
from .spreadsheet import write_workbook
from .waypoints import write_waypoints
from .web_map import write_web_map

_WRITERS = {".html": write_web_map, ".xlsx": write_workbook, ".kmz": write_kmz, ".gpx": write_waypoints}
_WITH_IMAGERY = (".html", ".kmz")


def export_result(options: ExportOptions, progress: Progress) -> dict[str, Any]:
    destination = plan_outputs(options)["output"]
    suffix = destination.path.suffix.lower()
    survey = read_survey(options.input, options.analysed_area, options.extent)
    if not survey.plane.is_on_earth and suffix != ".xlsx":
        raise InputError(f"The result has no CRS on the Earth, which a {suffix} file needs; export it as .xlsx.")
    progress.advance(0.2)
    record = Provenance(warnings=list(survey.result.record.warnings))
    summary = summarise(survey, options, record.keeping_warnings(progress.part(0.2, 0.4)))
    title, only_hit = PHRASES.title(summary.totals, options.title), options.only_hit or suffix == ".gpx"
    delivery = Delivery(summary, title, options.credit or "", record.warnings, only_hit)
    sides = {BEFORE: (options.before, options.before_bands), AFTER: (options.after, options.bands)}
    for step, (side, (raster, bands)) in enumerate(sides.items()):
        if raster and suffix in _WITH_IMAGERY:
            delivery.imagery[side] = read_pyramid(raster, bands, survey, progress.part(0.4 + step / 5, 0.6 + step / 5))
    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch, f"export{suffix}")
        _WRITERS[suffix](draft, delivery)
        progress.advance(0.98)
        place_outputs([Output(destination, draft)])
    progress.on_percent(100)
    return report_figures(summary, progress) | {"exported": len(delivery), "warnings": record.warnings}
