"""From what a user gave as imagery, be it a file, a folder, a product or several layers, to one reader."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import rasterio
from rasterio.errors import RasterioError

from ...core.errors import InputError
from ...core.inputs.dates import date_in_name, side_of_event
from ...core.inputs.deliveries import band_in_name, band_sets, colour_files, is_index, list_rasters, sibling_bands
from ...core.inputs.sources import file_name
from ...core.model_card import AFTER, BEFORE
from ...core.options import BANDS_OPTION, Raster
from ...core.outputs.rule import RECORD_FILE
from .colour.band_order import NotAPhotograph
from .mosaic import Mosaic
from .reader import FileReader, Reader, reading
from .virtual import stacked, with_members


def input_files(raster: Raster) -> set[str]:
    """Return every file that an input stands for, so that no output replaces one."""
    files = {raster.path}
    for part in raster.parts or [raster]:
        with suppress(InputError):  # The job says what is wrong with it.
            for file in list_rasters(part.path):
                if file == part.path or not _is_probability(file):
                    with_members(file, files)
    return files


def _is_probability(file: str) -> bool:
    """Tell whether a file in a folder of imagery may be an earlier run's raster, which the next run replaces."""
    return Path(file).with_name(RECORD_FILE).exists() and not band_in_name(file) and _band_count(file) == 1


def open_reader(raster: Raster, bands: Sequence[int] | None) -> Reader:
    """Open a user's imagery. `bands` are those that a job's option names."""
    name = file_name(raster.path)
    parts = [each._replace(path=file) for each in raster.parts or [raster] for file in list_rasters(each.path)]
    if len(parts) == 1:
        siblings = sibling_bands(parts[0].path) if _is_one_band(parts[0].path) else []
        readers = [_stack(parts[0], siblings) if siblings else FileReader(parts[0], bands)]
    else:
        _refuse_both_sides(parts, raster.path)
        with rasterio.Env():  # One for all the files.
            readers = _open_parts({part.path: part for part in parts}, bands, name)
    for reader in readers:
        # A folder's name can have the date that its files' names lack.
        folders = Path(reader.path).parts[max(len(Path(raster.path).parts) - 1, 0) : -1][::-1]
        reader.dates = reader.dates or set(
            filter(None, [next(filter(None, map(date_in_name, (*folders, name))), None)])
        )
    return readers[0] if len(readers) == 1 else Mosaic(readers, name)


def _refuse_both_sides(parts: Sequence[Raster], source: str) -> None:
    def side(file: str) -> str | None:
        return side_of_event(file_name(file)) or side_of_event(Path(file).parent.name)

    named = {side(part.path): part.path for part in parts}
    if BEFORE in named and AFTER in named:
        before, after = (Path(*Path(named[each]).parts[-2:]) for each in (BEFORE, AFTER))
        raise InputError(
            f"{file_name(source)} holds images from before and after the event, such as {before} and {after}; "
            "give each date a folder of its own."
        )


def _is_one_band(file: str) -> bool:
    """Tell whether a file is named as one band of a scene, and is one."""
    return bool(band_in_name(file)) and _band_count(file) == 1


def _band_count(file: str) -> int:
    with reading(file), rasterio.open(file) as dataset:
        return dataset.count


def _stack(part: Raster, files: Sequence[str]) -> FileReader:
    with reading(files[0]):
        return FileReader(part._replace(path=files[0], bands=None), None, stacked(files))


def _open_parts(parts: dict[str, Raster], bands: Sequence[int] | None, name: str) -> list[FileReader]:
    """Open the photographs among a delivery's files. Where any is in colour, one-band files are masks or heights."""
    band_files = dict.fromkeys(filter(_is_one_band, parts))
    scenes = band_sets(band_files)
    readers = [_stack(parts[files[0]], files) for scene in scenes if (files := colour_files(scene, bands))]
    others = [file for file in parts if file not in band_files and not (readers and "_TCI" in file)]
    refusals: list[NotAPhotograph] = []
    for file in _indexes_for_tiles(others):
        try:
            readers.append(FileReader(parts[file], bands))
            readers[-1].close()
        except NotAPhotograph as error:
            refusals.append(error)
    in_colour = [reader for reader in readers if len(set(reader.bands)) == 3]
    for scene in (scene for scene in scenes if not colour_files(scene, bands)):
        names_colour = any(isinstance(band, str) for band in scene)
        if (len(scene) > 1 and (names_colour or not in_colour)) or (names_colour and in_colour and not others):
            raise _unnamed_bands(scene, name)
        readers += [] if in_colour else [FileReader(parts[file], bands) for file in scene.values()]
    if not readers:
        raise refusals[0]
    return in_colour or readers


def _unnamed_bands(scene: dict[str | int, str], name: str) -> InputError:
    if any(isinstance(band, str) for band in scene):
        lacking = next(colour for colour in ("red", "green", "blue") if colour not in scene)
        return InputError(f"{name} lacks the {lacking} band of {file_name(min(scene.values()))}; add that file.")
    return InputError(
        f"{name} has a file for each of the bands {', '.join(map(str, sorted(map(int, scene))))}, and does not say "
        f"which is red; give the numbers in {BANDS_OPTION}, such as 4,3,2."
    )


def _indexes_for_tiles(files: Sequence[str]) -> Iterator[str]:
    """Yield the files, with a product's index in place of the tiles beside it if GDAL can open that."""
    indexed = set()
    for index in filter(is_index, files):
        with suppress(RasterioError), rasterio.open(index):
            indexed.add(Path(index).parent)
            yield index
    yield from (file for file in files if not is_index(file) and Path(file).parent not in indexed)
