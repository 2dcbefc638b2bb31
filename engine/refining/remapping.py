"""Put a model's new outlines in the place of its old ones, around what people have decided."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas
import shapely

from ...core.result_store import REJECTED
from ...core.reviews import ID, NOTE, SAMPLE, new_ids
from ..results.map_result import ROW, MapResult
from ..results.measures import remeasured
from ..results.outlines import best_pairs, overlaps, rest_of, slack_of
from ..vector.layers import mended_rows


def is_pinned(result: MapResult) -> np.ndarray:
    """Mark the rows that must stay as they are: verdicts, and those in which a person has written anything."""
    fields = result.layer.fields
    written = [~pandas.isna(fields[name]) for name in (NOTE, SAMPLE, result.product.type_field) if name in fields]
    return np.logical_or.reduce([result.reviewed, *written])


def with_outlines(result: MapResult, new: MapResult, within: shapely.Geometry | None = None) -> MapResult:
    """Return a result with `new` for its unreviewed rows, or for those that lie `within` an area.

    A new row gives way to verdicts and rejections. It takes the ID, and the user's own fields, of the row that it
    replaces.
    """
    shapes, stays = mended_rows(result.layer.geometries), is_pinned(result)
    if within is not None:
        shapely.prepare(within)
        crossing = ~shapely.contains(within, shapes)
        stays[crossing] |= ~(
            shapely.area(shapely.intersection(shapes[crossing], within)) >= 0.9 * shapely.area(shapes[crossing])
        )
    kept, old = result.take(stays), result.take(~stays)
    new = _around(new, np.concatenate([shapes[stays], result.shapes_of(REJECTED)]))
    pairs = best_pairs(*overlaps(mended_rows(new.layer.geometries), shapes[~stays]))
    heirs, sources = np.array(list(pairs.items()), int).reshape(-1, 2).T
    orphans = np.delete(np.arange(len(new)), heirs)
    inherited = old.take(sources).with_shapes(new.layer.geometries[heirs])
    inherited = inherited.with_columns({name: column[heirs] for name, column in new.layer.fields.items() if name != ID})
    inherited = replace(inherited, stored=new.take(heirs).stored | {ROW: old.stored[ROW][sources]})
    added, taken = new.take(orphans), {*kept.ids, *inherited.ids, *(each.id for each in result.marks_of(REJECTED))}
    clashes = np.array([name in taken for name in added.ids], bool) | pandas.Series(added.ids).duplicated().to_numpy()
    added.ids[clashes] = new_ids(shapely.bounds(added.layer.geometries[clashes]).tolist(), taken | set(added.ids))
    joined = kept.followed_by([inherited, added])
    return joined.take(np.argsort(joined.stored[ROW], kind="stable"))


def _around(new: MapResult, decided: np.ndarray) -> MapResult:
    """Return the rows less the ground that is decided, and without those that were mostly that ground."""
    shapes, tree, slack = new.layer.geometries.copy(), shapely.STRtree(decided), slack_of(new.layer)
    is_cut = np.zeros(len(shapes), bool)
    for row in np.unique(tree.query(shapes, "intersects")[0]):
        rest = rest_of(shapes[row], shapely.union_all(decided[tree.query(shapes[row])]), slack)
        shapes[row], is_cut[row] = rest, rest is not shapes[row]
    # Each part of a cut outline becomes a row, since the layer may hold single polygons only.
    parts, sources = shapely.get_parts(shapes[is_cut], return_index=True)
    rows = np.append(np.flatnonzero(~is_cut), np.flatnonzero(is_cut)[sources])
    return remeasured(new.take(rows).with_shapes(np.append(shapes[~is_cut], parts)), is_cut[rows])
