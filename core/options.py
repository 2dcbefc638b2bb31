"""How a job's options are declared. The toolbox form, the command and the worker's JSON all read this.

QGIS imports it, so it needs the standard library only.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import math
import re
from dataclasses import MISSING, dataclass
from typing import Any, NamedTuple

from .errors import OptionError


class Kind(enum.Enum):
    RASTER = enum.auto()
    RASTERS = enum.auto()
    POLYGONS = enum.auto()
    RESULT = enum.auto()  # a layer of Aftermap's, with its record, its analysed area and its store
    RESULTS = enum.auto()
    EXTENT = enum.auto()
    BANDS = enum.auto()
    NUMBER = enum.auto()
    INTEGER = enum.auto()
    BOOLEAN = enum.auto()
    CHOICE = enum.auto()
    TEXT = enum.auto()
    FOLDER = enum.auto()
    NEW_LAYER = enum.auto()
    NEW_RASTER = enum.auto()
    NEW_REPORT = enum.auto()
    NEW_FOLDER = enum.auto()


BANDS_OPTION = "the option 'Red, green and blue bands' (--bands)"


class Raster(NamedTuple):
    """A file, a folder or a product, with what the user told QGIS about it."""

    path: str
    bands: tuple[int, ...] | None = None  # those that QGIS shows as red, green and blue
    crs: str | None = None
    nodata: float | None = None
    parts: tuple[Raster, ...] = ()  # the layers that make one image, for which `path` is then only a name
    warning: str = ""  # what a reader of the map must know about how it was fetched


class Extent(NamedTuple):
    west: float
    south: float
    east: float
    north: float
    crs: str | None = None  # the raster's, if None


@dataclass(frozen=True)
class Option:
    kind: Kind
    label: str
    help: str
    default: Any = MISSING
    minimum: float | None = None
    maximum: float | None = None
    choices: tuple[str, ...] = ()
    advanced: bool = False
    positional: str | None = None  # its name in the command's usage line, if it takes no flag
    layer: str = ""  # a new layer's style, and its name in a GeoPackage
    suffixes: tuple[str, ...] = ()  # those that a new file may have, if not its kind's usual ones
    geometry: str = "polygon"  # of a vector layer: polygon, line, point or any
    needs: str = ""  # the input without which this output is not made
    name: str = ""

    @property
    def required(self) -> bool:
        return self.default is MISSING

    @property
    def is_output(self) -> bool:
        return self.kind.name.startswith("NEW_")

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    def __str__(self) -> str:
        return f"'{self.label}' ({self.positional or self.flag})"

    def clean(self, value: Any) -> Any:
        """Check a value and return it in its one form, whether Python, JSON or the command line gave it."""
        if value is None or (isinstance(value, (str, list, tuple)) and not value):
            if self.required:
                raise OptionError(f"{self} is needed; give it a value.")
            return self.default
        if self.kind is Kind.RASTER:
            return as_raster(value)
        if self.kind is Kind.RASTERS:
            return tuple(map(as_raster, value))
        if self.kind is Kind.RESULTS:
            return tuple(map(str, value if isinstance(value, (list, tuple)) else [value]))
        if self.kind is Kind.EXTENT:
            extent = Extent(*value)
            if not (extent.west < extent.east and extent.south < extent.north):
                raise OptionError(f"{self} is empty; give it as west, south, east, north.")
            return extent
        if self.kind is Kind.BANDS:
            return self._bands(value)
        if self.kind in (Kind.NUMBER, Kind.INTEGER):
            low, high = (
                (-math.inf if self.minimum is None else self.minimum),
                (math.inf if self.maximum is None else self.maximum),
            )
            if not (math.isfinite(value) and low <= value <= high):
                allowed = f"of at least {low:g}" if self.maximum is None else f"from {low:g} to {high:g}"
                raise OptionError(f"{self} is {value:g}; give a number {allowed}.")
            return value
        if self.kind is Kind.CHOICE and value not in self.choices:
            raise OptionError(f"{self} is {value}; choose one of {', '.join(self.choices)}.")
        return bool(value) if self.kind is Kind.BOOLEAN else str(value)

    def _bands(self, value: Any) -> tuple[int, ...]:
        numbers = re.split(r"[,;\s]+", value.strip()) if isinstance(value, str) else [str(number) for number in value]
        if (
            len(set(numbers)) != 3
            or len(numbers) != 3
            or not all(number.isdecimal() and int(number) for number in numbers)
        ):
            raise OptionError(f"{self} is {value}; give three different band numbers, such as 3,2,1.")
        return tuple(map(int, numbers))


def as_raster(value: Any) -> Raster:
    """Return a raster from a path, or from the list that JSON makes of one."""
    raster = Raster(*value) if isinstance(value, (list, tuple)) else Raster(str(value))
    return raster._replace(parts=tuple(map(as_raster, raster.parts)))


def option(kind: Kind, label: str, help: str, default: Any = MISSING, **details: Any) -> Any:
    """Declare a field of an `Options` class. A missing required value is left for `clean` to name."""
    declared = Option(kind, label, help, default, **details)
    return dataclasses.field(default=None if declared.required else default, metadata={"option": declared})


@dataclass(frozen=True)
class Options:
    """A job's options. Those of a `NEW_` kind come under the rule in `core.outputs`."""

    overwrite: bool = option(
        Kind.BOOLEAN,
        "Overwrite",
        "Replace outputs even if they hold someone's work. "
        "Without it, Aftermap replaces only what it wrote and nobody has changed.",
        False,
        advanced=True,
    )

    def __post_init__(self) -> None:
        for each in self.declared():
            object.__setattr__(self, each.name, each.clean(getattr(self, each.name)))
        declared = {each.name: each for each in self.declared()}
        for name, each in declared.items():
            if each.needs and getattr(self, name) and not getattr(self, each.needs):
                raise OptionError(f"{each} is made from {declared[each.needs]}; give that too.")

    @classmethod
    @functools.cache
    def declared(cls) -> list[Option]:
        """List the options as forms show them: inputs before outputs, and inherited options after a job's own."""
        options = [dataclasses.replace(field.metadata["option"], name=field.name) for field in dataclasses.fields(cls)]
        return sorted(
            options,
            key=lambda each: (
                each.is_output,
                each.advanced,
                not (each.required or each.positional),
                each.name not in vars(cls),
            ),
        )


@dataclass(frozen=True)
class Job:
    """One function from options and a `Progress` to a dictionary of figures."""

    name: str  # the Processing id
    command: str
    title: str
    help: str
    options: type[Options]
    function: str  # "module:function" in the engine, named so that listing jobs imports nothing heavy
    figures: dict[str, str]  # the result's numbers, with their labels
