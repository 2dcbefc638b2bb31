"""The "Evaluate" job. The result's product says how it is scored."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyogrio
import pyproj
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from ...core.destinations import LayerPlace
from ...core.jobs.evaluate import EvaluateOptions
from ...core.outputs.placing import place_outputs
from ...core.products import LANDSLIDES, PRODUCTS, Product, identify
from ...core.progress import Progress
from ..dispatch import engine_function
from ..output.outputs import page_output, plan_outputs
from ..vector.layers import read_polygons, vector_address


def evaluate(options: EvaluateOptions, progress: Progress) -> dict[str, Any]:
    places = plan_outputs(options)

    def mapped_area(crs: pyproj.CRS | None) -> shapely.Geometry | None:
        if options.area:
            return shapely.union_all(read_polygons(options.area, crs, "mapped_area"))
        progress.warn(
            "No mapped area was given, so every polygon outside the reference counts as a false alarm, "
            "even where nobody looked."
        )
        return None

    result, product = _find_result(options.result)
    figures, report = engine_function(product.evaluator)(replace(options, result=result), mapped_area, progress)
    if options.report:
        place_outputs([page_output(places["report"], report)])
    progress.on_percent(100)
    return figures


def _find_result(source: str) -> tuple[str, Product]:
    """Return the result's layer and its product. Another program's map counts by its grade field, if it has one."""
    path, name = LayerPlace.parse(source)
    with suppress(DataSourceError, DataLayerError):  # Reading it for its polygons will name the cause.
        names = [name] if name else pyogrio.list_layers(vector_address(path))[:, 0].tolist()
        ours = next((each for each in PRODUCTS if each in names), None)
        about = pyogrio.read_info(vector_address(path), layer=ours or next(iter(names), None))
        fields = [field.lower() for field in about["fields"]]
        graded = next((each for each in PRODUCTS.values() if each.grade_field in fields), None)
        product = identify((about["layer_metadata"] or {}).get("DESCRIPTION", ""), fields)
        return str(LayerPlace(path, ours)) if ours and "|" not in source else source, graded or product or LANDSLIDES
    return source, LANDSLIDES
