"""What the checks on imagery find, and what they take by mistake: cloud, band order, and dates that do not match."""

from __future__ import annotations

import argparse
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
import rasterio
from rasterio.features import rasterize

from ..core.errors import InputError
from ..core.progress import Progress
from ..engine.damage.pair import Pair
from ..engine.raster.colour.false_colour import question_band_order
from ..engine.raster.ground import reproject
from ..engine.raster.scene import Scene
from ..models.landslide.tiles import Label, Tile
from ..recipes.band_order import with_infrared
from ..recipes.cloud_examples import CLEAR, THICK, cloud_pictures
from ..recipes.data import CLOUDS_GSD, PICTURE_GSDS, Data
from ..tests.support.scenery import with_cloud
from ..tests.support.synthetic import placed, write_raster

# The width of a billow in metres, how slowly it fades, and its grey level.
GENERATED = {
    "White": (300, 0.5, 245),
    "Small and crisp": (120, 0.2, 245),
    "Grey": (300, 0.5, 180),
    "Smoke": (300, 0.8, 110),
}


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def heading(*cells: str) -> None:
    print(f"\n| {' | '.join(cells)} |\n|{'---|' * len(cells)}")


def picture_of(image: Path) -> np.ndarray:
    with rasterio.open(image) as raster:
        return np.ascontiguousarray(np.moveaxis(raster.read([1, 2, 3]), 0, -1))


def cloud_in(rgb: np.ndarray, gsd: float, scratch: Path) -> np.ndarray:
    """Mark what a job would leave out as cloud."""
    with Scene(str(write_raster(scratch / "scene.tif", rgb, placed(gsd)))) as scene:
        cloud = scene.read_with_cloud(scene.grid(1), scene.grid(1).box, Progress())[1]
    return np.zeros(rgb.shape[:2], bool) if cloud is None else cloud


