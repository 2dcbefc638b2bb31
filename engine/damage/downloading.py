"""The "Download public models" job."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from ...core.errors import OptionError
from ...core.jobs.damage import DownloadOptions
from ...core.outputs.placing import Output, place_outputs
from ...core.progress import Progress
from ...models.damage.ubdd.hub import locate
from ...models.damage.ubdd.hub_models import folder_name
from ..output.outputs import plan_outputs
from .config import split_list

_MODEL_FILES = ("config.json", "model.safetensors")


def download_damage_models(options: DownloadOptions, progress: Progress) -> dict[str, Any]:
    folder = plan_outputs(options)["output"]
    names, size = split_list(options.models, "models"), 0
    for index, name in enumerate(names):
        if Path(name).exists():
            raise OptionError(f"{name} is on this computer already; copy it, or give a hub id.")
        target = replace(folder, path=folder.path / folder_name(name), members=_MODEL_FILES).reserved()
        source = locate(name, progress.part(index / len(names), (index + 1) / len(names)))
        place_outputs([Output(target, source)])
        size += sum(file.stat().st_size for file in source.iterdir() if file.is_file())
        progress.log(f"{name} is in {target}.")
    progress.on_percent(100)
    return {"megabytes": round(size / 1e6, 1)}
