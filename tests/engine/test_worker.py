from contextlib import closing

import numpy as np
import pytest
from aftermap.core import messages
from aftermap.tests.support.synthetic import write_raster
from aftermap.tests.support.worker_session import WorkerSession


@pytest.fixture
def worker():
    with closing(WorkerSession()) as session:
        yield session


@pytest.fixture
def long_job(hills, worker, tmp_path):
    (tmp_path / "scratch").mkdir()
    image = write_raster(tmp_path / "big.tif", np.tile(hills.rgb, (6, 6, 1)))
    replies = worker.start(
        "map_landslides", str(tmp_path / "scratch"), input=str(image), output=str(tmp_path / "out.gpkg")
    )
    next(kind for kind, _ in replies if kind == messages.PERCENT)
    return replies


def test_a_worker_outlives_a_cancel_and_an_error(hills, plain, worker, long_job, tmp_path):
    worker.send(messages.CANCEL)
    assert next(kind for kind, _ in long_job if kind != messages.PERCENT) == messages.CANCELLED
    assert not (tmp_path / "out.gpkg").exists()
    with pytest.raises(RuntimeError, match="does not exist"):
        worker.run("map_landslides", input="absent.tif", output=str(tmp_path / "out.gpkg"))
    assert (
        worker.run("map_landslides", input=str(hills.path), output=str(tmp_path / "out.gpkg"))["count"] == plain.count
    )


def test_a_worker_whose_qgis_died_cleans_up_and_leaves(worker, long_job, tmp_path):
    worker.close()
    assert worker.process.returncode == 0
    assert [file.name for file in tmp_path.iterdir()] == ["big.tif"]


def test_an_idle_worker_leaves(monkeypatch):
    monkeypatch.setenv("AFTERMAP_IDLE_SECONDS", "0.1")
    with closing(WorkerSession()) as session:
        assert session.process.wait(60) == 0
