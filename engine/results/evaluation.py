"""The "Evaluate" job. The result's fields say whether it is landslides or buildings."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import pyogrio
import pyproj
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from ...core.destinations import LayerPlace, write_text
from ...core.jobs.evaluate import EvaluateOptions
from ...core.progress import Progress
from ..damage.evaluation import evaluate_damage
from ..landslides.evaluation import evaluate_landslides
from ..output.outputs import plan_outputs
from ..vector.layers import read_polygons


def evaluate(options: EvaluateOptions, progress: Progress) -> dict[str, Any]:
    plan_outputs(options)

    def mapped_area(crs: pyproj.CRS | None) -> shapely.Geometry | None:
        if options.area:
            return shapely.union_all(read_polygons(options.area, crs, "mapped_area"))
        progress.warn(
            "No mapped area was given, so every polygon outside the reference counts as a false alarm, "
            "even where nobody looked."
        )
        return None

    function = evaluate_damage if _holds_grades(options.result) else evaluate_landslides
    figures, report = function(options, mapped_area, progress)
    if options.report:
        write_text(Path(options.report), report)
    progress.on_percent(100)
    return figures


def _holds_grades(source: str) -> bool:
    path, name = LayerPlace.parse(source)
    try:
        names = [name] if name else pyogrio.list_layers(path)[:, 0].tolist()
        usual = next((each for each in ("landslides", "buildings") if each in names), next(iter(names), None))
        return "damage_gra" in map(str.lower, pyogrio.read_info(path, layer=usual)["fields"])
    except (DataSourceError, DataLayerError):
        return False  # Reading it for its polygons will name the cause.
