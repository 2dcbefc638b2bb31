"""Kills, full disks, read-only folders and rival runs, in real processes."""

import os
import shutil
import socket
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyogrio
import pytest
import rasterio.shutil
from aftermap.core.errors import Cancelled, OutputError
from aftermap.core.jobs.landslides import MapOptions
from aftermap.core.locks import clear_abandoned, locked_folder
from aftermap.core.outputs.rule import RECORD_FILE, Destination
from aftermap.core.progress import Progress
from aftermap.engine.output.outputs import Result, plan_outputs, write_results
from aftermap.engine.vector.layers import read_layer
from aftermap.tests.support.synthetic import write_raster


def contents(folder):
    """A GeoPackage's bytes can differ after a transaction that was undone; its rows cannot."""
    found = {}
    for file in filter(Path.is_file, sorted(folder.iterdir())):
        if file.suffix == ".gpkg":
            with closing(sqlite3.connect(file)) as database:
                assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)
                found[file.name] = list(database.iterdump())
        elif file.name != RECORD_FILE:
            found[file.name] = file.read_bytes()
    return found


@pytest.fixture
def site(hills, run, tmp_path):
    """A folder with the outputs of an earlier run, which a second run would change."""
    out, temporary = tmp_path / "out", tmp_path / "temporary"
    out.mkdir()
    temporary.mkdir()
    image = write_raster(tmp_path / "in.tif", hills.rgb[:384, :384])

    def earlier(name):
        run("map_landslides", input=image, output=out / name, probability=out / "p.tif", gsd=0.5)
        return contents(out)

    def command(mishap, when, name, image=image, before=(), **variables):
        script = Path(__file__).parents[2] / "support" / "run_with_mishap.py"
        arguments = [mishap, when, "landslides", image, "-o", out / name, "--probability", out / "p.tif"]
        environment = {**os.environ, "TMPDIR": str(temporary), **variables}
        done = subprocess.run(
            [*before, sys.executable, script, *map(str, arguments)], capture_output=True, env=environment
        )
        assert b"Traceback" not in done.stderr
        return done.returncode, done.stderr.decode().splitlines()[-1]

    def leftovers():
        return [*out.glob(".*/"), *out.glob("*-journal"), *temporary.iterdir()]

    return SimpleNamespace(out=out, image=image, earlier=earlier, command=command, leftovers=leftovers)


@pytest.mark.parametrize(
    ("when", "name"),
    [
        ("import openvino", "a.gpkg"),
        ("sqlite3.connect copy.gpkg", "a.gpkg"),
        ("transaction", "a.gpkg"),
        ("shutil.copyfile a.dbf", "a.shp"),
        ("os.rename .geojson", "a.geojson"),
    ],
)
def test_a_kill_leaves_the_earlier_output_and_the_next_run_clears_up(site, tmp_path, when, name):
    before = site.earlier(name)
    assert site.command("SIGKILL", when, name)[0] == -9
    assert site.leftovers()
    assert (site.out / "a.gpkg-journal").exists() == (when == "transaction")
    assert contents(shutil.copytree(site.out, tmp_path / "as left")) == before
    assert site.command("SIGKILL", "never", name)[0] == 0
    assert not site.leftovers()
    assert contents(site.out).keys() == before.keys()
    assert contents(site.out)[name] != before[name]


def test_closing_the_terminal_cancels_and_leaves_nothing(site):
    before = site.earlier("a.gpkg")
    assert site.command("SIGHUP", "import openvino", "a.gpkg") == (130, "Cancelled.")
    assert contents(site.out) == before
    assert not site.leftovers()


def test_a_cancel_at_any_point_leaves_the_earlier_output(site, run):
    before = site.earlier("a.gpkg")
    for line in ("GSD", "Device"):
        progress = Progress(log=lambda text, line=line: line in text and progress.cancel.set())  # noqa: B023
        with pytest.raises(Cancelled):
            run("map_landslides", progress, input=site.image, output=site.out / "a.gpkg")
    progress = Progress(lambda percent: percent > 90 and progress.cancel.set())
    with pytest.raises(Cancelled):
        run("map_landslides", progress, input=site.image, output=site.out / "a.gpkg", probability=site.out / "p.tif")
    assert contents(site.out) == before


@pytest.mark.parametrize(
    ("name", "room"), [("a.shp", 500), ("a.geojson", 9000), ("a.gpkg", 30_000), ("a.gpkg", 110_000)]
)
def test_a_disk_that_fills_is_a_sentence_and_loses_nothing(site, name, room):
    before = site.earlier(name)
    code, sentence = site.command("RLIMIT_FSIZE", room, name)
    assert (code, "free some space" in sentence) == (1, True)
    assert contents(site.out) == before
    assert not site.leftovers()


