"""Calls a job's function. The command and the worker both come through here."""

from __future__ import annotations

import importlib
import os
from typing import Any

from ..models.progress import Progress
from .options import Job, Options

_SETTINGS = {
    # GDAL's default cache is a twentieth of the computer's memory, and it fills.
    "GDAL_CACHEMAX": "192",
    "PROJ_NETWORK": "OFF",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


def run_job(job: Job, options: Options, progress: Progress) -> dict[str, Any]:
    for name, value in _SETTINGS.items():
        os.environ.setdefault(name, value)
    module, function = job.function.split(":")
    return getattr(importlib.import_module(f".{module}", __package__), function)(options, progress)
