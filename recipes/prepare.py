"""Turns the `train` parts of the labelled imagery into the tiles that both recipes read."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import shapely

from ..core.progress import Progress
from ..engine.damage.pair import Pair
from ..engine.damage.training.pair_tiles import pair_tile
from ..engine.raster.scene import Scene
from ..engine.vector.layers import Layer
from ..models.damage.tiles import Kind, PairTile
from ..models.landslide.tiles import Tile
from .archive import write_tiles
from .data import Data, XbdPair

FINEST_LANDSLIDE_GSD, DAMAGE_GSD, DRONE_GSD = 0.8, 0.5, 0.35
PLANET_EVENTS = ("g0", "g1", "g2", "g4", "g7")
# The earthquake outlines miss some ruins, mostly beside those that they have.
_DOUBTFUL_METRES = 40
_NO_BUILDINGS = Layer(np.empty(0, object), {}, None)


def landslide_sets(data: Data) -> Iterator[tuple[str, list[Tile]]]:
    yield "bijie", data.picture_tiles("bijie", "ls_*")
    yield "bijie-ground", data.picture_tiles("bijie", "nls_*")
    for name in ("hokkaido", "sentinel2", "sichuan"):
        yield name, data.picture_tiles(name)
    for event in PLANET_EVENTS:
        yield f"planet-{event}", data.picture_tiles("planet", f"{event}_*")
    yield "jiuzhaigou", data.jiuzhaigou_tiles(FINEST_LANDSLIDE_GSD)
    yield "ground", data.ground_tiles()
    yield "clouds", data.cloud_tiles()


def _read_pair(
    pre: Path, post: Path, buildings: Layer, kinds: np.ndarray, outlined: bool, gsd: float = DAMAGE_GSD
) -> PairTile:
    """Read a pair as a tile. Unless every building is `outlined`, far ground is only known to be undamaged."""
    with Scene(str(pre)) as before, Scene(str(post)) as after:
        pair = Pair(before, after, gsd, align=pre != post)
        shapes, known = pair.to_grid(buildings.geometries, buildings.crs or before.crs), pair.overlap
        if not outlined:
            known = known.difference(shapely.union_all(shapely.buffer(shapes, _DOUBTFUL_METRES / gsd)))
        tile = pair_tile(pair, pair.grid.box, shapely.STRtree(shapes), kinds, known, Progress())
    if not outlined:
        tile.labels[tile.labels == Kind.GROUND] = Kind.UNHARMED
    return tile


def _xbd_tile(pair: XbdPair) -> PairTile:
    with Scene(str(pair.pre)) as scene:
        outlined = scene.gsd < 0.75  # The coarser tiles' outlines merge whole blocks.
    rows = np.flatnonzero(outlined | (pair.kinds >= Kind.SLIGHT))
    return _read_pair(pair.pre, pair.post, pair.buildings.take(rows), pair.kinds[rows], outlined)


def _cut_up(tile: PairTile, side: int = 512) -> Iterator[PairTile]:
    """Cut a scene into tiles that hold data, since a drone's scene is mostly nodata."""
    for top in range(0, tile.labels.shape[0], side):
        for left in range(0, tile.labels.shape[1], side):
            place = np.s_[top : top + side, left : left + side]
            if (tile.kinds[place] != Kind.NODATA).mean() > 0.02:
                yield PairTile(tile.pair[place], tile.labels[place])


def damage_sets(data: Data) -> Iterator[tuple[str, list[PairTile]]]:
    for scene in data.earthquake_scenes():
        ruins, (pre, post) = (
            data.earthquake_reference(scene),
            (data.earthquake_image(scene, date) for date in ("pre", "post")),
        )
        yield f"turkiye-{scene}", [_read_pair(pre, post, ruins, np.full(len(ruins.geometries), Kind.DESTROYED), False)]
    for image, buildings in data.drone_sites().items():
        kinds = np.full(len(buildings.geometries), Kind.INTACT)
        wholes = [_read_pair(image, image, buildings, kinds, True, gsd) for gsd in (DAMAGE_GSD, DRONE_GSD)]
        yield f"drone-{image.stem}", [tile for whole in wholes for tile in _cut_up(whole)]
    yield "unchanged", [_read_pair(*dates, _NO_BUILDINGS, np.empty(0, int), False) for dates in data.unchanged_pairs()]
    pairs = data.xbd_pairs()
    for event in sorted({pair.event for pair in pairs}):
        yield event, [_xbd_tile(pair) for pair in pairs if pair.event == event]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    data = Data(arguments.data, "train")
    for hazard, sets in (("damage", damage_sets(data)), ("landslide", landslide_sets(data))):
        for name, tiles in sets:
            write_tiles(arguments.output / hazard / name, tiles)
            print(f"{hazard}/{name}: {len(tiles)} tile(s)", flush=True)


if __name__ == "__main__":
    main()
