"""What a few verdicts gain, with a simulated reviewer and the real jobs. Run it with `make verdicts-benchmark`."""

from __future__ import annotations

import argparse
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from rasterio.features import rasterize

from ..core.jobs import JOBS, damage, landslides
from ..core.model_card import fingerprint
from ..core.products import BUILDINGS
from ..core.progress import Progress
from ..engine.damage.grades import read_kinds
from ..engine.dispatch import run_job
from ..engine.results.map_result import MapResult
from ..engine.results.outlines import overlaps
from ..engine.results.reading import read_result
from ..engine.vector.layers import mended_rows, polygon_parts
from ..models.damage.measures import f1
from ..models.damage.tiles import Kind
from ..models.landslide.tiles import Label
from ..recipes.data import Data
from ..tests.support.real.earthquake_cases import Earthquake
from ..tests.support.real.landslide_scenes import Score, mosaic, save_tile
from ..tests.support.real.xbd_cases import is_flagged, save_footprints
from ..tests.support.results.made_results import save_result, square
from ..tests.support.results.reviewer import ORDERS, grade_buildings, in_order, review_landslides
from ..tests.support.synthetic import mask_polygons, placed
from .accuracy import print_heading, print_row

PARTS = ("unseen-events", "any-order", "landslides", "two-days", "speed", "training")
ASSESS, UBDD, HARVEY = "assess_damage", "detect_damage_ubdd", "hurricane-harvey"
DAYS = ("kahramanmaras", "kahramanmaras_hazy")
GRADED, REVIEWED = 60, 20


def job(name: str, **options: Any) -> dict[str, Any]:
    return run_job(JOBS[name], JOBS[name].options(**options), Progress())


