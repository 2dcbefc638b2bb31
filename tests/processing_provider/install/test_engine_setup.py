"""Downloading, exporting and installing the engine."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import processing
import pytest
from aftermap.processing_provider.install import engine_pins
from aftermap.processing_provider.worker.diagnostics import diagnostics
from aftermap.processing_provider.worker.interpreter import existing_interpreter
from aftermap.tests.support.engine_mirror import NUMPY, ROOT, TORCH, UV, left_in, sha256
from qgis.core import QgsApplication, QgsProcessingException, QgsProcessingFeedback
from qgis.PyQt.QtCore import QLockFile, Qt, QTimer


def set_up(feedback=None, **parameters):
    return processing.run("aftermap:set_up_engine", parameters, feedback=feedback)


def export(folder, build="linux-cpu", **parameters):
    return processing.run("aftermap:export_engine", {"BUILD": build, "OUTPUT": str(folder), **parameters})["OUTPUT"]


def ask(code):
    return subprocess.check_output([existing_interpreter(), "-c", code], env={}).decode().strip()


def test_it_needs_nothing_of_qgis_or_of_the_computer(mirror, home, feedback, monkeypatch, tmp_path):
    """No pip, no usable sys.executable, a hostile environment, a non-Latin folder, and no card."""
    monkeypatch.setattr(sys, "executable", "/bin/false")
    (tmp_path / "numpy.py").write_text("raise SystemExit('the NumPy of QGIS')")
    for name in ("PYTHONHOME", "PYTHONPATH", "PYTHONEXECUTABLE", "PATH", "UV_PYTHON", "UV_CONSTRAINT", "CONDA_PREFIX"):
        monkeypatch.setenv(name, str(tmp_path))
    percents = []
    feedback.progressChanged.connect(percents.append, Qt.ConnectionType.DirectConnection)
    assert set_up(feedback)["PYTHON"] == str(existing_interpreter())
    assert ask("import torch; print(torch.build)") == "cpu"
    assert ask("import os; print(os.__file__.encode('utf-8', 'surrogateescape').hex())").startswith(bytes(home).hex())
    assert "torch" not in sys.modules
    assert percents == sorted(percents) and len(percents) > 3 and percents[-1] == 100
    assert feedback.textLog().index(" MB of files") < feedback.textLog().index("Downloading")
    assert len(left_in(home)) == 2
    # On Windows, a folder of mode 700 that an administrator made is closed to the user.
    assert {folder.stat().st_mode for folder in home.glob("*env*")} == {home.stat().st_mode}


def test_a_card_gets_cuda_and_a_new_engine_replaces_the_old_only_if_it_works(mirror, home, card):
    card("echo 580.65.06, 8.6")
    set_up()
    assert ask("import torch; print(torch.build)") == "cuda"
    pins = engine_pins.PINS.read_text()
    engine_pins.PINS.write_text(pins.replace("windows-cuda,macos packages shapely", "linux-cpu packages shapely"))
    assert "linux-cuda\n" in diagnostics()
    with pytest.raises(QgsProcessingException, match="DLL load failed"):
        set_up(BUILD="cpu")
    assert ask("import torch; print(torch.build)") == "cuda"
    assert len(list(home.glob("*env*"))) == 1

    engine_pins.PINS.write_text(pins.replace("numpy-1", "numpy-2"))
    assert "linux-cuda, outdated" in diagnostics()

    engine_pins.PINS.write_text(pins)
    mirror.reset()
    set_up(BUILD="cpu")
    assert not mirror.requests
    assert ask("import torch; print(torch.build)") == "cpu"
    assert len(left_in(home)) == 2


@pytest.mark.parametrize(
    ("faults", "words"),
    [
        ({NUMPY: "empty"}, "wrong checksum"),
        ({NUMPY: "portal"}, "wrong checksum"),
        ({TORCH: "empty"}, "wrong checksum"),
        ({"/numpy/": "portal"}, "does not list numpy"),
        ({NUMPY: 503}, "status 503"),
    ],
)
def test_a_bad_download_is_never_taken_as_whole(mirror, home, faults, words):
    mirror.reset(faults)
    with pytest.raises(QgsProcessingException, match=words):
        set_up()
    assert existing_interpreter() is None
    assert left_in(home) == ["aftermap-downloads"]
    assert not [name for name in left_in(home / "aftermap-downloads") if name.startswith((".", *faults))]


@pytest.mark.parametrize("fault", ["cut", "cut, no ranges", "cut, then down"])
def test_a_dropped_connection_is_picked_up(mirror, published, tmp_path, fault):
    mirror.reset({NUMPY: fault})
    export(tmp_path / "stick", "windows-cpu")
    assert sha256(tmp_path / "stick" / NUMPY) in published[1]
    assert "bytes=" in mirror.requests[-1]


def test_a_private_certificate_works_once_it_is_imported(mirror, serve, published, tmp_path, monkeypatch, trust):
    manager = QgsApplication.authManager()
    manager.removeCertAuthority(*manager.databaseCAs())
    assert manager.rebuildCaCertsCache() and manager.rebuildTrustedCaCertsCache()
    monkeypatch.setenv("AFTERMAP_PACKAGE_MIRROR", f"{serve(published[0], tls=True).url}/simple")
    with pytest.raises(QgsProcessingException, match=r"certificate of https://127.* is not trusted"):
        export(tmp_path / "stick", "windows-cpu")
    trust()
    assert left_in(Path(export(tmp_path / "stick", "windows-cpu"))) == [NUMPY]


def test_a_checksum_from_the_index_needs_tls(mirror, monkeypatch):
    monkeypatch.setenv("AFTERMAP_TORCH_MIRROR", f"{mirror.url}/torch")
    with pytest.raises(QgsProcessingException, match="PyTorch's builds' must begin with https://;"):
        set_up()


def test_the_proxy_of_qgis_is_used_and_no_secret_is_told(mirror, use_proxy, closed_port, tmp_path, monkeypatch):
    monkeypatch.setenv("AFTERMAP_PACKAGE_MIRROR", f"http://me:hidden@127.0.0.1:{closed_port}/hidden/../simple")
    with pytest.raises(QgsProcessingException, match="cannot be reached") as unreachable:
        export(tmp_path / "stick", "windows-cpu")
    mirror.reset({"proxy": "me:hidden"})
    use_proxy(mirror.port, "me", "hidden, and wrong")
    with pytest.raises(QgsProcessingException, match="The proxy did not connect") as refused:
        export(tmp_path / "stick", "windows-cpu")
    use_proxy(mirror.port, "me", "hidden")
    assert left_in(Path(export(tmp_path / "stick", "windows-cpu"))) == [NUMPY]
    monkeypatch.setenv("HOME", str(tmp_path))
    told = f"{unreachable.value} {refused.value} {diagnostics(str(refused.value))}"
    assert "Proxy: HttpProxy" in told and "Engine folder: ~/" in told
    assert "hidden" not in told and str(tmp_path) not in told


@pytest.mark.parametrize("moment", [f"Downloading {NUMPY}", "Installing Python", "Installing 3", "Trying"])
def test_cancel_leaves_nothing(mirror, home, moment):
    class Cancelling(QgsProcessingFeedback):
        def pushInfo(self, text):
            if text.startswith("Downloading") and text == moment:
                QTimer.singleShot(200, self.cancel)
            elif text.startswith(moment):
                self.cancel()

    mirror.reset({NUMPY: "stall"} if "Downloading" in moment else {})
    assert set_up(Cancelling()) == {}
    assert left_in(home) == []


def test_two_set_ups_do_not_run_at_once_and_a_killed_one_is_cleared_away(mirror, home):
    (home / "aftermap-env-killed").mkdir(parents=True)
    (home / "notes.txt").write_text("the user's")
    other = QLockFile(str(home / "aftermap-lock"))
    assert other.tryLock(0)
    with pytest.raises(QgsProcessingException, match="already being set up"):
        set_up()
    assert "aftermap-env-killed" in left_in(home)
    other.unlock()
    (home / "aftermap-lock").write_bytes(bytes(40))  # as a power cut leaves it
    mirror.reset({".tar.gz": 404})
    with pytest.raises(QgsProcessingException, match="status 404"):
        set_up()
    assert left_in(home) == ["aftermap-downloads", "notes.txt"]


def test_a_full_disk_is_found_before_the_download(mirror, tmp_path):
    engine_pins.PINS.write_text(f"linux-cpu packages {NUMPY} {shutil.disk_usage(tmp_path).total} 0")
    with pytest.raises(QgsProcessingException, match="free; make room"):
        set_up()
    assert not mirror.requests


def test_the_downloads_that_a_failure_left_need_no_room_again(mirror, home):
    (home / "aftermap-downloads").mkdir(parents=True)
    (home / "aftermap-downloads" / NUMPY).touch()
    size = int((shutil.disk_usage(home).free - 10**9) / 2.5)
    engine_pins.PINS.write_text(f"linux-cpu packages {NUMPY} {size} 0")
    with pytest.raises(QgsProcessingException, match="wrong checksum"):
        set_up()


def test_a_stick_carries_the_engine_to_a_computer_with_no_network(mirror, tmp_path):
    with pytest.raises(QgsProcessingException, match="for windows-cpu, and this computer needs linux-cpu"):
        set_up(FOLDER=export(tmp_path / "other", "windows-cpu"))
    stick = Path(export(tmp_path / "clé USB"))
    (stick / TORCH).write_bytes((stick / TORCH).read_bytes()[:-1])
    with pytest.raises(QgsProcessingException, match=r"torch.* or damaged"):
        set_up(FOLDER=str(stick))
    export(stick)
    mirror.reset()
    set_up(FOLDER=str(stick))
    assert not mirror.requests
    shutil.rmtree(stick)
    assert ask("import torch; print(torch.build)") == "cpu"


def test_a_stick_carries_the_models_too(mirror, carried_model, tmp_path, monkeypatch):
    with pytest.raises(QgsProcessingException, match="engine is not set up"):
        export(tmp_path / "stick", MODELS=True)
    assert not mirror.requests
    with monkeypatch.context() as connected:
        connected.setenv("AFTERMAP_PYTHON", str(UV.with_name("python")))
        stick = Path(export(tmp_path / "stick", MODELS=True))
    monkeypatch.setenv("AFTERMAP_CACHE", str(tmp_path / "offline"))
    weights = Path("models", carried_model.name, "model.safetensors")
    (stick / weights).write_bytes(b"wei")
    with pytest.raises(QgsProcessingException, match=r"model\.safetensors .* or damaged"):
        set_up(FOLDER=str(stick))
    (stick / weights).write_bytes(b"weights")
    set_up(FOLDER=str(stick))
    assert (tmp_path / "offline" / weights).read_bytes() == b"weights"


def test_qgis_process_exports_and_sets_up(mirror, qgis_process, tmp_path, monkeypatch):
    plugin = tmp_path / "plugins/aftermap"
    for part in ("core", "plugin", "processing_provider", "engine", "models"):
        shutil.copytree(ROOT / part, plugin / part)
    for part in ("__init__.py", "launch.py", "metadata.txt", "resources"):
        (plugin / part).symlink_to(ROOT / part)
    shutil.copy(engine_pins.PINS, plugin / "processing_provider/install/engine_pins.txt")
    for name in ("PYTHONPATH", "QGIS_PLUGINPATH"):
        monkeypatch.setenv(name, os.environ[name].replace(os.environ["QGIS_PLUGINPATH"], str(plugin.parent)))
    qgis_process("aftermap:export_engine", cwd=tmp_path, BUILD="linux-cuda", OUTPUT="stick")
    assert qgis_process("aftermap:set_up_engine", cwd=tmp_path, FOLDER="stick")["PYTHON"] == str(existing_interpreter())
    assert ask("import torch; print(torch.build)") == "cuda"
