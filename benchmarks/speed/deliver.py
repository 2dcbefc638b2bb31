"""Time the summary and the exports of a city of 200,000 buildings in 100 districts, and its web map on a phone."""

from __future__ import annotations

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from ...core.errors import InputError
from ...core.jobs import JOBS
from ...core.progress import Progress
from ...engine.dispatch import run_job
from ...tests.support.browser import PHONE, chromium, opened, settle
from ...tests.support.results.counted_results import rectangle, save_city, save_layer

_ON_A_PHONE, _SLOWER = 50_000, 4


def save_districts(path: Path, buildings: int) -> Path:
    """Write a hundred districts over the city, each with about two thousand vertices."""
    city = rectangle(0, 0, *[20 * np.ceil(np.sqrt(buildings))] * 2)
    seeds = np.random.default_rng(0).uniform(city.bounds[:2], city.bounds[2:], (100, 2))
    cells = shapely.intersection(shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(seeds))), city)
    detailed = shapely.segmentize(cells, shapely.length(cells) / 2000)
    return save_layer(path, detailed, "EPSG:4326", name=[f"District {number}" for number in range(100)])


def time_job(label: str, name: str, output: Path, **options: Any) -> None:
    job, wall, processor = JOBS[name], time.perf_counter(), time.process_time()
    try:
        run_job(job, job.options(output=output, **options), Progress())  # type: ignore[call-arg]
        outcome = f"{output.stat().st_size / 1e6:.1f} MB"
    except InputError:
        outcome = "refused"
    print(
        f"| {label} | {time.perf_counter() - wall:.1f} s | {time.process_time() - processor:.1f} s | {outcome} |",
        flush=True,
    )


def time_web_map(path: Path) -> None:
    with chromium() as browser, opened(browser, path, PHONE) as page:
        page.context.new_cdp_session(page).send("Emulation.setCPUThrottlingRate", {"rate": _SLOWER})
        for label, step in (
            ("open", page.reload),
            ("hide a grade", lambda: page.uncheck("[data-grade='3']")),
            ("go to the worst case", lambda: page.click("#worst button")),
        ):
            start = time.perf_counter()
            step()
            settle(page)
            print(f"| Web map of {_ON_A_PHONE:,}: {label} | {time.perf_counter() - start:.1f} s | | |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--buildings", type=int, default=200_000)
    parser.add_argument("--no-browser", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        given = {"input": save_city(folder / "city.gpkg", arguments.buildings)}
        given["districts"] = save_districts(folder / "districts.gpkg", arguments.buildings)
        print("| Job | Time | Processor time | Output |\n|---|---|---|---|")
        time_job("Summary", "summarise_result", folder / "totals.gpkg", **given)
        for suffix in (".xlsx", ".html", ".gpx", ".kmz"):
            time_job(f"`{suffix}`", "export_result", folder / f"all{suffix}", **given)
        time_job("`.kmz` with `--only-hit`", "export_result", folder / "hit.kmz", only_hit=True, **given)
        if not arguments.no_browser:
            smaller = save_city(folder / "town.gpkg", _ON_A_PHONE)
            time_job(f"`.html` of {_ON_A_PHONE:,}", "export_result", folder / "town.html", input=smaller)
            time_web_map(folder / "town.html")


if __name__ == "__main__":
    main()