@dataclass
class Benchmark:
    """Each part is a method. Maps are kept in `cache`, by their model, so that only the first run pays for them."""

    root: Path
    cache: Path
    scratch: Path
    model: Path | None
    split: str

    def unseen_events(self) -> None:
        print_heading(f"{GRADED} verdicts", "Not graded", "F1 before", "F1 after", "Intact flagged before", "After")
        mapped = {"Harvey, U-BDD": self._event(HARVEY, UBDD), "Kahramanmaraş": self._earthquake(DAYS[0], True)}
        for name, path in mapped.items():
            for label, rounds in ((name, 1), (f"{name}, improved after every {GRADED // 3}", 3)):
                before, after, truth = self._graded(path, "default", GRADED, rounds)
                scores = [f1(each, truth) for each in (before, after)]
                print_row(label, len(truth), *scores, *(f"{each[~truth].mean():.1%}" for each in (before, after)))

    def any_order(self) -> None:
        print_heading("Change of F1, the lower of 60 and 100 verdicts", "Buildings", *ORDERS)
        pairs = Data(self.root, self.split).xbd_pairs()
        for event in sorted({pair.event for pair in pairs}):
            if (count := sum(len(pair.kinds) for pair in pairs if pair.event == event)) > GRADED:
                path, sizes = self._event(event, ASSESS), [each for each in (GRADED, 100) if each < count]
                gains = [min(_gain(*self._graded(path, order, size)) for size in sizes) for order in ORDERS]
                print_row(event, count, *(f"{each:+.3f}" for each in gains))

    def landslides(self) -> None:
        print_heading(f"IoU, with {REVIEWED} verdicts", "As mapped", "With the edits", "Refined")
        data, rows = Data(self.root, "unseen"), []
        for name in ("iburi", "planet", "gvlm", "jinsha"):
            tiles = data.jinsha_tiles() if name == "jinsha" else data.picture_tiles(name)
            image, labels, gsd = save_tile(mosaic(tiles), self.scratch / f"{name}.tif")
            path = self._copy(
                self._cached(landslides.BUNDLED_MODEL, name, "map_landslides", partial(dict, input=image))
            )

            def iou(path: Path = path, labels: np.ndarray = labels, gsd: float = gsd) -> float:
                shapes = read_result(str(path)).layer.geometries
                return Score.of(rasterize(shapes, labels.shape, transform=placed(gsd)) > 0, labels).iou

            mapped, reference = iou(), mask_polygons(labels == Label.LANDSLIDE, placed(gsd))
            review_landslides(path, polygon_parts(np.array([reference])), REVIEWED)
            edited = iou()
            job("refine_result", input=path, imagery=image, in_place=True)
            rows.append((mapped, edited, iou()))
            print_row(name, *rows[-1])
        print_row("Mean", *map(statistics.mean, zip(*rows)))

    def two_days(self) -> None:
        print_heading("Kahramanmaraş", "First day", "Second day", "Merged", "Pairs that share a fifth of the smaller")
        for label, has_before in (("With the image from before", True), ("After images alone", False)):
            days = [self._earthquake(day, False, has_before) for day in DAYS]
            job("merge_results", inputs=days, output=self.scratch / "merged.gpkg", overwrite=True)
            *both, merged = (read_result(str(each)) for each in (*days, self.scratch / "merged.gpkg"))
            print_row(label, *map(len, both), len(merged), _doubles(merged))

    def speed(self) -> None:
        rng, count = np.random.default_rng(0), 50_000
        features, shapes = rng.normal(size=(count, 73)), square(*np.multiply(np.divmod(np.arange(count), 250), 20))
        features[:, :20] += 2 * (damaged := rng.random(count) < 0.4)[:, None]
        path = self.scratch / "city.gpkg"
        save_result(path, BUILDINGS, shapes, rng.beta(1, 3, count).round(5), square(0, 0, 5000), None, features)
        grade_buildings(
            path, in_order(read_result(str(path)), "default")[:GRADED], np.where(damaged, Kind.DAMAGED, Kind.INTACT)
        )
        print_heading(f"{count:,} buildings, warm", "Seconds", "Processor seconds", "Features changed")
        output = {"output": self.scratch / "out.gpkg", "overwrite": True}
        for label, name, options in (
            ("Refine in place", "refine_result", lambda: {"input": self._copy(path), "in_place": True}),
            ("Refine to a new file", "refine_result", lambda: {"input": path, **output}),
            ("Merge two copies", "merge_results", lambda: {"inputs": [path, self.scratch / "copy.gpkg"], **output}),
        ):
            job(name, **options())
            given, start = options(), np.array([time.perf_counter(), time.process_time()])
            changed = job(name, **given)["changed"]
            print_row(label, *(np.array([time.perf_counter(), time.process_time()]) - start), changed)

    def training(self) -> None:
        """Train on the 100 least sure buildings of a Harvey tile, and map it again."""
        pair = max(
            (each for each in Data(self.root, self.split).xbd_pairs() if each.event == HARVEY),
            key=lambda each: len(each.kinds),
        )
        footprints = save_footprints(
            pair.buildings, self.scratch / "footprints.gpkg", subtype=pair.buildings.fields["subtype"]
        )
        given = {"pre": pair.pre, "post": pair.post, "model": self.model}
        first, second, trained = (self.scratch / name for name in ("first.gpkg", "second.gpkg", "trained"))
        job(ASSESS, **given, footprints=footprints, add_missing=False, output=first)
        kinds = _true_kinds(result := read_result(str(first)))
        rows = [row for row in in_order(result, "least sure") if kinds[row] != Kind.UNGRADED]
        grade_buildings(first, np.array(rows[:100]), kinds)
        improved = job("train_damage_model", **given, footprints=first, output=trained)["improved"]
        job(ASSESS, **given | {"model": trained}, footprints=footprints, add_missing=False, output=second)
        flags = [is_flagged(each.layer)[rows[100:]] for each in (result, read_result(str(second)))]
        print_heading("Training", "Not graded", "F1 before", "F1 after", "Model accepted")
        print_row(
            pair.pre.stem, len(rows) - 100, *(f1(each, kinds[rows[100:]] > Kind.INTACT) for each in flags), improved
        )

    def _graded(self, mapped: Path, order: str, count: int, rounds: int = 1) -> tuple[np.ndarray, ...]:
        """Grade and refine a copy. Return, of the buildings not graded, the flags before and after, and the truth."""
        path = self._copy(mapped)
        result = first = read_result(str(path))
        kinds = _true_kinds(first)
        for _ in range(rounds):
            rows = in_order(result, order)
            grade_buildings(path, rows[kinds[rows] != Kind.UNGRADED][: count // rounds], kinds)
            job("refine_result", input=path, in_place=True)
            result = read_result(str(path))
        rest = ~result.reviewed & (kinds != Kind.UNGRADED) & np.isfinite(first.layer.fields[BUILDINGS.score_field])
        return is_flagged(first.layer)[rest], is_flagged(result.layer)[rest], kinds[rest] > Kind.INTACT

    def _event(self, event: str, name: str) -> Path:
        """Return an event's tiles, graded with their true outlines and merged."""
        pairs = [each for each in Data(self.root, self.split).xbd_pairs() if each.event == event and len(each.kinds)]
        settings = {"add_missing": False, "model": self.model, "bands": "1,2,3", "before_bands": "1,2,3"} | (
            {"finder": "none"} if name == UBDD else {}
        )

        def tiles() -> dict[str, Any]:
            outputs = []
            for pair in pairs:
                stem = self.scratch / f"{name}-{event}-{pair.pre.stem}"
                footprints = save_footprints(
                    pair.buildings, Path(f"{stem}-given.gpkg"), subtype=pair.buildings.fields["subtype"]
                )
                outputs.append(f"{stem}.gpkg")
                job(name, pre=pair.pre, post=pair.post, footprints=footprints, output=outputs[-1], **settings)
            return {"inputs": outputs}

        model = None if name == UBDD and not self.model else self.model or damage.BUNDLED_MODEL
        return self._cached(model, f"{name}-{self.split}-{event}", "merge_results", tiles)

    def _earthquake(self, day: str, has_outlines: bool, has_before: bool = True) -> Path:
        scene = Earthquake.read(Data(self.root, "unseen"), day)

        def options() -> dict[str, Any]:
            given = {"pre": scene.pre if has_before else None, "post": scene.post}
            if not has_outlines:
                return given | {"model": self.model}
            grades = scene.outlines.fields[BUILDINGS.grade_field].astype(object)
            footprints = save_footprints(scene.outlines, self.scratch / "outlines.gpkg", subtype=grades)
            return given | {"model": self.model, "footprints": footprints, "add_missing": False}

        return self._cached(self.model or damage.BUNDLED_MODEL, f"{day}-{has_outlines}-{has_before}", ASSESS, options)

    def _cached(self, model: Path | None, label: str, name: str, options: Callable[[], dict[str, Any]]) -> Path:
        path = self.cache / (fingerprint(model)[:12] if model else "public") / f"{label}.gpkg"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            job(name, **options(), output=path)
        return path

    def _copy(self, path: Path) -> Path:
        return Path(shutil.copyfile(path, self.scratch / "copy.gpkg"))


def _true_kinds(result: MapResult) -> np.ndarray:
    return np.asarray(read_kinds(result.layer, "subtype", "reference"))


def _gain(before: np.ndarray, after: np.ndarray, truth: np.ndarray) -> float:
    """Return the rise of F1. With nothing damaged and nothing flagged, a map is perfect."""
    was, now = (1.0 if (score := f1(each, truth)) is None else score for each in (before, after))
    return now - was


def _doubles(result: MapResult) -> int:
    shapes = mended_rows(result.layer.geometries)
    rows, others, shared = overlaps(shapes, shapes)
    return int(
        np.sum((rows < others) & (shared >= 0.2 * np.minimum(*(shapely.area(shapes[each]) for each in (rows, others)))))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path, help="a damage model's folder; the bundled model unless given")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--train", action="store_true", help="use xBD's `train` tiles, on which settings are chosen")
    parser.add_argument("--cache", type=Path, default=Path("build/verdicts"), help="where mapped results are kept")
    arguments = parser.parse_args()
    for part in arguments.parts:
        with tempfile.TemporaryDirectory() as scratch:
            split = "train" if arguments.train else "val"
            benchmark = Benchmark(arguments.data, arguments.cache, Path(scratch), arguments.model, split)
            getattr(benchmark, part.replace("-", "_"))()


if __name__ == "__main__":
    main()
