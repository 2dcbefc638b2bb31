"""Work out from a job's declared options where its outputs go, and reserve them before the work."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..destinations import ANALYSED_AREA, LayerPlace
from ..errors import OutputError
from ..model_card import ADAPTOR_FILE, CARD_FILE, CHIPS_FILE, WEIGHTS_FILE
from ..options import Kind, Option, Options
from . import geopackages
from .rule import Destination

SAME_PRODUCT = "result"  # an output's `layer`, where its product is that of the job's input
MODEL_REPORT_FILE = "adaptation.html"
_MODEL_FILES = (CARD_FILE, WEIGHTS_FILE, CHIPS_FILE, ADAPTOR_FILE, MODEL_REPORT_FILE)
_SUFFIXES = {Kind.NEW_RASTER: (".tif", ".tiff"), Kind.NEW_REPORT: (".html", ".htm")}


def named_for(product: str, options: Iterable[Option]) -> list[Option]:
    """Return the options with the product's name on an output that holds whatever the job's input does."""
    return [replace(each, layer=product) if each.layer == SAME_PRODUCT else each for each in options]


def find_destinations(
    job_options: type[Options], values: Mapping[str, Any], product: str = ""
) -> dict[str, Destination]:
    """Return each output's destination by its option's name. One that was not given may go beside the result."""
    found: dict[str, Destination] = {}
    overwrite = bool(values.get("overwrite"))
    for option in (each for each in named_for(product, job_options.declared()) if each.is_output):
        text, result = values.get(option.name), found.get("output")
        kind = option.layer or f"{job_options.__module__.rpartition('.')[2]} {job_options.__name__} {option.name}"
        if option.layer == ANALYSED_AREA and result:
            kind = f"{kind} of {result.name.lower()}"
        if text and option.kind is Kind.NEW_LAYER:
            given = Destination(*LayerPlace.parse(text, option.layer), kind, overwrite)
            is_beside = result and result.path == given.path and not LayerPlace.parse(text).name
            found[option.name] = _layer_beside(result, given) if result and is_beside else given
        elif text:
            _check_suffix(option, Path(text))
            members = _MODEL_FILES if option.kind is Kind.NEW_FOLDER else ()
            found[option.name] = Destination(Path(text), "", kind, overwrite, members)
        elif result and option.kind is Kind.NEW_LAYER and (not option.needs or values.get(option.needs)):
            found[option.name] = _layer_beside(result, Destination(*result.place.beside(option.layer), kind, overwrite))
    return found


def _check_suffix(option: Option, path: Path) -> None:
    suffixes = option.suffixes or _SUFFIXES.get(option.kind)
    if suffixes and path.suffix.lower() not in suffixes:
        raise OutputError(f"{option} cannot be written as {path.name}; end its name in {' or '.join(suffixes)}.")


def _layer_beside(result: Destination, plain: Destination) -> Destination:
    """Choose the plain name, such as `analysed_area`, or `buildings_analysed_area` if that is another result's."""
    if not (result.updates_in_place and plain.updates_in_place):
        return plain
    own = replace(plain, name=f"{result.name}_{plain.name}")
    with result.writing():
        described = {name.lower(): text for name, text in geopackages.descriptions(result.path).items()}
        if own.name.lower() in described:
            return own
        if plain.name not in described:
            return plain
        # The layers of one run have one description.
        owners = {name for name, text in described.items() if text == described[plain.name]} - {plain.name}
        is_ours = owners == {result.name.lower()} and described[plain.name] if owners else not plain.peoples_work()
    return plain if is_ours else own


def reserve(destinations: Mapping[str, Destination], inputs: Iterable[LayerPlace]) -> dict[str, Destination]:
    """Reserve each destination. Not even `overwrite` lets one replace an input, or another output."""
    taken = list(inputs)
    for each in destinations.values():
        if any(each.place.overlaps(other) for other in taken):
            raise OutputError(
                f"{each.path} is also an input or another output of this run; choose another name for the output."
            )
        taken.append(each.place)
    return {name: each.reserved() for name, each in destinations.items()}
