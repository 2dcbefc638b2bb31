"""The damage algorithms' accuracy, through the real jobs. Run it with `make damage-accuracy`."""

from __future__ import annotations

import argparse
import statistics
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..core.jobs import damage
from ..core.progress import Progress
from ..engine.damage.evaluation import Tally
from ..engine.dispatch import run_job
from ..engine.vector.overlaps import shown
from ..models.damage.measures import f1
from ..models.damage.tiles import Kind
from ..recipes.damage import LEFT_OUT
from ..recipes.data import Data, XbdPair
from ..tests.support.recolouring import NAMES
from ..tests.support.xbd_cases import altered, as_one_pair, run_pair, sampled, save_footprints

ASSESS, UBDD = damage.ASSESS.name, damage.UBDD.name
GRADING = ("compared", "uncompared", "damaged_f1", "auc", "intact_flagged", "destroyed_f1")
FINDING = ("building_f1", "building_count_f1", "damaged_area_f1", "damaged_f1", "auc", "intact_flagged")


def row(name: str, tallies: list[Tally], columns: Sequence[str]) -> None:
    figures = Tally.pooled(tallies).figures
    cells = (f"{column} {shown(figures[column], ',' if 'compared' in column else '.3f')}" for column in columns)
    print(f"{name}: {', '.join(cells)}", flush=True)


def measure(name: str, job: str, pairs: Sequence[XbdPair], footprints: bool, **options: Any) -> None:
    """Pooled, for each event with 50 buildings of each class, and as the paper counts."""
    tallies = [run_pair(job, pair, footprints, **options) for pair in pairs]
    columns = GRADING if footprints else FINDING
    row(name, tallies, columns)
    for event in sorted({pair.event for pair in pairs}):
        own = [each for each, pair in zip(tallies, pairs) if pair.event == event]
        if np.bincount(Tally.pooled(own).true_kinds > Kind.INTACT, minlength=2).min() >= 50:
            row(f"  {event}", own, columns)
    buildings, damaged = (
        statistics.mean(2 * both / (found + true) if found + true else 1.0 for both, found, true in areas)
        for areas in zip(*((each.building_areas, each.damaged_areas) for each in tallies))
    )
    pooled = Tally.pooled(tallies)
    called, intact = (
        kinds[pooled.kinds != Kind.UNGRADED] == Kind.INTACT for kinds in (pooled.kinds, pooled.true_kinds)
    )
    print(
        f"  as the paper counts: per-image building F1 {buildings:.3f}, per-image damaged-class F1 {damaged:.3f}, "
        f"undamaged-class F1 {shown(f1(called, intact))} (flagging nothing: {shown(f1(np.ones_like(intact), intact))})",
        flush=True,
    )


def bundled(pairs: list[XbdPair], _scratch: Path) -> None:
    measure("assess_damage, footprints", ASSESS, pairs, True)
    measure("assess_damage, no footprints", ASSESS, pairs, False)


def adapting(pairs: list[XbdPair], scratch: Path) -> None:
    measure("assess_damage, footprints, ADAPT tile by tile", ASSESS, pairs, True, adapt=True)
    for event in LEFT_OUT:
        whole = as_one_pair([pair for pair in pairs if pair.event == event], scratch)
        for adapt in (False, True):
            row(f"{event} as one pair, ADAPT {adapt}", [run_pair(ASSESS, whole, True, adapt=adapt)], GRADING)


def unseen(pairs: list[XbdPair], scratch: Path) -> None:
    """Needs `make damage-model RECIPE=without-EVENT` for each event."""
    for event in LEFT_OUT:
        whole = as_one_pair([pair for pair in pairs if pair.event == event], scratch)
        for adapt in (False, True):
            tally = run_pair(ASSESS, whole, True, model=f"build/models/damage-without-{event}", adapt=adapt)
            row(f"{event} left out, ADAPT {adapt}", [tally], GRADING)


