"""How far a map depends on a raster's form, and what leaving out cloud costs."""

from __future__ import annotations

import argparse
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import numpy as np
import pyproj
import rasterio
import shapely

from ..core.jobs.damage import AssessOptions
from ..core.jobs.landslides import MapOptions
from ..core.options import Raster
from ..core.progress import Progress
from ..engine.damage.mapping import assess_damage
from ..engine.landslides.anchoring import open_model
from ..engine.landslides.mapping import map_landslides
from ..engine.output.layer_files import write_layer
from ..engine.raster.grid import Box
from ..engine.raster.ground import apply_affine
from ..engine.raster.scene import Scene, open_scene
from ..engine.vector.layers import Layer, read_layer
from ..recipes.data import PICTURE_GSDS, Data, XbdPair
from ..tests.support.forms import FORMS, PLAIN, Form, Original
from ..tests.support.scenery import with_cloud
from ..tests.support.synthetic import placed, write_raster
from .accuracy import SETS
from .cases import labelled_cases, pooled_iou

LARGEST_EVENTS = ("hurricane-harvey", "hurricane-michael", "santa-rosa-wildfire")


def real_scenes(data: Data) -> dict[str, tuple[np.ndarray, float]]:
    """Return two scenes: small scars at 3 m, and the 1.2 km square of Jiuzhaigou with the most landslides."""
    landslides, mapped = data.jiuzhaigou_reference()
    middles = shapely.centroid(landslides[shapely.intersects(shapely.union_all(mapped), landslides)])
    squares = shapely.intersection(shapely.buffer(middles, 600, cap_style="square"), shapely.union_all(mapped))
    west, _, _, north = squares[np.bincount(shapely.STRtree(middles).query(squares, "contains")[0]).argmax()].bounds
    with Scene(str(data.jiuzhaigou), mask_cloud=False) as scene:
        grid = scene.grid(scene.gsd / 0.5)
        left, top = map(round, ~grid.transform @ (west, north))
        square = scene.read(grid, Box(left, top, left + 2400, top + 2400), Progress()).rgb
    return {"Hokkaido": (data.hokkaido_mosaic(3), PICTURE_GSDS["hokkaido"]), "Jiuzhaigou": (square, 0.5)}


def map_in_pixels(image: Path, original: Original) -> tuple[shapely.Geometry, float]:
    """Map an image, and return its landslides in the original's pixels, and their area as the job reports it."""
    output = str(image.with_name("out.gpkg"))
    result = map_landslides(MapOptions(input=str(image), output=output), Progress())  # type: ignore[arg-type]
    layer = read_layer(output, "landslides")
    return shapely.union_all(shapely.make_valid(original.in_pixels(layer.geometries, layer.crs))), result[
        "landslide_m2"
    ]


