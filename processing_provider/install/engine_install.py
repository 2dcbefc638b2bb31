"""Builds the private environment. uv never opens a connection: it works from a folder of checked files."""

from __future__ import annotations

import itertools
import json
import os
import shutil
import subprocess  # nosec B404
import uuid
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from qgis.core import QgsFeedback, QgsProcessingFeedback, QgsProcessingMultiStepFeedback
from qgis.PyQt.QtCore import QLockFile

from ...core.destinations import write_text, writing
from ...core.errors import AftermapError, Cancelled
from ..translation import tr
from ..worker.client import WORKERS
from ..worker.interpreter import LAUNCHER, RECORD, engine_home, python_in, read_record, scrubbed_environment
from .engine_files import check_files, check_space, checksum, fetch_files, size_already_in
from .engine_models import checked_models, copy_models
from .engine_pins import Pin, disk_size, fingerprint, pins_for

# Those of the engine's libraries that hold compiled code, which a computer can refuse to load.
_TRIED = {"numpy": "numpy", "opencv-python-headless": "cv2", "openvino": "aftermap.models.runtime.quiet_openvino"} | {
    name: name for name in ("pyogrio", "pyproj", "rasterio", "shapely", "torch", "torchvision")
}
_ASK_FOR_CACHE = "from aftermap.models.runtime.cache import cache_folder; print(cache_folder('models'))"
_PREFIX = "aftermap-"
_UV_SYSTEMS = {
    "windows": ("windows", "x86_64", "none"),
    "linux": ("linux", "x86_64", "gnu"),
    "macos": ("darwin", "aarch64", "none"),
}


def install_engine(build: str, folder: Path | None, feedback: QgsProcessingFeedback) -> Path:
    """From `folder`, or else from the network. The engine in use changes only at the last step."""
    pins, home = pins_for(build), engine_home()
    steps = QgsProcessingMultiStepFeedback(2, feedback)
    with writing(home), _alone_in(home):
        files = folder or home / f"{_PREFIX}downloads"
        try:
            check_space(home, disk_size(pins) - size_already_in(files, pins))
            models = checked_models(folder, steps) if folder else []
            if folder:
                check_files(pins, folder, steps)
            else:
                files.mkdir(exist_ok=True)
                fetch_files(pins, files, steps)
            steps.setCurrentStep(1)
            # Not mkdtemp: on Windows, a folder that an administrator makes with it is closed to the user.
            place = home / f"{_PREFIX}env-{uuid.uuid4().hex[:8]}"
            python = _build(build, files, place, steps)
            if models:
                copy_models(models, Path(_run_in_engine(python, _ASK_FOR_CACHE, steps).strip()), steps)
            write_text(home / RECORD, json.dumps({"folder": place.name, "build": build, "pins": fingerprint(build)}))
        except Cancelled:
            shutil.rmtree(home / f"{_PREFIX}downloads", ignore_errors=True)
            raise
        finally:  # After a failure the checked downloads stay, so that a poor connection need not fetch them again.
            _remove_unused(home)
        shutil.rmtree(home / f"{_PREFIX}downloads", ignore_errors=True)
    return python


@contextmanager
def _alone_in(home: Path) -> Iterator[None]:
    home.mkdir(parents=True, exist_ok=True)
    lock = QLockFile(str(home / f"{_PREFIX}lock"))
    lock.setStaleLockTime(0)  # Stale only when its process has gone.
    # Qt never takes a damaged lock file for stale. It cannot remove one that a process holds.
    if not (lock.tryLock(0) or (lock.removeStaleLockFile() and lock.tryLock(0))):
        if lock.error() != QLockFile.LockError.LockFailedError:
            raise PermissionError(tr("it is read-only"))
        raise AftermapError(tr("The engine is already being set up; wait for that to finish."))
    try:
        yield
    finally:
        lock.unlock()


def _remove_unused(home: Path) -> None:
    WORKERS.stop_idle()
    for place in home.glob(f"{_PREFIX}env-*"):
        in_use = any(place in worker.interpreter.parents for worker in tuple(WORKERS.busy))
        if place.name != read_record().get("folder") and not in_use:
            shutil.rmtree(place, ignore_errors=True)


