"""Resuming, and clusters. Both must give the very polygons of a plain run."""

import os
import pickle
import re
import signal
import socket
import subprocess
import threading
from types import SimpleNamespace

import distributed
import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from aftermap.core.errors import Cancelled, InputError, OptionError, OutputError
from aftermap.core.model_card import Tiling
from aftermap.core.progress import Progress
from aftermap.engine.damage.inputs import PipelineInputs
from aftermap.engine.landslides import sliding_windows
from aftermap.engine.raster.grid import Block, Box
from aftermap.engine.tiling import block_runs
from aftermap.engine.tiling.journal import open_journal
from aftermap.engine.vector.layers import read_layer
from aftermap.models.runtime.cache import cache_folder
from aftermap.recipes.data import Data
from aftermap.tests.support.synthetic import placed, write_raster
from aftermap.tests.support.town import town_pair

SMALL = Tiling(192, 96, fixed=False)


@pytest.fixture(autouse=True)
def many_blocks(monkeypatch):
    monkeypatch.setattr(Tiling, "on", lambda *_: SMALL)
    blocks = PipelineInputs.blocks
    monkeypatch.setattr(PipelineInputs, "blocks", lambda inputs, *_: blocks(inputs, SMALL))
    monkeypatch.setattr(block_runs, "LONG_RUN", 4)


@pytest.fixture(params=["map_landslides", "assess_damage"])
def job(request, run, hills, tmp_path):
    name, _, case = request.param.partition(", ")
    if name == "map_landslides":
        image = write_raster(tmp_path / "in.tif", hills.rgb) if not case else tmp_path / "tiles"
        if case:
            image.mkdir()
            for number, tile in enumerate(Data(request.getfixturevalue("data"), "unseen").picture_tiles("iburi")[:10]):
                place = placed(tile.gsd) @ Affine.translation(number * tile.labels.shape[1], 0)
                write_raster(image / f"{number}.tif", tile.rgb, place)
        inputs, layer = {"input": image, "probability": tmp_path / "scores.tif"}, "landslides"
    else:
        town = town_pair(640)
        image = write_raster(tmp_path / "in.tif", town.after, placed(0.5))
        before = {} if case else {"pre": write_raster(tmp_path / "pre.tif", town.before, placed(0.5))}
        inputs, layer = before | {"post": image}, "buildings"

    def go(on_percent=lambda *_: None, on_log=lambda _: None, **options):
        log, cancel = [], threading.Event()
        progress = Progress(
            lambda percent: on_percent(percent, cancel), lambda text: (log.append(text), on_log(text)), cancel=cancel
        )
        run(name, progress, output=tmp_path / "out.gpkg", device="cpu", **inputs, **options)
        layers = [read_layer(str(tmp_path / "out.gpkg"), name) for name in (layer, "analysed_area")]
        content = [
            (shapely.to_wkb(each.geometries).tolist(), repr({k: v.tolist() for k, v in each.fields.items()}))
            for each in layers
        ]
        assert len(layers[0].geometries) > 2
        if "probability" in inputs:
            with rasterio.open(inputs["probability"]) as raster:
                content.append(raster.read().tobytes())
        return SimpleNamespace(content=content, log="\n".join(log))

    go.image = image
    return go


def stop_halfway(percent, cancel):
    if percent > 50:
        cancel.set()


def test_an_interrupted_run_resumes_to_the_same_result(job):
    whole, others = job(), set(cache_folder("unfinished").iterdir())
    with pytest.raises(Cancelled):
        job(stop_halfway)
    resumed = job()
    assert ("Resuming" in whole.log, "Resuming" in resumed.log) == (False, True)
    assert resumed.content == whole.content
    assert set(cache_folder("unfinished").iterdir()) == others


@pytest.mark.parametrize(
    "damaged", [slice(0, 100), slice(4096, 8192), slice(-300, -290)], ids=["head", "table", "block"]
)
def test_a_damaged_journal_costs_only_time(tmp_path, damaged):
    blocks, mapped = [Block(Box(index, 0, 1, 1), Box(0, 0, 1, 1)) for index in range(6)], []

    def answer(block):
        return {"block": block, "shapes": shapely.points([[1, 2]]), "bytes": np.random.default_rng(0).bytes(9000)}

    def run():
        with pytest.raises(Cancelled), block_runs.BlockRuns("cpu") as runs:
            mapped.clear()
            found = runs.map(lambda each: mapped.append(each) or answer(each), blocks, [tmp_path], Progress())
            assert list(found) == list(map(answer, blocks))
            raise Cancelled
        return len(mapped)

    others = set(cache_folder("unfinished").iterdir())
    assert (run(), run()) == (6, 0)
    (journal,) = set(cache_folder("unfinished").iterdir()) - others
    content = np.fromfile(journal, np.uint8)
    content[damaged] ^= 0x55
    content.tofile(journal)
    assert run() > 0
    assert run() == 0


