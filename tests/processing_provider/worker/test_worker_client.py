import signal
import sys
import tempfile
from pathlib import Path

import processing
import pytest
from aftermap.processing_provider.worker.client import WORKERS
from aftermap.processing_provider.worker.interpreter import engine_environment
from qgis.core import QgsApplication, QgsProcessingAlgRunnerTask, QgsProcessingException, QgsProcessingFeedback
from qgis.PyQt.QtCore import QEventLoop, Qt, QTimer

ALGORITHM = "aftermap:map_landslides"


@pytest.fixture
def run(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def run(name="hills.tif", once_under_way=None):
        feedback = QgsProcessingFeedback()
        if once_under_way:
            feedback.progressChanged.connect(
                lambda _: [once_under_way(worker, feedback) for worker in WORKERS.busy],
                Qt.ConnectionType.DirectConnection,
            )
        return processing.run(
            ALGORITHM, {"INPUT": str(scenes / name), "OUTPUT": str(tmp_path / "out.gpkg")}, feedback=feedback
        )

    return run


def test_one_worker_serves_run_after_run_and_is_replaced_once_it_has_left(run):
    count, first = run()["COUNT"], WORKERS.idle
    run()
    assert WORKERS.idle is first
    first.process.kill()
    assert run()["COUNT"] == count
    assert WORKERS.idle is not first


@pytest.mark.parametrize("hung", [False, True])
def test_cancel_leaves_nothing_even_if_the_worker_hangs(run, tmp_path, hung):
    def cancel(worker, feedback):
        if hung:
            worker.process.send_signal(signal.SIGSTOP)
        feedback.cancel()

    assert run("big.tif", cancel) == {}
    assert not list(tmp_path.iterdir())
    assert run()["COUNT"] > 0


def test_a_crash_is_a_message_and_the_next_run_works(run, tmp_path):
    with pytest.raises(QgsProcessingException, match="stopped unexpectedly"):
        run("big.tif", lambda worker, _: worker.process.kill())
    assert not list(tmp_path.iterdir())
    assert run()["COUNT"] > 0


@pytest.mark.parametrize(
    ("python", "words"), [("", "not set up"), ("/no/such/python", "does not exist"), ("/bin/false", "could not start")]
)
def test_a_missing_engine_is_explained(run, monkeypatch, python, words):
    monkeypatch.setenv("AFTERMAP_PYTHON", python)
    with pytest.raises(QgsProcessingException, match=words):
        run()


def test_two_background_tasks_run_while_the_main_thread_keeps_working(scenes, context, tmp_path):
    loop, timer, finished, ticks = QEventLoop(), QTimer(), [], []
    timer.timeout.connect(lambda: ticks.append(len(WORKERS.busy)))
    timer.start(20)
    algorithm = QgsApplication.processingRegistry().algorithmById(ALGORITHM)
    held = [(type(context)(), QgsProcessingFeedback()) for _ in range(2)]
    for index, (own_context, feedback) in enumerate(held):
        parameters = {"INPUT": str(scenes / "hills.tif"), "OUTPUT": str(tmp_path / f"{index}.gpkg")}
        task = QgsProcessingAlgRunnerTask(algorithm, parameters, own_context, feedback)
        task.executed.connect(
            lambda _, results: (finished.append(results.get("COUNT")), len(finished) == 2 and loop.quit())
        )
        QgsApplication.taskManager().addTask(task)
    loop.exec()
    assert finished[0] == finished[1] > 0
    assert any(ticks)


def test_unloading_leaves_no_worker_and_reloading_works(run, plugin):
    run()
    process = WORKERS.idle.process
    plugin.unload()
    assert process.poll() is not None
    assert QgsApplication.processingRegistry().algorithmById(ALGORITHM) is None
    plugin.initGui()
    assert run()["COUNT"] > 0


@pytest.mark.parametrize("platform", ["linux", "darwin", "win32"])
def test_the_worker_inherits_nothing_of_qgis(platform):
    leaks = [
        "PYTHONHOME",
        "PYTHONPATH",
        "PYTHONEXECUTABLE",
        "PATH",
        "PROJ_LIB",
        "PROJ_DATA",
        "GDAL_DATA",
        "GDAL_DRIVER_PATH",
    ]
    clean = engine_environment(
        Path("/engine/python"), {**dict.fromkeys(leaks, "/qgis"), "HTTPS_PROXY": "kept"}, platform
    )
    assert not any("qgis" in value for value in clean.values())
    assert clean["HTTPS_PROXY"] == "kept"


def test_the_authorities_that_come_with_qgis_do_not_hide_the_systems():
    inherited = {
        "OSGEO4W_ROOT": "/OSGeo4W",
        "SSL_CERT_FILE": "/OSGeo4W/bin/curl-ca-bundle.crt",
        "SSL_CERT_DIR": f"{sys.prefix}/ssl/certs" if sys.prefix != "/usr" else "/OSGeo4W/certs",
        "CURL_CA_BUNDLE": "/office/roots.pem",
    }
    clean = engine_environment(Path("/engine/python"), inherited, "win32")
    assert inherited.keys() & clean.keys() == {"OSGEO4W_ROOT", "CURL_CA_BUNDLE"}
