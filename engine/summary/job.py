"""The "Summarise a result" job."""

from __future__ import annotations

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import shapely

from ...core.jobs.deliver import SummariseOptions
from ...core.progress import Progress
from ...core.provenance import Provenance
from ...core.summary.phrases import Phrases
from ..exports.delivery import Delivery
from ..exports.spreadsheet import write_workbook
from ..output.outputs import Result, plan_outputs, write_results
from .counting import Summary, summarise
from .survey import read_survey

_DIMENSIONS = {"line": 1, "point": 0}


def summarise_result(options: SummariseOptions, progress: Progress) -> dict[str, Any]:
    places = plan_outputs(options)
    survey = read_survey(options.input, options.analysed_area)
    progress.advance(0.3)
    record = Provenance.begin("", options)
    summary = summarise(survey, options, record.keeping_warnings(progress.part(0.3, 0.8)))
    figures = report_figures(summary, progress)
    phrases, mapped = Phrases(), survey.result.record
    facts = {"Result": mapped.headline, "Review": phrases.caveat(summary.totals)}
    record = replace(record, facts=facts, warnings=[*mapped.warnings, *record.warnings])
    results = []
    for option in (each for each in options.declared() if each.layer and each.name in places):
        layer = summary.totals_layer() if option.name == "output" else summary.layers[option.name]
        is_points = option.geometry == "any" and (shapely.get_dimensions(layer.geometries) == 0).any()
        dimension = 0 if is_points else _DIMENSIONS.get(option.geometry, 2)
        results.append(Result(layer, places[option.name], option.layer, dimension=dimension))
    with tempfile.TemporaryDirectory() as scratch:
        files = {places["table"]: Path(scratch, "table.xlsx")} if options.table else {}
        for path in files.values():
            delivery = Delivery(summary, phrases.title(summary.totals, None), "", record.warnings, only_hit=False)
            write_workbook(path, delivery, with_features=False)
        write_results(results, record.to_text(), files)
    progress.on_percent(100)
    return figures | {"provenance": record.to_text(), "warnings": record.warnings}


def report_figures(summary: Summary, progress: Progress) -> dict[str, Any]:
    """Log the totals, and return them as a job's figures. `totals` is the whole record, for the briefing."""
    phrases, totals = Phrases(), summary.totals
    progress.log("\n".join([phrases.sentence(totals), phrases.coverage(totals), phrases.caveat(totals)]))
    return totals.whole.figures | {"totals": totals.to_json()}