def _build(build: str, files: Path, place: Path, feedback: QgsProcessingFeedback) -> Path:
    pins = {pin.project: pin for pin in pins_for(build)}
    work = place / "work"
    work.mkdir(parents=True)
    program = _unpack_uv(files / pins.pop("uv").file, work)
    standalone = pins.pop("cpython")
    (work / "pythons.json").write_text(json.dumps(python_catalogue(standalone, build, files)), encoding="utf-8")
    (work / "wheels.txt").write_text(
        "".join(
            f"{pin.project} @ {(files / pin.file).as_uri()} --hash=sha256:{checksum(pin, files)}\n"
            for pin in pins.values()
        ),
        encoding="utf-8",
    )
    # The user's own uv settings would otherwise choose another index, Python or cache.
    environment = {
        name: value for name, value in scrubbed_environment(program, os.environ).items() if not name.startswith("UV_")
    }
    environment |= {
        "UV_PYTHON_INSTALL_DIR": str(place / "python"),
        "UV_PYTHON_DOWNLOADS_JSON_URL": (work / "pythons.json").as_uri(),
    }
    uv = [str(program), "--offline", "--no-config", "--no-progress", "--cache-dir", str(work / "cache")]
    python = python_in(place)

    feedback.pushInfo(tr("Installing Python {version}").format(version=standalone.version))
    _run([*uv, "python", "install", "--no-bin", "--no-registry", standalone.version], environment, feedback)
    _run(
        [*uv, "venv", "--no-project", "--managed-python", "--python", standalone.version, str(python.parents[1])],
        environment,
        feedback,
    )
    feedback.setProgress(10)
    feedback.pushInfo(tr("Installing {count} packages").format(count=len(pins)))
    install = ["pip", "install", "--no-index", "--no-deps", "--require-hashes", "--link-mode", "hardlink"]
    _run([*uv, *install, "--python", str(python), "-r", "wheels.txt"], environment, feedback, work)
    shutil.rmtree(work, ignore_errors=True)
    # On Windows, torch and OpenVINO need the Visual C++ runtime. Its wheel puts it beside the environment's launcher,
    # but Windows looks beside the real python.exe.
    for real_python, library in itertools.product(place.glob("python/*/python.exe"), python.parent.glob("*.dll")):
        shutil.copy(library, real_python.parent)
    feedback.setProgress(70)
    feedback.pushInfo(tr("Trying the engine"))
    _run_in_engine(python, "".join(f"import {module}\n" for name, module in _TRIED.items() if name in pins), feedback)
    return python


def _unpack_uv(wheel: Path, folder: Path) -> Path:
    with zipfile.ZipFile(wheel) as archive:
        member = next(name for name in archive.namelist() if name.endswith(("/scripts/uv", "/scripts/uv.exe")))
        program = Path(archive.extract(member, folder))
    program.chmod(0o700)
    return program


def python_catalogue(standalone: Pin, build: str, files: Path) -> dict[str, object]:
    """uv's list of the Pythons that it may install, cut down to ours."""
    system, family, libc = _UV_SYSTEMS[build.partition("-")[0]]
    entry = {"name": "cpython", "arch": {"family": family, "variant": None}, "os": system, "libc": libc}
    numbers = dict(zip(("major", "minor", "patch"), map(int, standalone.version.split("."))))
    source = {"url": (files / standalone.file).as_uri(), "sha256": standalone.sha256}
    return {f"cpython-{standalone.version}-{system}-{family}-{libc}": {**entry, **numbers, **source}}


def _run_in_engine(python: Path, code: str, feedback: QgsFeedback) -> str:
    """What `code` prints, with the package `aftermap` importable."""
    prelude = "import runpy, sys\nrunpy.run_path(sys.argv[1])['load_package']()\n"
    command = [str(python), "-X", "utf8", "-P", "-c", prelude + code, str(LAUNCHER)]
    return _run(command, scrubbed_environment(python, os.environ), feedback)


def _run(
    command: Sequence[str], environment: Mapping[str, str], feedback: QgsFeedback, folder: Path | None = None
) -> str:
    try:
        process = subprocess.Popen(  # nosec B603
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=environment,
            cwd=folder,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except OSError as error:
        raise AftermapError(
            tr(
                "{program} cannot be run ({reason}). If this computer allows programs only in some folders, "
                "make one of them the engine's folder."
            ).format(program=command[0], reason=error.strerror)
        ) from error
    with process:
        while not feedback.isCanceled():
            with suppress(subprocess.TimeoutExpired):
                output, errors = (text.decode(errors="replace") for text in process.communicate(timeout=0.1))
                break
        else:
            process.kill()
            raise Cancelled
    if process.returncode:
        raise AftermapError(
            tr("{program} failed with code {code}: {errors}").format(
                program=Path(command[0]).name, code=process.returncode, errors=errors[-600:].strip()
            )
        )
    return output