def test_a_journal_runs_no_code(tmp_path):
    class Planted:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "planted"),)

    with pytest.raises(Cancelled), open_journal([tmp_path]) as journal:
        journal.write("block", Planted())
        raise Cancelled
    with open_journal([tmp_path]) as journal, pytest.raises(pickle.UnpicklingError):
        journal.read("block")
    assert not (tmp_path / "planted").exists()


def test_a_run_that_failed_at_its_last_write_maps_nothing_again(job, tmp_path):
    def block_the_output(percent, _):
        if percent > 90:
            (tmp_path / "out.gpkg").mkdir(exist_ok=True)

    with pytest.raises(OutputError):
        job(block_the_output)
    (tmp_path / "out.gpkg").rmdir()
    assert re.search(r"Resuming: (\d+) of \1 blocks", job().log)


def test_blocks_of_other_pixels_or_options_are_not_reused(job):
    with pytest.raises(Cancelled):
        job(stop_halfway)
    assert "Resuming" not in job(mask_cloud=False).log
    with rasterio.open(job.image, "r+") as raster:
        raster.write(np.full((3, 8, 8), 99, np.uint8), window=((0, 8), (0, 8)))
    assert "Resuming" not in job().log
    for stale in cache_folder("unfinished").iterdir():
        stale.unlink()


@pytest.fixture
def cluster():
    """One for each test, since Dask does not always replace a worker that was killed."""
    with distributed.LocalCluster(
        2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
    ) as local:
        yield local


def test_a_cluster_gives_the_same_polygons_also_when_a_worker_is_killed(job, cluster):
    with distributed.Client(cluster) as client:
        client.wait_for_workers(2, timeout=60)
        victims = list(client.run(os.getpid).values())[:1]

    def kill_one(percent, _):
        if percent > 20 and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    spread = job(kill_one, scheduler=cluster.scheduler_address)
    assert (victims, "Cluster: 2 worker" in spread.log) == ([], True)
    assert spread.content == job().content


def test_a_worker_that_cannot_see_the_imagery_says_so(job, cluster):
    def remove_on_connecting(text):
        if text.startswith("Cluster"):
            subprocess.run(["rm", job.image], check=True)  # Python may not delete an open file here.

    with pytest.raises(InputError, match=r"On a worker of the cluster: .*in\.tif does not exist"):
        job(on_log=remove_on_connecting, scheduler=cluster.scheduler_address)


def test_a_scheduler_that_does_not_answer_is_named(run, hills, tmp_path, monkeypatch):
    monkeypatch.setattr("aftermap.engine.tiling.cluster._CONNECT_SECONDS", 0.3)
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        pytest.raises(OptionError, match="No Dask scheduler answers"),
    ):
        run(
            "map_landslides",
            input=hills.path,
            output=tmp_path / "o.gpkg",
            scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}",
        )


@pytest.mark.parametrize("job", ["map_landslides"], indirect=True)
def test_the_papers_windows_resume_and_give_the_same_map_on_a_cluster(job, cluster, monkeypatch):
    monkeypatch.setattr(sliding_windows, "_BLOCK", 384)
    paper = {"preset": "paper", "adapt": False}
    with pytest.raises(Cancelled):
        job(lambda percent, cancel: percent > 30 and cancel.set(), **paper)
    resumed = job(**paper)
    assert "Resuming" in resumed.log
    assert resumed.content == job(scheduler=cluster.scheduler_address, **paper).content


@pytest.mark.parametrize(
    ("job", "sign"),
    [("map_landslides, calibrated mosaic", "learnt the colours"), ("assess_damage, after only", "building(s)")],
    indirect=["job"],
)
def test_a_calibrated_mosaic_and_one_date_resume_and_give_the_same_map_on_a_cluster(job, sign, cluster):
    with pytest.raises(Cancelled):
        job(stop_halfway)
    resumed = job()
    assert "Resuming" in resumed.log
    assert sign in resumed.log
    assert resumed.content == job(scheduler=cluster.scheduler_address).content == job().content
