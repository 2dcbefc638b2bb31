"""The record of what made a result. It is JSON, and the prose that a person reads is made from it."""

from __future__ import annotations

import configparser
import functools
import json
import re
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import date, datetime, timezone
from pathlib import Path
from typing import Any

from .inputs.dates import date_in_name
from .inputs.sources import file_name
from .model_card import AFTER
from .options import Kind, Option, Options
from .progress import Progress

PART = "Part"  # the label of a fact that only a result's filtered or selected features have
_JSON_LABEL = "Record (JSON): "


@functools.cache
def version() -> str:
    metadata = configparser.ConfigParser(interpolation=None)
    metadata.read(Path(__file__).parents[1] / "metadata.txt", encoding="utf-8")
    return metadata["general"]["version"]


@dataclass
class Provenance:
    product: str = ""  # a name in `products.PRODUCTS`
    version: str = ""
    time: str = ""  # in UTC
    options: dict[str, Any] = field(default_factory=dict)  # files by their names alone: a path can hold a secret
    facts: dict[str, str] = field(default_factory=dict)  # sentences, by labels such as Imagery, Model and Device
    warnings: list[str] = field(default_factory=list)  # what a reader of the map must know

    @classmethod
    def begin(cls, product: str, options: Options) -> Provenance:
        """Start the record of a run. The run adds its facts and warnings."""
        values = {
            each.name: _public_value(each, value)
            for each in options.declared()
            if (value := getattr(options, each.name)) is not None
            and not each.is_output
            and each.name not in ("scheduler", "overwrite")
        }
        return cls(product, version(), f"{datetime.now(timezone.utc):%Y-%m-%d %H:%M}", values)

    def keeping_warnings(self, progress: Progress) -> Progress:
        """Return a `Progress` whose warnings also go into this record."""

        def warn(text: str) -> None:
            if text not in self.warnings:
                self.warnings.append(text)
                progress.warn(text)

        return replace(progress, warn=warn)

    def note_date(self, side: str, day: date | None) -> None:
        """Record when the image from `before` or `after` was taken, if that is known."""
        if day:
            self.facts[f"{side.capitalize()} image date"] = day.isoformat()

    def image_date(self, side: str = AFTER) -> date | None:
        """Return when the image from `before` or `after` was taken, if that is known."""
        return date_in_name(self.facts.get(f"{side.capitalize()} image date", ""))

    @property
    def threshold(self) -> float:
        """Return the score from which the run flagged a feature."""
        with suppress(KeyError, TypeError, ValueError):
            if 0 < (value := float(self.options["threshold"])) < 1:
                return value
        return 0.5

    @property
    def headline(self) -> str:
        return f"Automatic extraction by Aftermap {self.version} on {self.time} UTC." if self.version else ""

    def to_text(self) -> str:
        """Return prose, then the JSON on one line: formats share no other metadata than a description."""
        options = ", ".join(f"{name}={value}" for name, value in self.options.items())
        facts = [f"{label}: {text}" for label, text in self.facts.items()]
        warnings = [f"Warning: {text}" for text in self.warnings]
        return "\n".join(
            [self.headline, *facts, *warnings, f"Options: {options}.", "", _JSON_LABEL + json.dumps(asdict(self))]
        )

    @classmethod
    def parse(cls, description: str) -> Provenance:
        """Read a layer's description. Without sound JSON, as in release 0.3.0, take what the prose says."""
        try:
            stored = json.loads(description.rpartition(f"\n{_JSON_LABEL}")[2].partition("\n")[0])
            return cls(**{name: type(empty)(stored[name]) for name, empty in vars(cls()).items() if name in stored})
        except (ValueError, TypeError):
            made = re.search(r"by Aftermap (\S+) on (.+?) UTC", description)
            lines = re.findall(r"^([\w -]+): (.*)$", description, re.MULTILINE)
            facts = {label: text for label, text in lines if label != "Warning"}
            options = dict(re.findall(r"(\w+)=(.*?)(?:, (?=\w+=)|\.$)", facts.pop("Options", "")))
            warnings = [text for label, text in lines if label == "Warning"]
            return cls("", made[1] if made else "", made[2] if made else "", options, facts, warnings)


def _public_value(option: Option, value: Any) -> Any:
    if option.kind is Kind.RASTER:
        return file_name(value.path)
    if option.kind is Kind.RASTERS:
        return [file_name(raster.path) for raster in value]
    if option.kind is Kind.RESULTS:
        return list(map(file_name, value))
    # A model can be named by its folder.
    if option.kind in (Kind.POLYGONS, Kind.RESULT, Kind.FOLDER) or (
        option.kind is Kind.TEXT and Path(value).is_absolute()
    ):
        return file_name(value)
    return list(value[:4]) if isinstance(value, tuple) else value