def print_forms(data: Data, names: Iterable[str], scratch: Path) -> None:
    scenes, plain = real_scenes(data), {}
    print(f"| Form | {' | '.join(f'{name}, IoU | Area' for name in scenes)} |\n|---|{'---|---|' * len(scenes)}")
    for name in names:
        form, cells = FORMS[name], []
        for title, (rgb, gsd) in scenes.items():
            original = form.original(rgb, gsd)
            if (title, form.place) not in plain:
                plain[title, form.place] = map_in_pixels(original.save(scratch / "plain.tif"), original)
            expected, expected_area = plain[title, form.place]
            with tempfile.TemporaryDirectory() as folder:
                found, area = map_in_pixels(form.save(original, Path(folder)), original)
            agreement = found.intersection(expected).area / found.union(expected).area
            cells.append(f"{agreement:.3f} | {area / expected_area - 1:+.1%}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def _flagged(pair: XbdPair, form: Form, folder: Path) -> np.ndarray:
    images = []
    for date in (pair.pre, pair.post):
        with rasterio.open(date) as raster:
            original = form.original(np.moveaxis(raster.read(), 0, -1), 0.5)
            houses = apply_affine(pair.buildings.geometries, original.transform @ ~raster.transform)
        images.append(str(form.save(original, Path(tempfile.mkdtemp(dir=folder)))))
    footprints, output = folder / "houses.gpkg", f"{folder}/out.gpkg"
    write_layer(footprints, "buildings", Layer(houses, {}, pyproj.CRS(original.crs)), "buildings", "")
    options = AssessOptions(pre=images[0], post=images[1], footprints=str(footprints), output=output)  # type: ignore[arg-type]
    assess_damage(options, Progress())
    fields = read_layer(output, "buildings").fields
    return np.isin(fields["damage_gra"], ("Destroyed", "Damaged", "Possibly damaged"))[fields["origin"] == "footprint"]


def print_damage_forms(data: Data, names: Iterable[str], scratch: Path) -> None:
    """Print each form's effect on the most damaged pair of each of the three largest events."""
    by_damage = sorted(
        data.xbd_pairs(), key=lambda pair: np.count_nonzero(pair.buildings.fields["subtype"] != "no-damage")
    )
    pairs = [pair for event, pair in {pair.event: pair for pair in by_damage}.items() if event in LARGEST_EVENTS]

    def flagged(form: Form) -> np.ndarray:
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            return np.concatenate([_flagged(pair, form, Path(folder)) for pair in pairs])

    expected = flagged(PLAIN)
    print(f"\n| Form | IoU of the flagged buildings ({expected.sum()} of {len(expected)}) |\n|---|---|")
    for name in names:
        found = flagged(FORMS[name])
        print(f"| {name} | {(found & expected).sum() / (found | expected).sum():.3f} |", flush=True)


def print_cloud_cost(data: Data, scratch: Path) -> None:
    print("\n| Clear imagery, IoU | Cloud left out | Not |\n|---|---|---|")
    for name in SETS:
        cases = labelled_cases(data, name, scratch)
        if name in PICTURE_GSDS:  # The cases' own copies were read with the cloud left out.
            for case, (image, _) in zip(cases, data.pictures(name)):
                with rasterio.open(image) as raster:
                    write_raster(case.image, np.moveaxis(raster.read(), 0, -1), placed(PICTURE_GSDS[name]))
        scores = [pooled_iou(cases, mask_cloud=mask_cloud) for mask_cloud in (True, False)]
        print(f"| {name.title()} | {scores[0]:.3f} | {scores[1]:.3f} |", flush=True)


def print_reading_times(data: Data, scratch: Path) -> None:
    print("\n| Reading 4096 px at 0.8 m, CPU seconds | Cloud left out | Not |\n|---|---|---|")
    rgb = data.hokkaido_mosaic(8)
    for name, pixels in (("Clear", rgb), ("A quarter under cloud", with_cloud(rgb, puff=600)[0])):
        image, seconds = write_raster(scratch / "large.tif", pixels, tiled=True, compress="deflate"), []
        for mask_cloud in (True, False):
            start = time.process_time()
            with open_scene(Raster(str(image)), mask_cloud=mask_cloud) as scene:
                grid = scene.grid(1)
                for block in grid.blocks(open_model(None)[1].tiling):
                    scene.read(grid, block.window, Progress())
            seconds.append(time.process_time() - start)
        print(f"| {name} | {seconds[0]:.2f} | {seconds[1]:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="val")
    parser.add_argument("--forms", nargs="+", default=list(FORMS), choices=list(FORMS), metavar="FORM")
    tables = ["landslides", "damage", "cloud-cost", "time"]
    parser.add_argument("--tables", nargs="+", default=tables, choices=tables)
    arguments = parser.parse_args()
    data = Data(arguments.data, arguments.split)
    printers: dict[str, Callable[[Path], None]] = {
        "landslides": partial(print_forms, data, arguments.forms),
        "damage": partial(print_damage_forms, data, arguments.forms),
        "cloud-cost": partial(print_cloud_cost, data),
        "time": partial(print_reading_times, data),
    }
    for table in arguments.tables:
        with tempfile.TemporaryDirectory() as scratch:
            printers[table](Path(scratch))


if __name__ == "__main__":
    main()