def training(data: Data, scratch: Path) -> None:
    """U-BDD++ from the model that never saw Harvey, on ten of that event's `train` tiles."""
    event = LEFT_OUT[0]
    lessons, tests = (
        [pair for pair in each.xbd_pairs() if pair.event == event and len(pair.kinds)]
        for each in (replace(data, split="train"), data)
    )
    taught = as_one_pair(lessons[::5], scratch)
    for graded in (100, 0):
        reviewed = np.random.default_rng(0).permutation(len(taught.kinds)) < graded
        footprints = save_footprints(
            taught.buildings, scratch / f"{graded}.gpkg", subtype=taught.buildings.fields["subtype"], reviewed=reviewed
        )
        model = scratch / f"model-{graded}"
        given = {
            "pre": taught.pre,
            "post": taught.post,
            "footprints": footprints,
            "model": f"build/models/damage-without-{event}",
        }
        run_job(damage.TRAIN, damage.TRAIN.options(**given, output=model), Progress())  # type: ignore[call-arg, arg-type]
        row(
            f"{event} left out, then trained with {graded} grades",
            [run_pair(ASSESS, pair, True, model=model) for pair in tests],
            GRADING,
        )


def _steadiness(job: str, pairs: list[XbdPair], scratch: Path) -> None:
    """Tiles take turns at each date and each recolouring."""
    # A shift can move a lone footprint at a tile's edge out of view.
    chosen = pairs if job == ASSESS else [pair for pair in sampled(pairs, 500) if len(pair.kinds) > 2]
    for name, recolours, metres in (("as it is", False, 0), ("recoloured", True, 0), ("shifted 5 m", False, 5)):
        tallies = []
        for index, pair in enumerate(chosen):
            image, look = (pair.pre, pair.post)[index // len(NAMES) % 2], NAMES[index % len(NAMES)]
            twin = altered(image, scratch / "twin.tif", look if recolours else None, metres)
            tallies.append(run_pair(job, replace(pair, pre=image, post=twin), True))
        kinds = Tally.pooled(tallies).kinds
        print(
            f"{job}, one image twice, {name}: "
            f"{(kinds > Kind.INTACT).sum()} of {(kinds != Kind.UNGRADED).sum():,} flagged",
            flush=True,
        )
    for metres in (0, 5):
        moved = (replace(pair, post=altered(pair.post, scratch / "moved.tif", metres=metres)) for pair in chosen)
        row(
            f"{job}, the real later image shifted {metres} m",
            [run_pair(job, pair, True) for pair in moved],
            GRADING,
        )


def ubdd(pairs: list[XbdPair], _scratch: Path) -> None:
    measure("U-BDD's default (change), footprints", UBDD, pairs, True)


def _on_a_sample(scorer: str, pairs: list[XbdPair], _scratch: Path) -> None:
    """SigLIP takes half a second a building."""
    measure(f"U-BDD, {scorer}, a sample of footprints", UBDD, sampled(pairs, 500), True, scorer=scorer)


def outliners(pairs: list[XbdPair], _scratch: Path) -> None:
    for outliner in ("none", "sam"):
        measure(
            f"U-BDD, no footprints, outliner {outliner}, every eighth tile", UBDD, pairs[::8], False, outliner=outliner
        )


PARTS: dict[str, Callable[[list[XbdPair], Path], None]] = {
    part.__name__: part for part in (bundled, adapting, unseen, ubdd, outliners)
} | {scorer: partial(_on_a_sample, scorer) for scorer in ("change", "prompts", "both")}
PARTS |= {"steadiness": partial(_steadiness, ASSESS), "ubdd-steadiness": partial(_steadiness, UBDD)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    names = [*PARTS, "training"]
    parser.add_argument("--parts", nargs="+", choices=names, default=names)
    parser.add_argument("--split", default="val")
    arguments = parser.parse_args()
    data = Data(arguments.data, arguments.split)
    pairs = [pair for pair in data.xbd_pairs() if len(pair.kinds)]
    with tempfile.TemporaryDirectory() as scratch:
        for part in arguments.parts:
            if part == "training":
                training(data, Path(scratch))
            else:
                PARTS[part](pairs, Path(scratch))


if __name__ == "__main__":
    main()
