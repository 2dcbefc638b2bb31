"""Planning a run's outputs, and writing them so that nothing is lost."""

from __future__ import annotations

import shutil
import sqlite3
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from ...core.destinations import DRIVERS, LayerPlace, check_destinations, check_new_folder, staged, writing
from ...core.errors import OutputError
from ...core.locks import PLACING, locked
from ...core.model_card import CARD_FILE
from ...core.options import Kind, Options
from ...core.reviews import may_be_reviewed
from ...models.runtime.cache import cache_folder
from ..raster.reader import files_of
from ..vector.layers import Layer, vector_address
from . import geopackages
from .free_space import check_free_space
from .layer_files import write_layer

_LONGEST_WAIT_SECONDS = 600


class Result(NamedTuple):
    layer: Layer
    place: LayerPlace
    style: str


def plan_outputs(options: Options, expected_bytes: float = 0) -> dict[str, LayerPlace]:
    """Where each new layer goes, by its option's name, once every output is known to be safe to write.

    `expected_bytes` is the size of all the results, for which the disks must have room.
    """
    layers: dict[str, LayerPlace] = {}
    files, folders, inputs = [], [], []
    for each in options.declared():
        value = getattr(options, each.name)
        if each.kind is Kind.NEW_LAYER:
            layers[each.name] = LayerPlace.parse(value, each.layer) if value else layers["output"].beside(each.layer)
        elif value and each.kind in (Kind.NEW_RASTER, Kind.NEW_REPORT):
            files.append(LayerPlace(Path(value), ""))
            if each.kind is Kind.NEW_RASTER and files[-1].path.suffix.lower() not in (".tif", ".tiff"):
                raise OutputError(f"{each} is written as a GeoTIFF; end its name in .tif.")
        elif value and each.kind is Kind.NEW_FOLDER:
            folders.append(Path(value))
        elif value and each.kind is Kind.POLYGONS:
            inputs.append(LayerPlace.parse(value))
        elif value and each.kind is Kind.FOLDER:
            inputs += [LayerPlace(Path(value), ""), LayerPlace(Path(value, CARD_FILE), "")]
        elif value and each.kind in (Kind.RASTER, Kind.RASTERS):
            for raster in value if each.kind is Kind.RASTERS else [value]:
                inputs += [LayerPlace(Path(file), "") for file in files_of(raster.path, set())]
    check_destinations([*layers.values(), *files], inputs)
    for folder in folders:
        check_new_folder(folder, inputs)
    for place in layers.values():
        if place.path.suffix.lower() not in DRIVERS:
            raise OutputError(
                f"{place.path.name} is not a format that Aftermap writes; end the name in one of {', '.join(DRIVERS)}."
            )
        if _updates_in_place(place):
            _recover(place.path)
        _refuse_to_replace_reviews(place)
    paths = [*(place.path for place in (*layers.values(), *files)), *(folder / CARD_FILE for folder in folders)]
    check_free_space(paths, expected_bytes)
    return layers


def _recover(path: Path) -> None:
    with _writing(path):
        with path.open("rb") as file:
            if file.read(6) != b"SQLite":
                raise OutputError(f"{path} exists and is not a GeoPackage; delete it, or choose another output.")
        geopackages.recover(path)


def _refuse_to_replace_reviews(place: LayerPlace, copy: Path | None = None) -> None:
    if not place.path.exists():
        return
    path, name = vector_address(copy or place.path), place.name if place.is_geopackage else None
    try:
        fields = [field for field in pyogrio.read_info(path, layer=name)["fields"] if field.lower() == "reviewed"]
        columns = pyogrio.raw.read(path, layer=name, columns=fields, read_geometry=False)[3] if fields else []
    except (DataLayerError, DataSourceError):  # No such layer, or a GeoPackage of rasters alone.
        return
    if any(may_be_reviewed(mark) for column in columns for mark in column):
        raise OutputError(
            f"{place} holds reviewed features, which this run would replace; "
            "choose another output, or delete that layer first."
        )


def write_results(results: Sequence[Result], provenance: str, files: Mapping[Path, Path] | None = None) -> None:
    """Nothing takes its name until every file is written. `files` are finished ones, by where they are to go."""
    by_file: dict[Path, list[Result]] = {}
    for result in results:
        by_file.setdefault(result.place.path, []).append(result)
    # The slow part happens in the temporary folder, so that a kill leaves nothing beside the outputs.
    with tempfile.TemporaryDirectory() as scratch:
        drafts = {path: Path(tempfile.mkdtemp(dir=scratch), f"draft{path.suffix.lower()}") for path in by_file}
        for path, members in by_file.items():
            if not _updates_in_place(members[0].place):
                with _writing(path):
                    _write_file(drafts[path], members, provenance)
        with _taking_turns(results[0].place.path), PLACING, ExitStack() as stack:
            for path, made in (files or {}).items():
                shutil.copyfile(made, stack.enter_context(staged(path)))
            for path, members in sorted(by_file.items(), key=lambda item: _updates_in_place(item[1][0].place)):
                with _writing(path):
                    _place_file(drafts[path], members, provenance, stack)


def _place_file(draft: Path, results: Sequence[Result], provenance: str, stack: ExitStack) -> None:
    place = results[0].place
    if _updates_in_place(place):
        return geopackages.update(place.path, partial(_write_file, results=results, provenance=provenance))
    if not draft.exists():  # The GeoPackage was deleted a moment ago.
        _write_file(draft, results, provenance)
    _refuse_to_replace_reviews(place)
    twin = stack.enter_context(staged(place.path))
    for file in draft.parent.iterdir():
        shutil.copyfile(file, twin if file == draft else twin.with_suffix(file.suffix))
    return None


def _write_file(path: Path, results: Sequence[Result], provenance: str) -> None:
    for layer, place, style in results:
        if place.is_geopackage:
            _refuse_to_replace_reviews(place, path)
        write_layer(path, place.name, layer, style, provenance)


def _updates_in_place(place: LayerPlace) -> bool:
    return place.is_geopackage and place.path.exists() and place.path.stat().st_size > 0


@contextmanager
def _taking_turns(path: Path) -> Iterator[None]:
    """Two runs that each found no GeoPackage would each put a new one there, and one's layers would be lost."""
    with _writing(path), locked(cache_folder("locks") / "outputs", _LONGEST_WAIT_SECONDS):
        yield


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    with writing(path):
        try:
            yield
        except (DataSourceError, DataLayerError, sqlite3.Error) as error:
            raise OSError(str(error)) from error
