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
import shapely

from ..core.jobs import damage
from ..core.progress import Progress
from ..engine.damage.evaluation import Tally
from ..engine.dispatch import run_job
from ..engine.vector.overlaps import shown
from ..models.damage.measures import f1
from ..models.damage.tiles import Kind
from ..recipes.damage import LEFT_OUT
from ..recipes.data import Data, XbdPair
from ..tests.support.real.earthquake_cases import Earthquake
from ..tests.support.real.xbd_cases import altered, as_one_pair, run_pair, sampled, save_footprints
from ..tests.support.recolouring import NAMES

ASSESS, UBDD = damage.ASSESS.name, damage.UBDD.name
SHORT_TRAINING = 60  # steps
GRADING = ("compared", "uncompared", "damaged_f1", "auc", "intact_flagged", "destroyed_f1")
FINDING = ("building_f1", "building_count_f1", "damaged_area_f1", "damaged_f1", "auc", "intact_flagged")


def row(name: str, tallies: list[Tally], columns: Sequence[str]) -> None:
    figures = Tally.pooled(tallies).figures
    cells = (f"{column} {shown(figures[column], ',' if 'compared' in column else '.3f')}" for column in columns)
    print(f"{name}: {', '.join(cells)}", flush=True)


def measure(name: str, job: str, pairs: Sequence[XbdPair], footprints: bool, **options: Any) -> None:
    """Return the figures: pooled, for each event with 50 buildings of each class, and as the paper counts."""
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
    """Score each event with a model that never saw it. `make damage-model RECIPE=without-EVENT` makes those."""
    for event in LEFT_OUT:
        whole = as_one_pair([pair for pair in pairs if pair.event == event], scratch)
        for adapt in (False, True):
            tally = run_pair(ASSESS, whole, True, model=f"build/models/damage-without-{event}", adapt=adapt)
            row(f"{event} left out, ADAPT {adapt}", [tally], GRADING)


def _kahramanmaras(data: Data, metres: float, scratch: Path) -> Earthquake:
    return Earthquake.read(data, "kahramanmaras").cropped(metres, scratch)


def _train(pre: Path | None, post: Path, model: Path, **options: Any) -> Path:
    given = {"pre": pre, "post": post, "output": model, "steps": SHORT_TRAINING, **options}
    run_job(damage.TRAIN, damage.TRAIN.options(**given), Progress(warn=print))
    return model


def training(data: Data, scratch: Path) -> None:
    """Train the bundled model on the grades in the west of Kahramanmaraş's centre, and score it in the east."""
    city = _kahramanmaras(data, 500, scratch)
    outlines = city.outlines
    eastings = shapely.get_x(shapely.centroid(outlines.geometries))
    west, ruins = eastings < np.median(eastings), len(city.ruins.geometries)
    graded = save_footprints(outlines, scratch / "graded.gpkg", **outlines.fields, reviewed=west)
    east = replace(city, ruins=city.ruins.take(~west[:ruins]), intact=city.intact[~west[ruins:]])
    model = _train(city.pre, city.post, scratch / "graded-model", footprints=graded)
    print(f"Kahramanmaraş's east, the bundled model: {east.given_outlines()}")
    print(f"  trained on {west.sum()} grades in the west: {east.given_outlines(model=model)}", flush=True)


def no_labels(pairs: list[XbdPair], scratch: Path) -> None:
    """Score U-BDD++, with the change scorer as its teacher, on the fire's two tiles with the most buildings."""
    fire = sorted((pair for pair in pairs if pair.event == "santa-rosa-wildfire"), key=lambda pair: -len(pair.kinds))
    whole = as_one_pair(fire[:2], scratch)
    model = _train(whole.pre, whole.post, scratch / "fire-model", scorer="change")
    for name, options in (("U-BDD", {}), ("U-BDD++ with no labels", {"model": model})):
        row(f"{name}, two tiles of {whole.event}", [run_pair(UBDD, whole, True, finder="none", **options)], GRADING)


def city_no_labels(data: Data, scratch: Path) -> None:
    city = _kahramanmaras(data, 400, scratch)
    model = _train(city.pre, city.post, scratch / "city-model", scorer="change")
    for name, options in (("U-BDD", {}), ("U-BDD++ with no labels", {"model": model})):
        print(f"{name}, 400 m of Kahramanmaraş: {city.given_outlines(UBDD, finder='none', **options)}", flush=True)


