"""The default damage map on unseen places, through the real job. Run it with `make damage-unseen`."""

from __future__ import annotations

import argparse
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..engine.damage.evaluation import Tally, in_common_metres, tally
from ..engine.vector.layers import Layer
from ..recipes.data import Data, XbdPair
from ..tests.support.real.earthquake_cases import Earthquake, Outcome
from ..tests.support.real.xbd_cases import as_jpeg, is_flagged, is_rubble, rewritten, run_damage, run_pair
from .damage_accuracy import ASSESS, GRADING, row

PARTS = ("earthquake", "after-only", "unchanged", "drone", "xbd", "jpeg")


@dataclass
class Benchmark:
    """Each part is a method. "Flagged" includes "Possibly damaged"."""

    unseen: Data  # the earthquake scenes and the drone sites
    val: Data  # the xBD tiles and the unchanged pairs
    options: dict[str, Any]  # of the job
    only: list[str]
    every: int

    def earthquake(self) -> None:
        self._ruins("two dates", {name: scene for name, scene in self._scenes.items() if scene.pre})

    def after_only(self) -> None:
        self._ruins("after only", {name: scene.after_only for name, scene in self._scenes.items()})

    def unchanged(self) -> None:
        pairs = self.val.unchanged_pairs()[:: self.every]
        print(f"unchanged pairs: {_share_flagged(run_damage(ASSESS, *pair, **self.options) for pair in pairs)}")

    def drone(self) -> None:
        for image, buildings in self.unseen.drone_sites().items():
            if self._is_chosen(image.stem):
                result = run_damage(ASSESS, None, image, **self.options)
                intact = buildings._replace(fields={"subtype": np.full(len(buildings.geometries), "no-damage")})
                row(image.stem, [tally(*in_common_metres(result, intact))], ("building_f1", "building_count_f1"))
                print(f"  {_share_flagged([result])}")

    def xbd(self) -> None:
        row("xBD, given outlines", self._xbd_tallies, GRADING)
        for event in sorted({pair.event for pair in self._xbd_pairs}):
            own = [each for each, pair in zip(self._xbd_tallies, self._xbd_pairs) if pair.event == event]
            row(f"  {event}", own, GRADING)

    def jpeg(self) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            saved = (
                replace(pair, post=rewritten(pair.post, Path(scratch) / f"{number}.tif", as_jpeg))
                for number, pair in enumerate(self._xbd_pairs)
            )
            tallies = [run_pair(ASSESS, pair, True, **self.options) for pair in saved]
        plain, compressed = (Tally.pooled(each).figures["intact_flagged"] for each in (self._xbd_tallies, tallies))
        print(
            f"xBD, the after image as JPEG at quality 50: flags {compressed:.1%} of intact buildings, for {plain:.1%}"
        )

    def _ruins(self, dates: str, scenes: dict[str, Earthquake]) -> None:
        ways = {"given outlines": Earthquake.given_outlines, "no footprints": Earthquake.without_footprints}
        for way, assess in ways.items():
            outcomes = []
            for name, scene in scenes.items():
                outcomes.append(assess(scene, **self.options))
                print(f"{name}, {dates}, {way}: {outcomes[-1]}", flush=True)
            if len(outcomes) > 1:
                print(f"all scenes, {dates}, {way}: {Outcome.pooled(outcomes)}")

    def _is_chosen(self, name: str) -> bool:
        return any(fnmatch(name, pattern) for pattern in self.only)

    @cached_property
    def _scenes(self) -> dict[str, Earthquake]:
        names = filter(self._is_chosen, self.unseen.earthquake_scenes())
        return {name: Earthquake.read(self.unseen, name) for name in names}

    @cached_property
    def _xbd_pairs(self) -> list[XbdPair]:
        return [pair for pair in self.val.xbd_pairs() if len(pair.kinds) and self._is_chosen(pair.event)][:: self.every]

    @cached_property
    def _xbd_tallies(self) -> list[Tally]:
        return [run_pair(ASSESS, pair, True, **self.options) for pair in self._xbd_pairs]


def _share_flagged(results: Iterable[Layer]) -> str:
    analysed = [each.take(np.isfinite(each.fields["dmg_score"])) for each in results]
    flags, heaps = np.concatenate(list(map(is_flagged, analysed))), sum(is_rubble(each).sum() for each in analysed)
    return f"flags {flags.mean():.1%} of {len(flags):,} buildings, counting {heaps:,} heaps of rubble"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path, help="a model folder; the bundled model unless given")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--train", action="store_true", help="use the `train` split, on which settings are chosen")
    parser.add_argument("--only", nargs="+", default=["*"], help="patterns for the names of scenes, sites and events")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth xBD tile and unchanged pair")
    parser.add_argument("--exact", action="store_true", help="map in 32-bit floats")
    arguments = parser.parse_args()
    unseen, val = (Data(arguments.data, "train" if arguments.train else split) for split in ("unseen", "val"))
    options = {"model": arguments.model, "exact": arguments.exact}
    benchmark = Benchmark(unseen, val, options, arguments.only, arguments.every)
    for part in arguments.parts:
        getattr(benchmark, part.replace("-", "_"))()


if __name__ == "__main__":
    main()
