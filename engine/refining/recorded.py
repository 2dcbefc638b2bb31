"""Find again what a result was made from. Its record holds settings, and files by their names alone."""

from __future__ import annotations

import ast
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...core.destinations import LayerPlace
from ...core.errors import InputError
from ...core.jobs.results import RefineOptions
from ...core.options import Kind, Options, Raster
from ..results.map_result import MapResult

_SETTINGS = (Kind.NUMBER, Kind.INTEGER, Kind.BOOLEAN, Kind.BANDS, Kind.CHOICE)


def _near(result: MapResult, option: str, source: str) -> str | None:
    """Return the file or folder of an option's recorded name, in the result's folder or the one above."""
    name, folder = result.record.options.get(option), LayerPlace.parse(source).path.absolute().parent
    if not (name and isinstance(name, str) and Path(name).name == name != ".."):
        return None
    return next((str(each / name) for each in (folder, folder.parent) if (each / name).exists()), None)


def recorded_raster(result: MapResult, option: str, given: Raster | None, source: str) -> Raster | None:
    """Return the raster that was given, or else the recorded one if it is near the result's file."""
    return given or (Raster(path) if (path := _near(result, option, source)) else None)


def recorded_model(result: MapResult, options: RefineOptions) -> str | None:
    """Return the folder of the model that made a result, or None for the bundled one."""
    folder, name = options.model or _near(result, "model", options.input), result.record.options.get("model")
    if name and not folder:
        raise InputError(f"The map was made with the model {name}, which is not beside it; give it (--model).")
    return folder


def recorded_settings(result: MapResult, job_options: type[Options]) -> dict[str, Any]:
    """Return the recorded values of a job's options, other than files. Release 0.3.0 recorded them as text."""
    values = {}
    for option in job_options.declared():
        value = result.record.options.get(option.name)
        if option.kind in _SETTINGS and value is not None:
            with suppress(ValueError, SyntaxError):
                is_text = isinstance(value, str) and option.kind is not Kind.CHOICE
                values[option.name] = ast.literal_eval(value) if is_text else value
    return values
