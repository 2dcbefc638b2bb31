"""Put a run's finished outputs at their destinations: all of them, or none."""

from __future__ import annotations

import filecmp
import itertools
import re
import shutil
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..destinations import check_closed, staged
from ..errors import OutputError
from ..locks import PLACING
from . import geopackages
from .rule import Destination


class Output(NamedTuple):
    destination: Destination
    # A finished file or folder, or a function that writes to the path it is given: maybe a GeoPackage to add to.
    content: Path | Callable[[Path], object]
    holds_reviews: bool = False  # then it is a person's work from the start, and gets no record


class _Changed(Exception):
    """Someone changed or opened the destination after it was reserved."""


def place_outputs(outputs: Sequence[Output]) -> None:
    """Write the outputs. If someone changed one during the run, keep both: the run's all go into a new folder."""
    try:
        _place(outputs)
    except _Changed as changed:
        first = outputs[0].destination
        folders = (first.path.with_name(f"{first.path.stem}_new{number or ''}") for number in itertools.count())
        folder = next(each for each in folders if not each.exists())
        with first.writing():
            folder.mkdir()
        moved = [replace(each.destination, path=folder / each.destination.path.name) for each in outputs]
        _place([each._replace(destination=destination) for each, destination in zip(outputs, moved)])
        raise OutputError(
            f"{changed} was edited, reviewed or opened during this run, or is another output's, so it was kept. "
            f"The run's results are in {folder}."
        ) from None


def _place(outputs: Sequence[Output]) -> None:
    new: dict[Path, list[Output]] = {}
    updated: dict[Path, list[Output]] = {}
    for each in outputs:
        (updated if each.destination.updates_in_place else new).setdefault(each.destination.path, []).append(each)
    # The slow part happens in the temporary folder, so that a kill leaves nothing beside the outputs.
    with tempfile.TemporaryDirectory() as scratch:
        drafts = {path: _draft(group, Path(tempfile.mkdtemp(dir=scratch))) for path, group in new.items()}
        with PLACING, ExitStack() as renamed_at_the_end:
            for path, group in new.items():
                _stage(group[0], drafts[path], renamed_at_the_end)
            for each in outputs:
                _check_unchanged(each.destination)
            for path, group in updated.items():
                with group[0].destination.writing():
                    geopackages.update(path, partial(_write_layers, group))


def _draft(outputs: Sequence[Output], scratch: Path) -> dict[str, Path]:
    """Return the finished files of one destination, by the names that they are to take."""
    destination, content, _ = outputs[0]
    path = destination.path
    if isinstance(content, Path):
        return (
            {file.name: file for file in content.iterdir() if file.is_file()}
            if destination.members
            else {path.name: content}
        )
    # pyogrio cuts a path at these marks, and GDAL writes a Shapefile's suffix in lower case.
    draft = scratch / f"{re.sub('[!;]', '_', path.stem)}{path.suffix.lower()}"
    with destination.writing():
        if destination.is_geopackage_layer:
            _write_layers(outputs, draft)
        else:
            content(draft)
    return {path.name if file == draft else path.stem + file.name[len(path.stem) :]: file for file in scratch.iterdir()}


def _write_layers(outputs: Sequence[Output], geopackage: Path) -> None:
    for destination, write, holds_reviews in outputs:
        _check_unchanged(destination, geopackage)
        assert callable(write)  # nosec B101
        write(geopackage)
        if not holds_reviews:
            destination.record_layer(geopackage)


def _stage(output: Output, drafts: dict[str, Path], stack: ExitStack) -> None:
    destination = output.destination
    folder, names = destination.folder, destination.file_names
    with destination.writing():
        if destination.updates_in_place:  # Someone made the GeoPackage a moment ago.
            raise _Changed(destination)
        folder.mkdir(parents=True, exist_ok=True)
        present = [name for name in {*drafts, *names} if (folder / name).is_file()]
        # A side file that nobody could foresee, such as the .prj that a CSV shares with a Shapefile of its name.
        clashing = [name for name in present if name not in names and not filecmp.cmp(drafts[name], folder / name)]
        if not destination.overwrite and destination.unrecorded(clashing):
            raise _Changed(folder / clashing[0])
        for name in present:
            try:
                check_closed(folder / name)
            except PermissionError:
                raise _Changed(folder / name) from None
        twin = stack.enter_context(staged(folder / names[0], stale=names))
        for name, draft in drafts.items():
            shutil.copyfile(draft, twin.with_name(name))
        if not (destination.is_geopackage_layer or output.holds_reviews):
            destination.record_files(drafts)


def _check_unchanged(destination: Destination, copy: Path | None = None) -> None:
    with destination.writing():
        if destination.peoples_work(copy) - destination.given_up:
            raise _Changed(destination)