def test_free_space_is_checked_before_the_work(site):
    options = MapOptions(input=str(site.image), output=str(site.out / "a.gpkg"))
    free = shutil.disk_usage(site.out).free
    assert plan_outputs(options, free / 10)
    with pytest.raises(OutputError, match=r"needs about .* MB on the drive of"):
        plan_outputs(options, free * 2)


@pytest.mark.parametrize("locked", [".", "a.shp", "a.dbf"])
def test_a_read_only_folder_or_file(site, locked):
    before = site.earlier("a.shp")
    (site.out / locked).chmod(0o555)
    # Permissions bind root only once it gives up its right to override them.
    as_a_user = [] if os.getuid() else ["setpriv", "--bounding-set=-dac_override"]
    code, sentence = site.command("SIGKILL", "never", "a.shp", before=as_a_user)
    (site.out / locked).chmod(0o755)
    assert (code, "cannot be written" in sentence) == (1, True)
    assert contents(site.out) == before
    assert not site.leftovers()


def test_a_running_job_keeps_its_folder(tmp_path):
    (tmp_path / "aftermap-notes").mkdir()
    with locked_folder(tmp_path, ".aftermap-") as folder:
        clear_abandoned(tmp_path)
        script = (
            f"from pathlib import Path; from aftermap.core.locks import *; clear_abandoned(Path({str(tmp_path)!r}))"
        )
        subprocess.run([sys.executable, "-c", script], check=True)
        assert folder.exists()
    assert [each.name for each in tmp_path.iterdir()] == ["aftermap-notes"]


def test_runs_at_once_all_get_into_one_new_geopackage(plain, tmp_path):
    places = [Destination(tmp_path / "all.gpkg", f"run_{number}") for number in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda place: write_results([Result(plain.layer, place, "landslides")], ""), places))
    assert [len(read_layer(str(place)).geometries) for place in places] == [plain.count] * 4


@pytest.mark.parametrize("name", ["a.gpkg", "done!.gpkg", "A.SHP"])
@pytest.mark.parametrize(("field", "mark"), [("reviewed", True), ("REVIEWED", "yes")])
def test_a_review_saved_during_the_run_is_kept(plain, run, site, name, field, mark):
    reviewed = plain.layer._replace(fields={field: np.full(plain.count, mark)})
    place = Destination(site.out / name, "landslides")
    progress = Progress(lambda percent: percent == 98 and write_results([Result(reviewed, place, "landslides")], ""))
    with pytest.raises(OutputError, match="reviewed"):
        run("map_landslides", progress, input=site.image, output=place.path, probability=site.out / "p.tif")
    assert read_layer(str(place)).fields[field].tolist() == [mark] * plain.count
    assert not (site.out / "p.tif").exists()


def test_an_input_is_known_by_any_name(run, site, save_polygons, plain, tmp_path):
    rasterio.shutil.copy(site.image, tmp_path / "mosaic.vrt", driver="VRT")
    area = save_polygons("area.gpkg", [plain.analysed])
    os.link(area, tmp_path / "twin.gpkg")
    (tmp_path / "link.tif").symlink_to(site.image)
    for options in (
        {"input": tmp_path / "mosaic.vrt", "probability": site.image},
        {"probability": tmp_path / "link.tif"},
        {"area": f"{area}|layername=area", "output": f"{tmp_path}/twin.gpkg|layername=AREA"},
    ):
        with pytest.raises(OutputError, match="also an input"):
            run("map_landslides", **{"input": site.image, "output": site.out / "a.gpkg", **options})
    assert pyogrio.list_layers(area)[:, 0].tolist() == ["area"]


@pytest.mark.parametrize("size", [(90_000_000, 90_000_000), (2_000_000_000, 900)])
def test_a_runaway_header_is_refused_under_a_cap_on_memory(site, tmp_path, size):
    bands = '<VRTRasterBand dataType="Float32"/>' * 4
    (tmp_path / "in.vrt").write_text(
        f'<VRTDataset rasterXSize="{size[0]}" rasterYSize="{size[1]}">{bands}</VRTDataset>'
    )
    code, sentence = site.command("RLIMIT_DATA", 10**9, "a.gpkg", tmp_path / "in.vrt", OPENBLAS_NUM_THREADS="1")
    assert (code, "over the limit" in sentence) == (1, True)


def test_mapping_opens_no_connection(site, plain):
    """Python's sockets are audited. GDAL's and PROJ's would go to the proxy."""
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        variables = {"http_proxy": address, "https_proxy": address, "no_proxy": "", "NO_PROXY": ""}
        assert site.command("SIGKILL", "socket.connect", "a.gpkg", **variables)[0] == 0
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()
