"""What each way of adapting gains on `train` sets that a model never saw. Run it with `make adaptation-benchmark`."""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path
from typing import Any

from ..recipes.data import Data
from ..tests.support.real.landslide_scenes import Score, map_scene, mosaic, save_tile
from .accuracy import print_heading, print_row

METHODS: dict[str, dict[str, Any]] = {
    "none": {"adapt": False},
    "auto": {},
    "loc": {"method": "loc"},
    # The guard would turn most of the paper's controls away.
    **{f"{method}, unguarded": {"method": method, "guard": False} for method in ("loc", "rsr", "dacs", "otsu")},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("model", help="a model that was not trained on PlanetScope, Sentinel-2, Sichuan or the ground")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    arguments = parser.parse_args()
    data = Data(arguments.data, "train")
    sets = {f"planet {event}": data.picture_tiles("planet", f"{event}_*") for event in ("g0", "g1", "g2", "g4", "g7")}
    sets |= {"sentinel2": data.picture_tiles("sentinel2")[::12], "sichuan": data.picture_tiles("sichuan")}
    print_heading("IoU", *arguments.methods)
    with tempfile.TemporaryDirectory() as scratch:
        for name, tiles in (sets | {"ground (share flagged)": data.ground_tiles()[::10]}).items():
            scene = save_tile(mosaic(tiles), Path(scratch) / "scene.tif")
            maps = (map_scene(scene, model=arguments.model, **METHODS[method])[0] for method in arguments.methods)
            scores = [Score.of(flagged, scene.labels) for flagged in maps]
            print_row(name, *(score.iou if score.true else score.share_flagged for score in scores))


if __name__ == "__main__":
    main()
