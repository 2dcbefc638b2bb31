"""A user's inventory as tiles, split by place into a part to train on and a part to judge by."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from ...core.errors import InputError, OptionError
from ...core.jobs.landslides import TrainOptions
from ...core.progress import Progress
from ...models.landslide.tiles import Label, Tile, holds
from ..raster.ground import reproject
from ..raster.scene import open_scene
from ..vector.layers import mended_polygons, read_polygon_layer
from .inventory import scene_tiles
from .picture_folders import find_pictures

# By preset. Training holds every pixel, at each anchor, in about ten bytes; or as it was read, in four.
MOST_PIXELS = {"quick": 10**9, "paper": 4 * 10**9}
HELD_BACK = 0.2


class TrainingSet(NamedTuple):
    train: list[Tile]
    validation: list[Tile]
    source_gsds: list[float]


def read_training_set(options: TrainOptions, finest_anchor: float, progress: Progress) -> TrainingSet:
    """Read the tiles, shrinking those whose pixels are finer than `finest_anchor`. At 0, none is shrunk."""
    if not (options.images or options.folder):
        raise OptionError("There is nothing to train on; give imagery with its landslides, or image and mask folders.")
    if len({bool(options.images), bool(options.landslides), bool(options.area)}) > 1:
        raise OptionError(
            "Imagery (--images), mapped landslides (--landslides) and mapped area (--area) go together; give all three."
        )
    gsds: list[float] = []
    runs = [_raster_run(options, finest_anchor, gsds, progress)] if options.images else []
    for pictures in find_pictures(Path(options.folder)) if options.folder else ():
        runs.append([])
        room = MOST_PIXELS[options.preset] - sum(tile.labels.size for run in runs for tile in run)
        for picture in pictures:
            tile = picture.read(options.gsd, progress, options.bands)
            gsds.append(tile.gsd)
            runs[-1].append(tile.at_anchor(finest_anchor) if tile.gsd < finest_anchor else tile)
            room = _spend(room, runs[-1][-1], options.preset)
    for label, missing in ((Label.LANDSLIDE, "no landslide"), (Label.BACKGROUND, "nothing but landslide")):
        if not any(holds(run, label) for run in runs):
            raise InputError(f"The training set holds {missing}; check its masks or polygons, and the mapped area.")
    parts = [_split(run) for run in runs]
    train, validation = ([tile for part in parts for tile in part[side]] for side in (0, 1))
    if not holds(validation, Label.LANDSLIDE):
        progress.warn("The landslides lie too close together to hold any back, so the model is not validated.")
        train, validation = train + validation, []
    return TrainingSet(train, validation, sorted({float(f"{gsd:.2g}") for gsd in gsds}))


def _spend(room: int, tile: Tile, preset: str) -> int:
    if tile.labels.size > room:
        raise InputError(f"The training set has over {MOST_PIXELS[preset]:,} pixels to hold; use a part of it.")
    return room - tile.labels.size


def _split(run: list[Tile]) -> tuple[list[Tile], list[Tile]]:
    """Hold back one end of a run of neighbouring tiles. A random tile would look too much like its neighbours."""
    held = max(1, round(HELD_BACK * len(run)))
    if len(run) > 1:
        for train, validation in ((run[:-held], run[-held:]), (run[held:], run[:held])):
            if holds(train, Label.LANDSLIDE) == holds(validation, Label.LANDSLIDE):
                return train, validation
    return run, []


def _raster_run(options: TrainOptions, finest_anchor: float, gsds: list[float], progress: Progress) -> list[Tile]:
    """Return all rasters' tiles in order along the longer side, so that two dates of a place stay together."""
    centres, tiles, room = [], [], MOST_PIXELS[options.preset]
    for centre, tile in _raster_tiles(options, finest_anchor, gsds, progress):
        room = _spend(room, tile, options.preset)
        centres.append(centre)
        tiles.append(tile)
    if not holds(tiles, Label.LANDSLIDE):
        raise InputError(
            "No mapped landslide lies on the imagery inside the mapped area; check the layers and their CRSs."
        )
    places = shapely.get_coordinates(centres)
    return [tiles[index] for index in np.argsort(places[:, np.ptp(places, axis=0).argmax()], kind="stable")]


def _raster_tiles(
    options: TrainOptions, finest_anchor: float, gsds: list[float], progress: Progress
) -> Iterator[tuple[shapely.Point, Tile]]:
    inventory, mapped = (
        read_polygon_layer(str(options.landslides), "landslides"),
        read_polygon_layer(str(options.area), "mapped_area"),
    )
    for raster in options.images:
        with open_scene(raster, options.bands, options.gsd if inventory.crs is None else None) as scene:
            gsds.append(scene.gsd)
            scars, area = (mended_polygons(layer.geometries, layer.crs, scene.crs) for layer in (inventory, mapped))
            gsd = max(scene.gsd, finest_anchor)
            is_small = max(scene.width, scene.height) * scene.gsd / gsd < 2560 and options.preset != "paper"
            placed = False
            for centre, tile in scene_tiles(scene, scars, area, gsd, progress, 256 if is_small else 512):
                placed = True
                yield reproject(np.array([centre]), scene.crs, inventory.crs)[0], tile
            if not placed:
                raise InputError(f"The mapped area misses {scene.name}; check both CRSs, or leave that raster out.")
