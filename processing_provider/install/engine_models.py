"""Exports U-BDD's public models, and installs them on a computer with no network."""

from __future__ import annotations

import json
import shutil
import tempfile
from pathlib import Path

from qgis.core import QgsFeedback, QgsProcessingFeedback

from ...core.destinations import write_text, writing
from ...core.errors import AftermapError, Cancelled
from ...core.locks import locked_folder
from ..translation import tr
from ..worker.client import WORKERS
from .engine_files import check_files, file_digest
from .engine_pins import Pin

_LIST = "models.json"


def export_models(folder: Path, feedback: QgsProcessingFeedback) -> None:
    with tempfile.TemporaryDirectory(prefix="aftermap-") as scratch:
        options = {"output": str(folder / "models"), "overwrite": True}  # A copy that was cut short is mended.
        request = {"job": "download_damage_models", "options": options, "scratch": scratch}
        WORKERS.run(request, feedback)
    list_models(folder, feedback)


def list_models(folder: Path, feedback: QgsFeedback) -> None:
    """Write the checksums of the exported models. A USB stick that was removed too early looks complete."""
    files = [file for file in sorted(folder.glob("models/*--*/*")) if file.is_file() and not file.name.startswith(".")]
    checksums = {file.relative_to(folder).as_posix(): file_digest(file, feedback) for file in files}
    write_text(folder / _LIST, json.dumps(checksums, indent=1))


def checked_models(folder: Path, feedback: QgsFeedback) -> list[Path]:
    if not (folder / _LIST).is_file():
        return []
    try:
        pins = [Pin("models", file, 0, sha256) for file, sha256 in json.loads((folder / _LIST).read_bytes()).items()]
    except (ValueError, AttributeError) as error:
        raise AftermapError(tr("{file} is damaged; export the engine again.").format(file=folder / _LIST)) from error
    check_files(pins, folder, feedback)
    listed = {(folder / pin.file).parent for pin in pins}
    return [model for model in sorted(folder.glob("models/*--*")) if model in listed]


def copy_models(models: list[Path], cache: Path, feedback: QgsProcessingFeedback) -> None:
    """Copy models into the engine's cache, each whole or not at all."""
    for model in models:
        feedback.pushInfo(tr("Copying the model {name}").format(name=model.name))
        with writing(cache), locked_folder(cache, ".aftermap-", 0o777) as staging:
            new = shutil.copytree(model, staging / "new", copy_function=shutil.copyfile)
            if feedback.isCanceled():
                raise Cancelled
            if (cache / model.name).exists():
                (cache / model.name).rename(staging / "old")
            new.rename(cache / model.name)