def city_ubdd(data: Data, scratch: Path) -> None:
    city = Earthquake.read(data, "kahramanmaras")
    print(f"U-BDD, Kahramanmaraş, given outlines: {city.given_outlines(UBDD, finder='none')}", flush=True)
    print(f"U-BDD, 600 m of it, no footprints: {city.cropped(600, scratch).without_footprints(UBDD)}", flush=True)


def city_both(data: Data, scratch: Path) -> None:
    city = _kahramanmaras(data, 500, scratch)
    for scorer in ("change", "both"):
        print(f"U-BDD, {scorer}, 500 m of Kahramanmaraş: {city.given_outlines(UBDD, finder='none', scorer=scorer)}")


def city_outliners(data: Data, scratch: Path) -> None:
    city = _kahramanmaras(data, 400, scratch)
    for outliner in ("none", "sam"):
        print(f"U-BDD, outliner {outliner}, 400 m of Kahramanmaraş: {city.without_footprints(UBDD, outliner=outliner)}")


def _steadiness(job: str, pairs: list[XbdPair], scratch: Path) -> None:
    """Measure how much recolouring one date changes the grades. Tiles take turns at each date and colouring."""
    # A shift can move a lone footprint at a tile's edge out of view.
    chosen = pairs if job == ASSESS else [pair for pair in sampled(pairs, 500) if len(pair.kinds) > 2]
    for name, recolours, metres in (("as it is", False, 0), ("recoloured", True, 0), ("shifted 5 m", False, 5)):
        tallies = []
        for index, pair in enumerate(chosen):
            image, look = (pair.pre, pair.post)[index // len(NAMES) % 2], NAMES[index % len(NAMES)]
            twin = altered(image, scratch / "twin.tif", look if recolours else None, metres)
            tallies.append(run_pair(job, replace(pair, pre=image, post=twin), True, add_missing=False))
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
            [run_pair(job, pair, True, add_missing=False) for pair in moved],
            GRADING,
        )


def ubdd(pairs: list[XbdPair], _scratch: Path) -> None:
    measure("U-BDD's default (change), footprints", UBDD, pairs, True, finder="none")


def ubdd_found(pairs: list[XbdPair], _scratch: Path) -> None:
    measure("U-BDD's default (change), no footprints, every third tile", UBDD, pairs[::3], False)


def _on_a_sample(scorer: str, pairs: list[XbdPair], _scratch: Path) -> None:
    """Score only a sample of the buildings, since SigLIP takes half a second for each."""
    sample = sampled(pairs[::4], 150)
    measure(f"U-BDD, {scorer}, a sample of footprints", UBDD, sample, True, finder="none", scorer=scorer)


def outliners(pairs: list[XbdPair], _scratch: Path) -> None:
    """Compare the outliners. SAM is slow, so it gets one tile of ordinary density from each of three events."""
    chosen = {pair.event: pair for pair in pairs if pair.event in LEFT_OUT and 30 <= len(pair.kinds) <= 100}
    for outliner in ("none", "sam"):
        name = f"U-BDD, no footprints, outliner {outliner}, {len(chosen)} tiles"
        measure(name, UBDD, list(chosen.values()), False, outliner=outliner)


def _by_name(*parts: Callable[[Any, Path], None]) -> dict[str, Callable[[Any, Path], None]]:
    return {part.__name__.replace("_", "-"): part for part in parts}


ON_XBD = _by_name(bundled, adapting, unseen, ubdd, ubdd_found, outliners, no_labels)
ON_XBD |= {scorer: partial(_on_a_sample, scorer) for scorer in ("change", "prompts", "both")}
ON_XBD |= {"steadiness": partial(_steadiness, ASSESS), "ubdd-steadiness": partial(_steadiness, UBDD)}
ON_KAHRAMANMARAS = _by_name(training, city_ubdd, city_both, city_outliners, city_no_labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    names = [*ON_XBD, *ON_KAHRAMANMARAS]
    parser.add_argument("--parts", nargs="+", choices=names, default=[name for name in names if name != "unseen"])
    parser.add_argument("--split", default="val")
    arguments = parser.parse_args()
    data = Data(arguments.data, arguments.split)
    pairs = [pair for pair in data.xbd_pairs() if len(pair.kinds)]
    with tempfile.TemporaryDirectory() as scratch:
        for part in arguments.parts:
            if part in ON_XBD:
                ON_XBD[part](pairs, Path(scratch))
            else:
                ON_KAHRAMANMARAS[part](data, Path(scratch))


if __name__ == "__main__":
    main()
