"""The record, kept in a result's metadata, of what made it."""

from __future__ import annotations

import configparser
import functools
from datetime import datetime, timezone
from pathlib import Path

from .options import Kind, Options
from .sources import file_name


@functools.cache
def version() -> str:
    metadata = configparser.ConfigParser(interpolation=None)
    metadata.read(Path(__file__).parents[1] / "metadata.txt", encoding="utf-8")
    return metadata["general"]["version"]


def describe_run(options: Options, facts: list[str]) -> str:
    settings = []
    for each in options.declared():
        value = getattr(options, each.name)
        if value is None or each.is_output or each.name == "scheduler":
            continue
        if each.kind in (Kind.RASTER, Kind.POLYGONS, Kind.FOLDER):
            value = file_name(value.path if each.kind is Kind.RASTER else value)
        elif each.kind is Kind.RASTERS:
            value = " + ".join(file_name(raster.path) for raster in value)
        elif each.kind is Kind.TEXT and Path(value).is_absolute():  # A model can be named by its folder.
            value = file_name(value)
        settings.append(f"{each.name}={value[:4] if each.kind is Kind.EXTENT else value}")
    made = f"Automatic extraction by Aftermap {version()} on {datetime.now(timezone.utc):%Y-%m-%d %H:%M} UTC."
    return "\n".join([made, *facts, f"Options: {', '.join(settings)}."])
