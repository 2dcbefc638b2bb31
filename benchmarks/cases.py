"""The labelled imagery as scenes on disk, and the score of the real job on them."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import shapely

from ..core.jobs.landslides import MapOptions
from ..core.progress import Progress
from ..engine.landslides.mapping import map_landslides
from ..engine.vector.layers import read_layer
from ..recipes.data import PICTURE_GSDS, Data
from ..tests.support.synthetic import mask_polygons, placed, write_raster


class Case(NamedTuple):
    image: Path
    reference: shapely.Geometry
    mapped: shapely.Geometry | None = None


def labelled_cases(data: Data, name: str, scratch: Path) -> list[Case]:
    """Return Jiuzhaigou's scene, or each of a set's pictures as a scene of its own."""
    if name == "jiuzhaigou":
        landslides, mapped = (shapely.union_all(shapely.make_valid(part)) for part in data.jiuzhaigou_reference())
        return [Case(data.jiuzhaigou, landslides.intersection(mapped), mapped)]
    place = placed(PICTURE_GSDS[name])
    return [
        Case(write_raster(scratch / f"{name}-{index}.tif", tile.rgb, place), mask_polygons(tile.labels == 1, place))
        for index, tile in enumerate(data.picture_tiles(name))
    ]


def run_mapping(image: Path, **options: Any) -> tuple[shapely.Geometry, dict[str, Any]]:
    with tempfile.TemporaryDirectory() as scratch:
        output = f"{scratch}/result.gpkg"
        options = {"bands": "1,2,3"} | options  # About one small picture in 200 is asked about them.
        result = map_landslides(MapOptions(input=str(image), output=output, **options), Progress())  # type: ignore[arg-type]
        return shapely.union_all(read_layer(output, "landslides").geometries), result


def pooled_iou(cases: Iterable[Case], **options: Any) -> float:
    both = either = 0.0
    for image, reference, mapped in cases:
        found, _ = run_mapping(image, **options, extent=mapped.bounds if mapped else None)
        found = found.intersection(mapped) if mapped else found
        overlap = found.intersection(reference).area
        both, either = both + overlap, either + found.area + reference.area - overlap
    return both / either
