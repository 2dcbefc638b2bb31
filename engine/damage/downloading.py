"""The "Download U-BDD models" job."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Any

from ...core.destinations import staged, writing
from ...core.errors import OptionError
from ...core.jobs.damage import DownloadOptions
from ...core.progress import Progress
from ...models.damage.ubdd.hub import locate
from ...models.damage.ubdd.hub_models import folder_name
from ..output.outputs import plan_outputs
from .plan import split_list


def download_damage_models(options: DownloadOptions, progress: Progress) -> dict[str, Any]:
    plan_outputs(options)
    names, size = split_list(options.models, "models"), 0
    for index, name in enumerate(names):
        if Path(name).exists():
            raise OptionError(f"{name} is on this computer already; copy it, or give a hub id.")
        source = locate(name, progress.part(index / len(names), (index + 1) / len(names)))
        target = Path(options.output) / folder_name(name)
        with writing(target):
            target.mkdir(parents=True, exist_ok=True)
        with staged(target / "config.json") as twin:
            for file in filter(Path.is_file, source.iterdir()):
                progress.check()
                size += Path(shutil.copyfile(file, twin.with_name(file.name))).stat().st_size
        progress.log(f"{name} is in {target}.")
    progress.on_percent(100)
    return {"megabytes": round(size / 1e6, 1)}
