"""A simulated reviewer, who answers from a reference and saves as another program would."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas
import shapely

from ....core.products import BUILDINGS, LANDSLIDES
from ....core.reviews import QUEUE
from ....engine.results.map_result import MapResult
from ....engine.results.measures import centres_in_metres
from ....engine.results.reading import read_result
from ....engine.vector.overlaps import covered
from ....models.damage.tiles import Kind
from .made_results import editing

ORDERS = ("default", "random", "least sure", "worst first", "safest first", "one area")
_GRADES = dict(zip((Kind.DESTROYED, Kind.DAMAGED, Kind.SLIGHT, Kind.INTACT), BUILDINGS.grades))


def in_order(result: MapResult, order: str, seed: int = 0) -> np.ndarray:
    """Return the unreviewed rows that have a score, in one of `ORDERS`."""
    rng, scores = np.random.default_rng(seed), result.layer.fields[result.product.score_field]
    places = centres_in_metres(result.layer)
    keys = {
        "default": pandas.Series(result.layer.fields[QUEUE]).to_numpy(float, na_value=np.inf),
        "random": rng.random(len(result)),
        "least sure": np.abs(scores - result.record.threshold),
        "worst first": -scores,
        "safest first": scores,
        "one area": np.hypot(*(places - rng.choice(places)).T),
    }
    rows = np.argsort(keys[order], kind="stable")
    return rows[(np.isfinite(scores) & ~result.reviewed)[rows]]


def grade_buildings(path: Path, rows: np.ndarray, kinds: np.ndarray) -> None:
    """Give rows of a result, from which none was deleted, their true grades."""
    with editing(path, BUILDINGS) as layer:
        for row in rows:
            layer.set(row + 1, reviewed=1, damage_gra=_GRADES[kinds[row]].name)


def review_landslides(path: Path, reference: np.ndarray, count: int) -> None:
    """Give half the verdicts from the queue, and then draw the largest landslides that are mostly unmapped."""
    result = read_result(str(path))
    shapes, areas = shapely.make_valid(result.layer.geometries), shapely.area(reference)
    unmapped = areas - covered(reference, shapes)
    missed = [row for row in np.argsort(-unmapped) if unmapped[row] > areas[row] / 2]
    asked = in_order(result, "default")[: count - min(len(missed), count // 2)]
    is_true = covered(shapes[asked], reference) >= shapely.area(shapes[asked]) / 2
    with editing(path, LANDSLIDES) as layer:
        for row, confirms in zip(asked, is_true):
            if confirms:
                layer.set(layer.row_of(result.ids[row]), reviewed=1)
            else:
                layer.delete(layer.row_of(result.ids[row]))
        for row in missed[: count - len(asked)]:
            layer.add(geom=reference[row])
