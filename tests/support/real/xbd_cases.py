"""The xBD tiles as pairs on disk, changed in set ways, and the tally of a real job on them."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pyproj
import rasterio
from affine import Affine

from ....core.jobs import JOBS
from ....core.outputs.rule import Destination
from ....core.progress import Progress
from ....engine.damage.evaluation import Tally, in_common_metres, tally
from ....engine.damage.finders import FOOTPRINT, RUBBLE
from ....engine.damage.grades import read_kinds
from ....engine.damage.mapping import ORIGIN
from ....engine.dispatch import run_job
from ....engine.output.outputs import Result, write_results
from ....engine.raster.ground import apply_affine
from ....engine.raster.scene import Scene
from ....engine.vector.layers import Layer, read_layer
from ....models.damage.tiles import Kind
from ....recipes.data import XbdPair
from ..recolouring import recolour
from ..synthetic import UTM, write_raster


def save_footprints(layer: Layer, path: Path, **fields: np.ndarray) -> str:
    """With no fields but those given."""
    write_results([Result(layer._replace(fields=fields), Destination(path, "buildings"), "buildings")], "")
    return str(path)


def run_damage(job: str, pre: Path | None, post: Path, footprints: Layer | None = None, **options: Any) -> Layer:
    """Return a real job's buildings. With `footprints`, return only those, and not the buildings that it adds."""
    with tempfile.TemporaryDirectory() as folder:
        output = f"{folder}/result.gpkg"
        if footprints:
            options["footprints"] = save_footprints(footprints, Path(folder) / "footprints.gpkg")
        options = {"bands": "1,2,3", "before_bands": "1,2,3"} | options  # A tile under blue smoke is asked about them.
        run_job(JOBS[job], JOBS[job].options(**{"pre": pre, "post": post, "output": output, **options}), Progress())
        result = read_layer(output, "buildings")
    return result.take(result.fields[ORIGIN] == FOOTPRINT) if footprints else result


def run_pair(job: str, pair: XbdPair, footprints: bool, **options: Any) -> Tally:
    result = run_damage(job, pair.pre, pair.post, pair.buildings if footprints else None, **options)
    return tally(*in_common_metres(result, pair.buildings))


def is_flagged(result: Layer) -> np.ndarray:
    return np.asarray(read_kinds(result, None, "result")) > Kind.INTACT


def is_rubble(result: Layer) -> np.ndarray:
    return result.fields[ORIGIN] == RUBBLE


def rewritten(image: Path, target: Path, change: Callable[[np.ndarray], np.ndarray]) -> Path:
    """Return a copy with changed pixels. Black, which is nodata, stays black."""
    with rasterio.open(image) as raster:
        rgb = np.ascontiguousarray(np.moveaxis(raster.read(), 0, -1))
        return write_raster(target, change(rgb) * rgb.any(axis=2, keepdims=True), raster.transform, raster.crs)


def as_jpeg(rgb: np.ndarray, quality: int = 50) -> np.ndarray:
    saved = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return np.asarray(cv2.imdecode(saved, cv2.IMREAD_COLOR_RGB))


def altered(image: Path, target: Path, look: str | None = None, metres: float = 0) -> Path:
    """A copy, recoloured, or placed wrongly by so many metres to the north-east."""
    with Scene(str(image)) as scene, rasterio.open(image) as raster:
        rgb, pixels = np.moveaxis(raster.read(), 0, -1), metres / scene.gsd
        moved = raster.transform @ Affine.translation(0.8 * pixels, -0.6 * pixels)
        blank = ~rgb.any(axis=2, keepdims=True)
        return write_raster(target, recolour(rgb, look) * ~blank if look else rgb, moved, raster.crs)


def sampled(pairs: Sequence[XbdPair], count: int) -> list[XbdPair]:
    """About `count` of their buildings, at random, the same ones every time."""
    rng, share = np.random.default_rng(0), count / sum(len(pair.kinds) for pair in pairs)
    thinned = [replace(pair, buildings=pair.buildings.take(rng.random(len(pair.kinds)) < share)) for pair in pairs]
    return [pair for pair in thinned if len(pair.kinds)]


def as_one_pair(pairs: Sequence[XbdPair], folder: Path) -> XbdPair:
    """An event's tiles as one mosaic, each in a block of its own, with nodata between them."""
    with Scene(str(pairs[0].pre)) as scene:
        gsd = scene.gsd
    pitch, across = 2048, math.ceil(math.sqrt(len(pairs)))
    transform = Affine.scale(gsd, -gsd) @ Affine.translation(pitch * 500, -pitch * 3000)
    mosaics = np.zeros((2, pitch * math.ceil(len(pairs) / across), pitch * across, 3), np.uint8)
    buildings = []
    for index, pair in enumerate(pairs):
        top, left = (pitch * place for place in divmod(index, across))
        for mosaic, image in zip(mosaics, (pair.pre, pair.post)):
            with rasterio.open(image) as raster:
                mosaic[top : top + raster.height, left : left + raster.width] = np.moveaxis(raster.read(), 0, -1)
                moved = transform @ Affine.translation(left, top) @ ~raster.transform
        buildings.append(apply_affine(pair.buildings.geometries, moved))
    pre, post = (
        write_raster(folder / f"{date}.tif", mosaic, transform, tiled=True, nodata=0)
        for date, mosaic in zip(("pre", "post"), mosaics)
    )
    grades = np.concatenate([pair.buildings.fields["subtype"] for pair in pairs])
    return XbdPair(pairs[0].event, pre, post, Layer(np.concatenate(buildings), {"subtype": grades}, pyproj.CRS(UTM)))
