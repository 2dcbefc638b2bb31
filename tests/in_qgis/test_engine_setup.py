"""The real uv and a real Python, from a mirror on loopback. Tiny wheels stand for the engine's packages."""

import hashlib
import json
import os
import platform
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from urllib.parse import quote, unquote

import processing
import pytest
from aftermap.models.errors import AftermapError
from aftermap.plugin.engine_setup import SetupDialog, engine_actions, ensure_engine
from aftermap.processing_provider import engine_pins, settings
from aftermap.processing_provider.diagnostics import diagnostics
from aftermap.processing_provider.engine_install import python_catalogue
from aftermap.processing_provider.engine_pins import BUILDS, builds_here, pins_for
from aftermap.processing_provider.interpreter import existing_interpreter, python_in
from qgis.core import QgsApplication, QgsProcessingException, QgsProcessingFeedback, QgsSettings
from qgis.gui import QgsMessageBar
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QCoreApplication, QEvent, QEventLoop, QLockFile, Qt, QTimer
from qgis.PyQt.QtWidgets import QApplication, QMainWindow, QPushButton

ROOT = Path(__file__).parents[2]
UV = Path(os.environ["AFTERMAP_PYTHON"]).with_name("uv")
NUMPY, TORCH = "numpy-1-py3-none-any.whl", "torch-1+cpu-py3-none-any.whl"
PACK_PYTHON = """
import platform, sys, sysconfig, tarfile
from pathlib import Path
base, name = Path(sys.base_prefix), f"cpython-{platform.python_version()}+1-test.tar.gz"
program = Path(sys.executable).resolve()
unwanted = ("test", "site-packages", "dist-packages", "__pycache__", "idlelib", "ensurepip", "config-")
with tarfile.open(Path(sys.argv[1]) / name, "w:gz", compresslevel=0, dereference=True) as archive:
    for alias in ("python3", f"python3.{sys.version_info.minor}"):
        archive.add(program, f"python/bin/{alias}")
    library = Path(sysconfig.get_path("stdlib"))
    wanted = lambda member: None if Path(member.name).name.startswith(unwanted) else member
    archive.add(library, f"python/lib/{library.name}", filter=wanted)
"""


