"""Calls a job's function. The command and the worker both come through here."""

from __future__ import annotations

import errno
import importlib
import os
import traceback
from typing import Any

from ..core.errors import AftermapError, OutputError
from ..core.options import Job, Options
from ..core.progress import Progress
from ..models.runtime.devices import GPU_IS_FULL, gpu_is_full

_SETTINGS = {
    # GDAL's default cache is a twentieth of the computer's memory, and it fills.
    "GDAL_CACHEMAX": "192",
    # GDAL writes GeoPackages only as drafts in the temporary folder.
    "OGR_SQLITE_SYNCHRONOUS": "OFF",
    # Give up on a server that has stalled, and ask again if it is busy.
    "GDAL_HTTP_CONNECTTIMEOUT": "30",
    "GDAL_HTTP_LOW_SPEED_TIME": "30",
    "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
    "GDAL_HTTP_MAX_RETRY": "3",
    "GDAL_HTTP_RETRY_DELAY": "0.5",
    # A warm process would otherwise remember a remote file's failure, or its old pixels, for all later runs.
    "CPL_VSIL_CURL_NON_CACHED": "/vsi",
    # Threads that spin while they wait make torch many times slower beside any other busy program.
    "OMP_WAIT_POLICY": "PASSIVE",
    "PROJ_NETWORK": "OFF",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


def apply_settings() -> None:
    """Configure GDAL and torch, before either is imported. A variable that the user has set wins."""
    for name, value in _SETTINGS.items():
        os.environ.setdefault(name, value)


def engine_function(name: str) -> Any:
    """Import a function that a job or a product names as "module:function"."""
    module, function = name.split(":")
    return getattr(importlib.import_module(f".{module}", __package__), function)


def run_job(job: Job, options: Options, progress: Progress) -> dict[str, Any]:
    apply_settings()
    return engine_function(job.function)(options, progress)


def explain(error: Exception, progress: Progress) -> AftermapError:
    """Turn whatever stopped a job into an error that names the cause and the remedy."""
    if isinstance(error, AftermapError):
        return error
    if isinstance(error, ModuleNotFoundError):
        return AftermapError(
            f"The engine lacks the package {error.name}; set up the engine again or, in a Python of your own, "
            "install Aftermap's requirements."
        )
    if gpu_is_full(error):
        return AftermapError(GPU_IS_FULL)
    if isinstance(error, MemoryError):
        return AftermapError("The computer ran out of memory; close other programs, or map a smaller area.")
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return OutputError("The disk is full; free some space, also on the drive of the temporary folder.")
    if isinstance(error, OSError) and error.filename:
        return AftermapError(f"{error.filename} cannot be used ({error.strerror}); check it, or choose another place.")
    # A fault of ours: the user gets something to report.
    progress.log("".join(traceback.format_exception(error)))
    return AftermapError(
        f"Aftermap failed unexpectedly ({type(error).__name__}: {error}); please report it with this log."
    )
