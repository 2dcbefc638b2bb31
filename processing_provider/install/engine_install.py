"""Builds the private environment with uv, offline, from a folder of checked files."""

from __future__ import annotations

import json
import os
import shutil
import tarfile
import uuid
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from qgis.core import QgsFeedback, QgsProcessingFeedback, QgsProcessingMultiStepFeedback
from qgis.PyQt.QtCore import QLockFile

from ...core.destinations import write_text, writing
from ...core.errors import AftermapError, Cancelled
from ...core.processes import finish_process, start_process
from ..translation import tr
from ..worker.client import WORKERS
from ..worker.interpreter import LAUNCHER, RECORD, engine_environment, engine_home, python_in, read_record
from .engine_files import check_files, check_space, checksum, fetch_files, size_already_in
from .engine_models import checked_models, copy_models
from .engine_pins import disk_size, fingerprint, pins_for

# Those of the engine's libraries that hold compiled code, which a computer can refuse to load.
_COMPILED = {
    "numpy": "numpy",
    "opencv-python-headless": "cv2",
    "openvino": "aftermap.models.runtime.quiet_openvino",
    "scikit-learn": "sklearn",
} | {name: name for name in ("pandas", "pyogrio", "pyproj", "rasterio", "shapely", "torch", "torchvision")}
_ASK_FOR_CACHE = "from aftermap.models.runtime.cache import cache_folder; print(cache_folder('models'))"
_PREPARE_MODELS = "import torch; from aftermap.models.runtime import export; export.prepare_bundled_models()"
_PREFIX = "aftermap-"


def install_engine(build: str, folder: Path | None, feedback: QgsProcessingFeedback) -> Path:
    """Set up the engine from `folder` or the network, and return its Python. Only the last step puts it into use."""
    pins, home = pins_for(build), engine_home()
    steps = QgsProcessingMultiStepFeedback(2, feedback)
    with writing(home), _setup_lock(home):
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
            python = _build_environment(build, files, place, steps)
            if models:
                copy_models(models, Path(_run_in_engine(python, _ASK_FOR_CACHE, steps)), steps)
            write_text(home / RECORD, json.dumps({"folder": place.name, "build": build, "pins": fingerprint(build)}))
        except Cancelled:
            shutil.rmtree(home / f"{_PREFIX}downloads", ignore_errors=True)
            raise
        finally:  # After a failure the checked downloads stay, so that a poor connection need not fetch them again.
            _remove_unused(home)
        shutil.rmtree(home / f"{_PREFIX}downloads", ignore_errors=True)
    return python


@contextmanager
def _setup_lock(home: Path) -> Iterator[None]:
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


def _build_environment(build: str, files: Path, place: Path, feedback: QgsProcessingFeedback) -> Path:
    """Unpack Python into `place`, install the wheels in `files`, and return that Python once they load."""
    pins = {pin.project: pin for pin in pins_for(build)}
    work, python, standalone = place / "work", python_in(place), pins.pop("cpython")
    work.mkdir(parents=True)
    uv = [_unpack_uv(files / pins.pop("uv").file, work), "--offline", "--no-config", "--cache-dir", work / "cache"]
    feedback.pushInfo(tr("Installing Python {version}").format(version=standalone.version))
    with tarfile.open(files / standalone.file) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # An old Python has no filters.
        archive.extractall(place)  # nosec B202: its checksum was checked
    _run([*uv, "venv", "--no-project", "--python", place / "python", python.parents[1]], feedback)
    feedback.setProgress(10)
    feedback.pushInfo(tr("Installing {count} packages").format(count=len(pins)))
    wheels = (
        f"{name} @ {(files / pin.file).as_uri()} --hash=sha256:{checksum(pin, files)}" for name, pin in pins.items()
    )
    (work / "wheels.txt").write_text("\n".join(wheels), encoding="utf-8")
    install = ["pip", "install", "--no-index", "--no-deps", "--require-hashes", "--link-mode", "hardlink"]
    _run([*uv, *install, "--python", python, "-r", "wheels.txt"], feedback, work)
    shutil.rmtree(work, ignore_errors=True)
    # On Windows, torch and OpenVINO need the Visual C++ runtime. Its wheel puts it beside the environment's launcher,
    # but Windows looks beside the real python.exe.
    for library in python.parent.glob("*.dll"):
        shutil.copy(library, place / "python")
    feedback.setProgress(70)
    feedback.pushInfo(tr("Trying the engine"))
    _run_in_engine(
        python, "".join(f"import {module}\n" for name, module in _COMPILED.items() if name in pins), feedback
    )
    if "openvino" in pins:
        feedback.setProgress(80)
        feedback.pushInfo(tr("Preparing the models for this processor"))
        _run_in_engine(python, _PREPARE_MODELS, feedback)
    return python


def _unpack_uv(wheel: Path, folder: Path) -> Path:
    with zipfile.ZipFile(wheel) as archive:
        member = next(name for name in archive.namelist() if name.endswith(("/scripts/uv", "/scripts/uv.exe")))
        program = Path(archive.extract(member, folder))
    program.chmod(0o700)
    return program


def _run_in_engine(python: Path, code: str, feedback: QgsFeedback) -> str:
    """Run `code` with the package `aftermap` importable, and return what it prints."""
    prelude = "import runpy, sys\nrunpy.run_path(sys.argv[1])['load_package']()\n"
    return _run([python, "-X", "utf8", "-P", "-c", prelude + code, LAUNCHER], feedback)


def _run(command: Sequence[Any], feedback: QgsFeedback, folder: Path | None = None) -> str:
    # The user's own uv settings would otherwise choose another index, Python or cache.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
    try:
        process = start_process(command, env=engine_environment(command[0], inherited), cwd=folder)
    except OSError as error:
        raise AftermapError(
            tr(
                "{program} cannot be run ({reason}). If this computer allows programs only in some folders, "
                "make one of them the engine's folder."
            ).format(program=command[0], reason=error.strerror)
        ) from error
    output, errors = finish_process(process, feedback.isCanceled)
    if process.returncode:
        text = tr("{program} failed with code {code}: {errors}")
        raise AftermapError(text.format(program=command[0].name, code=process.returncode, errors=errors[-600:]))
    return output