def publish(index, file, members):
    """A wheel, and its project's page. Gives the wheel's path."""
    project, version = file.split("-")[:2]
    folder, about = index / project, f"{project}-{version}.dist-info"
    folder.mkdir(parents=True, exist_ok=True)
    members = members | {
        f"{about}/METADATA": f"Metadata-Version: 2.1\nName: {project}\nVersion: {version}\n",
        f"{about}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    members[f"{about}/RECORD"] = "".join(f"{name},,\n" for name in [*members, f"{about}/RECORD"])
    with zipfile.ZipFile(folder / file, "w") as wheel:
        for name, content in members.items():
            wheel.writestr(name, content)
    with (folder / "index.html").open("a") as page:
        print(f'<a href="{quote(file)}#sha256={sha256(folder / file)}">{file}</a>', file=page)
    return folder / file


def sha256(file):
    return hashlib.sha256(file.read_bytes()).hexdigest()


@pytest.fixture(scope="module")
def published(tmp_path_factory, in_engine):
    """The mirror's folder, and the pins of what is in it."""
    folder = tmp_path_factory.mktemp("mirror")
    (folder / "python/1").mkdir(parents=True)
    in_engine(PACK_PYTHON, folder / "python/1")
    uv = publish(folder / "simple", "uv-1-py3-none-any.whl", {"uv-1.data/scripts/uv": UV.read_bytes()})
    numpy = publish(folder / "simple", NUMPY, {"numpy.py": "#" * 5000})
    broken = publish(
        folder / "simple", "shapely-1-py3-none-any.whl", {"shapely.py": "raise OSError('DLL load failed')"}
    )
    folders = publish(folder / "simple", "platformdirs-1-py3-none-any.whl", {"platformdirs.py": ""})
    torch = publish(folder / "torch/cpu", TORCH, {"torch.py": "build = 'cpu'"})
    cuda = publish(folder / "simple", "torch-1-py3-none-any.whl", {"torch.py": "build = 'cuda'"})
    rows = [
        ("linux-cpu,linux-cuda", "python/1", next((folder / "python/1").iterdir())),
        ("linux-cpu,linux-cuda", "packages", uv),
        ("linux-cpu,linux-cuda", "packages", folders),
        ("linux-cpu,linux-cuda,windows-cpu", "packages", numpy),
        ("linux-cuda,windows-cuda,macos", "packages", cuda),
        ("windows-cuda,macos", "packages", broken),
    ]
    pins = "".join(f"{builds} {source} {f.name} {f.stat().st_size} {sha256(f)}\n" for builds, source, f in rows)
    return folder, f"{pins}linux-cpu torch/cpu {TORCH} {torch.stat().st_size}\n"


@pytest.fixture(scope="module")
def servers(serve, published):
    return serve(published[0]), serve(published[0], tls=True)


@pytest.fixture
def card(tmp_path, monkeypatch):
    """Stands in for the driver's own program, whatever card this computer has."""

    def install(answer):
        (tmp_path / "bin").mkdir(exist_ok=True)
        (tmp_path / "bin/nvidia-smi").write_text(f"#!/bin/sh\n{answer}\n")
        (tmp_path / "bin/nvidia-smi").chmod(0o755)

    install("exit 9")
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    return install


@pytest.fixture
def home(tmp_path, monkeypatch):
    folder = tmp_path / "Иван 王 #1 100%" / "aftermap"
    monkeypatch.setenv("AFTERMAP_ENGINE_FOLDER", str(folder))
    monkeypatch.delenv("AFTERMAP_PYTHON")
    return folder


@pytest.fixture
def mirror(servers, published, home, card, trust, tmp_path, monkeypatch):
    plain, secure = servers
    plain.reset()
    trust()
    (tmp_path / "pins.txt").write_text(published[1])
    monkeypatch.setattr(engine_pins, "PINS", tmp_path / "pins.txt")
    monkeypatch.setenv("AFTERMAP_PACKAGE_MIRROR", f"{plain.url}/simple/")
    monkeypatch.setenv("AFTERMAP_PYTHON_MIRROR", f"{plain.url}/python")
    monkeypatch.setenv("AFTERMAP_TORCH_MIRROR", f"{secure.url}/torch")
    return plain


def set_up(feedback=None, **parameters):
    return processing.run("aftermap:set_up_engine", parameters, feedback=feedback)


def export(folder, build="linux-cpu", **parameters):
    return processing.run("aftermap:export_engine", {"BUILD": build, "OUTPUT": str(folder), **parameters})["OUTPUT"]


def ask(code):
    return subprocess.check_output([existing_interpreter(), "-c", code], env={}).decode().strip()


def left_in(home):
    return sorted(path.name for path in home.iterdir())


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


def test_a_card_gets_cuda_and_a_new_engine_replaces_the_old_only_if_it_works(mirror, home, card):
    card("echo 580.65.06, 8.6")
    set_up()
    assert ask("import torch; print(torch.build)") == "cuda"
    pins = engine_pins.PINS.read_text()
    engine_pins.PINS.write_text(pins.replace("windows-cuda,macos packages shapely", "linux-cpu packages shapely"))
    assert "linux-cuda\n" in diagnostics()
    with pytest.raises(QgsProcessingException, match=r"(?s)DLL load failed.*Visual C\+\+"):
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


@pytest.mark.parametrize("fault", ["cut", "cut, no ranges"])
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
    mirror.reset({".tar.gz": 404})
    with pytest.raises(QgsProcessingException, match="status 404"):
        set_up()
    assert left_in(home) == ["aftermap-downloads", "notes.txt"]


def test_a_full_disk_is_found_before_the_download(mirror, tmp_path):
    engine_pins.PINS.write_text(f"linux-cpu packages {NUMPY} {shutil.disk_usage(tmp_path).total} 0")
    with pytest.raises(QgsProcessingException, match="free; make room"):
        set_up()
    assert not mirror.requests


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
    for part in ("plugin", "processing_provider", "engine", "models"):
        shutil.copytree(ROOT / part, plugin / part)
    for part in ("__init__.py", "launch.py", "metadata.txt", "resources"):
        (plugin / part).symlink_to(ROOT / part)
    shutil.copy(engine_pins.PINS, plugin / "processing_provider/engine_pins.txt")
    for name in ("PYTHONPATH", "QGIS_PLUGINPATH"):
        monkeypatch.setenv(name, os.environ[name].replace(os.environ["QGIS_PLUGINPATH"], str(plugin.parent)))
    qgis_process("aftermap:export_engine", cwd=tmp_path, BUILD="linux-cuda", OUTPUT="stick")
    assert qgis_process("aftermap:set_up_engine", cwd=tmp_path, FOLDER="stick")["PYTHON"] == str(existing_interpreter())
    assert ask("import torch; print(torch.build)") == "cuda"


@pytest.mark.parametrize(
    ("system", "release", "version", "machine", "driver", "expected"),
    [
        ("Windows", "11", "", "AMD64", "exit 9", ["windows-cpu"]),
        ("Windows", "11", "", "ARM64", "exit 9", ["windows-cpu"]),
        ("Windows", "10", "", "AMD64", r"printf '581.15, 8.9\r\n'", ["windows-cuda", "windows-cpu"]),
        ("Windows", "10", "", "AMD64", "echo 552.22, 8.9", ["windows-cpu"]),
        ("Linux", "6.1", "", "x86_64", "echo 580.65.06, 6.1", ["linux-cpu"]),
        ("Linux", "6.1", "", "x86_64", "echo No devices were found", ["linux-cpu"]),
        ("Darwin", "24.1.0", "RELEASE_ARM64_T6000", "x86_64", "exit 9", ["macos"]),
        ("Darwin", "23.1.0", "RELEASE_ARM64_T6000", "arm64", "exit 9", None),
        ("Darwin", "24.1.0", "RELEASE_X86_64", "x86_64", "exit 9", None),
    ],
)
def test_each_computer_gets_its_build(card, system, release, version, machine, driver, expected):
    card(driver)
    computer = platform.uname_result(system, "", release, version, machine)
    if expected:
        assert builds_here(computer) == expected
    else:
        with pytest.raises(AftermapError, match="a Python of your own"):
            builds_here(computer)


def test_where_each_system_keeps_its_python():
    assert python_in(Path("env"), "win32") == Path("env/venv/Scripts/python.exe")
    assert python_in(Path("env"), "darwin") == Path("env/venv/bin/python")


@pytest.mark.parametrize("build", BUILDS)
def test_the_shipped_pins_are_the_tested_releases(build):
    pins = {pin.project: pin for pin in pins_for(build)}
    for line in (ROOT / "requirements.txt").read_text().splitlines():
        if not line.startswith("#"):
            project, version = line.lower().replace("_", "-").split("==")
            assert pins[project].version == version, "run `make lock`"
    tag = {"windows": "win", "linux": "linux", "macos": "macos"}[build.partition("-")[0]]
    assert all(tag in pin.file or "none-any" in pin.file for name, pin in pins.items() if name != "cpython")
    assert all(len(pin.sha256) == 64 for pin in pins.values() if not pin.source.startswith("torch/"))
    assert ("nvidia-cublas" in pins or "+cu" in pins["torch"].file) == build.endswith("cuda")
    assert {"uv", "cpython"} < set(pins)


@pytest.mark.parametrize("build", ["windows-cpu", "linux-cpu", "macos"])
def test_uv_knows_each_systems_python_by_the_name_that_we_give_it(build, tmp_path):
    def offered(*catalogue):
        command = [UV, "--offline", "python", "list", "--only-downloads", "--all-platforms", "--all-arches"]
        listed = json.loads(subprocess.check_output([*command, "--output-format", "json", *catalogue], env={}))
        return {unquote(each["url"]).rpartition("/")[2]: each["key"] for each in listed}

    (pin,) = (pin for pin in pins_for(build) if pin.project == "cpython")
    (tmp_path / "pythons.json").write_text(json.dumps(python_catalogue(pin, build, tmp_path)))
    assert offered("--python-downloads-json-url", tmp_path / "pythons.json") == {pin.file: offered()[pin.file]}


class Desktop:
    def __init__(self):
        self.window, self.bar = QMainWindow(), QgsMessageBar()
        self.mainWindow, self.messageBar = lambda: self.window, lambda: self.bar
        self.actions = engine_actions(self)

    def dialogs(self):
        QCoreApplication.processEvents()
        return [dialog for dialog in self.window.findChildren(SetupDialog) if dialog.isVisible()]

    def press(self, label):
        next(button for button in self.bar.currentItem().findChildren(QPushButton) if button.text() == label).click()


def wait_until(condition):
    loop, timer = QEventLoop(), QTimer()
    timer.timeout.connect(loop.quit)
    timer.start(50)
    for _ in range(2400):
        if condition():
            return
        loop.exec()
    pytest.fail("it never happened")


def tasks_ended():
    return not QgsApplication.taskManager().countActiveTasks()


@pytest.fixture
def desktop(mirror):
    desktop = Desktop()
    yield desktop
    for action in desktop.actions:
        sip.delete(action)
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


def test_one_click_sets_up_in_the_background_and_carries_on(desktop, mirror):
    calls = []
    ensure_engine(desktop, lambda: calls.append("declined"))
    desktop.dialogs()[0].reject()
    for name in ("first", "second"):
        ensure_engine(desktop, lambda name=name: calls.append(name))
    (dialog,) = desktop.dialogs()
    assert "Download: about" in dialog.text.text() and not mirror.requests
    mirror.reset({NUMPY: 503})
    dialog.download.click()
    wait_until(lambda: "503" in desktop.bar.currentItem().text())
    desktop.press("Copy diagnostics")
    assert "status 503" in QApplication.clipboard().text()
    desktop.bar.popWidget()
    mirror.reset()
    desktop.press("Try again")
    desktop.dialogs()[0].download.click()
    assert calls == []
    wait_until(lambda: calls)
    ensure_engine(desktop, lambda: calls.append("at once"))
    assert calls == ["first", "second", "at once"]
    desktop.actions[1].trigger()
    assert "numpy-1, platformdirs-1, torch-1+cpu" in QApplication.clipboard().text()


@pytest.mark.parametrize("way", ["button", "unload"])
def test_the_desktop_cancels(desktop, mirror, home, way):
    mirror.reset({NUMPY: "stall"})
    ensure_engine(desktop, lambda: pytest.fail("there is no engine"))
    desktop.dialogs()[0].download.click()
    wait_until(lambda: any(NUMPY in request for request in mirror.requests))
    if way == "button":
        desktop.press("Cancel")
    else:
        sip.delete(desktop.actions.pop(0))
    wait_until(lambda: tasks_ended() and not desktop.bar.items())
    assert left_in(home) == []


def test_a_toolbox_run_with_no_engine_opens_the_offer(desktop, scenes):
    with pytest.raises(QgsProcessingException, match="aftermap:set_up_engine"):
        processing.run("aftermap:map_landslides", {"INPUT": str(scenes / "hills.tif"), "OUTPUT": "TEMPORARY_OUTPUT"})
    assert len(desktop.dialogs()) == 1


def test_the_settings_are_among_the_provider_options(home, monkeypatch):
    from processing.core.ProcessingConfig import ProcessingConfig

    assert {each.name for each in ProcessingConfig.getSettings()["Aftermap"]} == {s.name for s in settings.labels()}
    try:
        ProcessingConfig.setSettingValue("AFTERMAP_PYTHON", str(UV))
        assert existing_interpreter() == UV
    finally:
        QgsSettings().remove(settings.PYTHON.key)
