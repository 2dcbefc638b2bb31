"""Installs the zip in the real QGIS desktop, uses it with a mouse and a keyboard, and leaves pictures to look at."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from ..support.scenery import landslide_scene, with_cloud
from ..support.synthetic import placed, write_raster
from ..support.town import town_pair
from .session import ROOT, desktop_arguments, run_desktop


def write_imagery(folder: Path) -> None:
    folder.mkdir()
    hills = landslide_scene(1536, seed=3)[0]
    write_raster(folder / "hills.tif", hills, tiled=True)
    write_raster(folder / "province.tif", np.tile(hills, (5, 5, 1)), tiled=True)  # For a run that can be interrupted.
    town = town_pair(768, seed=1)
    later = with_cloud(town.after, puff=300)[0]
    for name, rgb in (("town_before", town.before), ("town_after", town.after), ("town_next_day", later)):
        write_raster(folder / f"{name}.tif", rgb, placed(0.5))


def check_report(pdf: Path, *wanted: str) -> None:
    text = subprocess.check_output(["pdftotext", pdf, "-"], text=True)
    if missing := [words for words in wanted if words not in " ".join(text.split())]:
        sys.exit(f"{pdf} does not say {missing}.")
    subprocess.run(["pdftoppm", "-png", "-r", "90", pdf, pdf.with_suffix("")], check=True)


def main() -> None:
    parser = desktop_arguments(__doc__)
    parser.add_argument(
        "--engine",
        default=sys.executable,
        help="how the set-up is answered: 'download', an exported folder, or a Python (this one unless given)",
    )
    parser.add_argument("--pictures", type=Path, default=ROOT / "build" / "desktop")
    arguments = parser.parse_args()
    pictures = arguments.pictures.absolute()
    pictures.mkdir(parents=True, exist_ok=True)
    engine = arguments.engine if arguments.engine == "download" else Path(arguments.engine).absolute()
    with tempfile.TemporaryDirectory(prefix="home-") as home:
        write_imagery(Path(home) / "imagery")
        given = {"zip": arguments.zip.absolute(), "engine": engine, "pictures": pictures}
        noted = run_desktop(arguments.qgis, Path(home), "tests.desktop.steps:first_hour", **given)
        images = {"hills": "hills", "before": "town_before", "after": "town_after", "later": "town_next_day"}
        given |= {role: Path(home, "imagery", f"{name}.tif") for role, name in images.items()}
        given["engine"], second_home = sys.executable, Path(home, "second")
        run_desktop(arguments.qgis, second_home, "tests.desktop.living_map:living_map", **given)
    check_report(pictures / "5_landslide_report.pdf", f"reviewed 1 of the {noted['landslides']} landslides")
    check_report(pictures / "11_damage_report.pdf", f"of the {noted['buildings']} buildings", "95% interval")
    print(f"The desktop run passed. See the pictures and reports in {pictures}")


if __name__ == "__main__":
    main()
