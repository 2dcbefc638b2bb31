"""The labelled imagery as scenes on disk, and the score of the real job on them."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rasterio.shutil
import shapely
from affine import Affine

from ..core.jobs.landslides import MapOptions
from ..core.progress import Progress
from ..engine.landslides.mapping import map_landslides
from ..engine.raster.grid import Box
from ..engine.raster.ground import apply_affine
from ..engine.raster.scene import Scene
from ..engine.vector.layers import read_layer
from ..recipes.data import PICTURE_GSDS, Data
from ..tests.support.recolouring import recolour
from ..tests.support.synthetic import mask_polygons, placed, write_raster


class Case(NamedTuple):
    image: Path
    reference: shapely.Geometry
    mapped: shapely.Geometry | None = None


def picture_cases(data: Data, name: str, scratch: Path, look: str | None = None) -> list[Case]:
    cases = []
    for index, tile in enumerate(data.picture_tiles(name)):
        transform = placed(PICTURE_GSDS[name])
        image = write_raster(scratch / f"{name}-{index}.tif", recolour(tile.rgb, look) if look else tile.rgb, transform)
        cases.append(Case(image, mask_polygons(tile.labels == 1, transform)))
    return cases


def jiuzhaigou_case(data: Data, scratch: Path, look: str | None, alone: bool) -> Case:
    """The scene itself, its split's half alone, or that half recoloured at 0.8 m."""
    landslides, mapped = (shapely.union_all(shapely.make_valid(part)) for part in data.jiuzhaigou_reference())
    image = data.jiuzhaigou
    if alone and not look:
        west, south, east, north = mapped.bounds
        image = scratch / "jiuzhaigou.vrt"
        rasterio.shutil.copy(f"vrt://{data.jiuzhaigou.absolute()}?projwin={west},{north},{east},{south}", image, "VRT")
    elif look:
        with Scene(str(image)) as scene:
            grid = scene.grid(scene.gsd / 0.8)
            half = Box(*map(round, apply_affine(np.array([mapped]), ~grid.transform)[0].bounds))
            rgb, valid = scene.read(grid, half, Progress())
        pixels = recolour(rgb, look) * valid[..., None]
        image = write_raster(
            scratch / "jiuzhaigou.tif", pixels, grid.transform @ Affine.translation(*half[:2]), nodata=0
        )
    return Case(image, landslides.intersection(mapped), mapped)


def labelled_cases(
    data: Data, name: str, scratch: Path, look: str | None = None, val_alone: bool = False
) -> list[Case]:
    return (
        [jiuzhaigou_case(data, scratch, look, val_alone)]
        if name == "jiuzhaigou"
        else picture_cases(data, name, scratch, look)
    )


def run_mapping(image: Path, **options: Any) -> tuple[shapely.Geometry, dict[str, Any]]:
    with tempfile.TemporaryDirectory() as scratch:
        output = f"{scratch}/result.gpkg"
        result = map_landslides(MapOptions(input=str(image), output=output, **options), Progress())  # type: ignore[arg-type]
        return shapely.union_all(read_layer(output, "landslides").geometries), result


def pooled_iou(cases: Iterable[Case], own_models: Mapping[Path, str] | None = None, **options: Any) -> float:
    both = either = 0.0
    for image, reference, mapped in cases:
        own = {"model": own_models[image]} if own_models and image in own_models else {}
        found, _ = run_mapping(image, **options, **own, extent=mapped.bounds if mapped else None)
        found = found.intersection(mapped) if mapped else found
        overlap = found.intersection(reference).area
        both, either = both + overlap, either + found.area + reference.area - overlap
    return both / either


def flagged_share(images: Iterable[Path], **options: Any) -> float:
    results = [run_mapping(image, **options)[1] for image in images]
    return sum(result["landslide_m2"] for result in results) / sum(result["analysed_m2"] for result in results)