def print_cloud(parts: list[Data], scratch: Path) -> None:
    heading("Cloud", "Thick cloud left out", "Clear ground left out")

    def print_shares(name: str, cases: list[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> None:
        counts = np.sum([[[(found & part).sum(), part.sum()] for part in truth] for found, *truth in cases], axis=0)
        row(name, *(f"{found / total:.1%}" for found, total in counts))

    real = cloud_pictures(parts[0]).values()
    print_shares("Real", [(cloud_in(rgb, CLOUDS_GSD, scratch), marks == THICK, marks == CLEAR) for rgb, marks in real])
    towns = [picture_of(pair.post)[::2, ::2] for pair in parts[0].xbd_pairs()[::4]]
    for name, (puff, fade, level) in GENERATED.items():
        veiled = (with_cloud(rgb, seed, 0.3, puff, fade, level) for seed, rgb in enumerate(towns))
        print_shares(f"Generated: {name.lower()}", [(cloud_in(rgb, 1, scratch), a > 0.9, a < 0.1) for rgb, a in veiled])


def labelled_scenes(data: Data) -> Iterator[tuple[str, Tile]]:
    """Yield each scene by its set, with its landslides or its buildings marked."""
    for name in PICTURE_GSDS:
        yield from ((name, tile) for tile in data.picture_tiles(name))
    yield from (("ground", tile) for tile in data.ground_tiles())
    images = [("xBD", image, pair.buildings) for pair in data.xbd_pairs() for image in (pair.pre, pair.post)]
    images += [("drone", image, buildings) for image, buildings in data.drone_sites().items()]
    for name in data.earthquake_scenes():
        dates = filter(Path.exists, (data.earthquake_image(name, date) for date in ("pre", "post")))
        images += [("earthquake", image, data.earthquake_reference(name)) for image in dates]
    for name, image, buildings in images:
        with Scene(str(image), mask_cloud=False) as scene:
            grid = scene.grid(min(1, scene.gsd))
            shapes = reproject(buildings.geometries, buildings.crs, scene.crs)
            marks = rasterize(shapes, grid.box.shape, transform=grid.transform, dtype=np.uint8) if len(shapes) else 0
            rgb, valid = scene.read(grid, grid.box, Progress())
        yield name, Tile(rgb, np.where(valid, marks, Label.NODATA).astype(np.uint8), grid.gsd)
    if data.split == "unseen":
        yield from (("jinsha", tile) for tile in data.jinsha_tiles())


def print_clear(parts: list[Data], scratch: Path) -> None:
    heading("Imagery as published", "Scenes", "Ground left out", "Landslides or buildings left out")
    sums: dict[str, np.ndarray] = {}
    for name, tile in (each for data in parts for each in labelled_scenes(data)):
        cloud, marked = cloud_in(tile.rgb, tile.gsd, scratch), tile.labels == Label.LANDSLIDE
        counts = [1, cloud.sum(), (tile.labels != Label.NODATA).sum(), (cloud & marked).sum(), marked.sum()]
        sums[name] = sums.get(name, 0) + np.array(counts)
    for name, (scenes, cloud, ground, lost, marked) in sums.items():
        row(name, scenes, f"{cloud / ground:.2%}", f"{lost / marked:.2%}" if marked else "")


def is_questioned(rgb: np.ndarray, valid: np.ndarray) -> bool:
    try:
        question_band_order([(rgb.astype(np.uint8), valid)], "scene", [1, 2, 3])
    except InputError:
        return True
    return False


def print_bands(parts: list[Data], _: Path) -> None:
    heading("Asked about its bands", "Scenes", "As published", "Blue first", "Generated infrared")
    rng, sums = np.random.default_rng(0), dict[str, np.ndarray]()
    for name, tile in (each for data in parts for each in labelled_scenes(data)):
        step = max(1, round(np.sqrt(tile.labels.size) / 768))
        rgb, valid = tile.rgb[::step, ::step], tile.labels[::step, ::step] != Label.NODATA
        asked = [is_questioned(each, valid) for each in (rgb, rgb[..., ::-1], with_infrared(rgb, rng))]
        for key in (name, "All"):
            sums[key] = sums.pop(key, 0) + np.array([1, *asked])
    for name, (scenes, *asked) in sums.items():
        row(name, scenes, *(f"{count / scenes:.1%}" for count in asked))


def verdict(pre: Path, post: Path) -> str:
    with Scene(str(pre)) as before, Scene(str(post)) as after:
        try:
            pair = Pair(before, after, 0.5)
            pair.check_dates(pair.overlap, Progress())
        except InputError:
            return "refused"
    return "taken"


def print_pairs(parts: list[Data], scratch: Path) -> None:
    heading("Pairs", "Number", "Refused")
    pairs = [(pair.pre, pair.post) for data in parts for pair in data.xbd_pairs()] + parts[0].unchanged_pairs()
    quakes = [
        [data.earthquake_image(name, date) for date in ("pre", "post")]
        for data in parts
        for name in data.earthquake_scenes()
    ]
    pairs += [(pre, post) for pre, post in quakes if pre.exists()]
    true = Counter(verdict(*pair) for pair in pairs)
    row("One place", true.total(), true["refused"])
    false: Counter[str] = Counter()
    for (pre, _), (_, post) in list(zip(pairs, pairs[1:]))[::3]:
        dates = (cv2.resize(picture_of(image), (1024, 1024)) for image in (pre, post))
        false[
            verdict(*(write_raster(scratch / f"{name}.tif", rgb, placed(0.5)) for name, rgb in zip("ab", dates)))
        ] += 1
    row("Two places", false.total(), false["refused"])


TABLES: dict[str, Callable[[list[Data], Path], None]] = {
    "cloud": print_cloud,
    "clear": print_clear,
    "bands": print_bands,
    "pairs": print_pairs,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--splits", nargs="+", default=["val", "unseen"])
    parser.add_argument("--tables", nargs="+", default=list(TABLES), choices=list(TABLES))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for table in arguments.tables:
            TABLES[table]([Data(arguments.data, split) for split in arguments.splits], Path(scratch))


if __name__ == "__main__":
    main()
