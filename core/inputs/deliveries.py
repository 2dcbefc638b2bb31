"""Find the rasters of a delivery: a folder, an archive, or a product's metadata file. Standard library only."""

from __future__ import annotations

import os
import re
import tarfile
import zipfile
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path, PurePosixPath

from ..errors import InputError
from .sources import file_name, unreadable_raster

MOST_FILES = 100_000
# For the tiles of one image. One CRS keeps its scale over so many metres, and a model copes with about this ratio.
WIDEST_METRES, MOST_COARSER = 1_000_000, 4
_RASTERS = (".tif", ".tiff", ".jp2", ".j2k", ".img", ".ntf", ".nitf", ".ecw", ".sid", ".jxl")
_PICTURES = (".jpg", ".jpeg", ".png", ".webp")
_ARCHIVES = {".zip": "/vsizip/", ".tar": "/vsitar/", ".tar.gz": "/vsitar/", ".tgz": "/vsitar/"}
# GDAL opens these as the whole of the tiles beside them: Airbus's DIMAP, and Maxar's tile list.
_INDEX = re.compile(r"DIM_.*\.XML|METADATA\.DIM|.*\.TIL", re.IGNORECASE)
# These stand for the folder that they are in.
_METADATA = re.compile(r"MTD_(MSIL\w\w|TL)\.xml|manifest\.safe|.*_MTL\.(txt|xml|json)|VOL_\w+\.XML", re.IGNORECASE)
# Masks, previews, and the infrared half of a Pleiades Neo scene.
_NOT_IMAGERY = re.compile(
    r"(^|[-_.])(udm2?|msk|pvi|browse|preview|thumb(nail)?|quicklook|ql|icon|logo|layout)([-_.]|$)|_NED_R\d+C\d+",
    re.IGNORECASE,
)
_BAND = re.compile(
    r"(?:^|(?<=[-_. ]))(red|green|blue|b(?:and)?[_ ]?\d\d?|[rgb](?=\.\w+$))(?:[-_](\d+)m)?(?=[-_. ]|$)", re.IGNORECASE
)
_COLOURS = ("red", "green", "blue")
# Red, green and blue, by what the name says of the satellite. "B4" alone is red on some and infrared on others.
_BAND_NUMBERS = {
    r"L[TE]0[457]_|^L[TE][457]\d{13}": (3, 2, 1),
    r"L[CO]0[89]_|^L[CO][89]\d{13}|landsat.?[89]|sentinel|(^|[-_.])S2[A-D]?[-_.]|B0[234]": (4, 3, 2),
}


def list_rasters(source: str) -> list[str]:
    """Return what GDAL is to open for a source: the source itself, unless it holds or describes other files."""
    path = Path(source)
    if os.path.isdir(source) and path.suffix.lower() not in (".zarr", ".gdb") and not (path / "hdr.adf").exists():  # noqa: PTH112
        found = _imagery_among(_files_under(path))
    elif _METADATA.fullmatch(path.name) and path.is_file():
        scene = re.split("_MTL", path.name)[0] if "_MTL" in path.name else ""
        found = _imagery_among(file for file in _files_under(path.parent) if file_name(file).startswith(scene))
    elif _archive_prefix(source) and os.path.isfile(source):  # noqa: PTH113
        found = _imagery_among(_members(source))
    else:
        return [source]
    if not found:
        lacks = "describes imagery that is not beside it" if _METADATA.fullmatch(path.name) else "holds no imagery"
        raise InputError(f"{path.name} {lacks}; choose the whole delivery, with its GeoTIFF or JPEG 2000 files.")
    return found


def is_delivery(source: str) -> bool:
    """Tell whether a source is a folder, an archive or a metadata file, and not itself a raster."""
    return os.path.isdir(source) or bool(_METADATA.fullmatch(file_name(source)) or _archive_prefix(source))  # noqa: PTH112


def is_index(file: str) -> bool:
    return bool(_INDEX.fullmatch(file_name(file)))


def _archive_prefix(file: str) -> str:
    return next((prefix for suffix, prefix in _ARCHIVES.items() if file.lower().endswith(suffix)), "")


def _files_under(folder: Path) -> list[str]:
    files = (str(Path(parent, name)) for parent, _, names in os.walk(folder) for name in names)
    listed = list(islice(files, MOST_FILES + 1))
    if len(listed) > MOST_FILES:
        raise InputError(f"{folder.name} holds over {MOST_FILES:,} files; choose the folder that holds the imagery.")
    return [file for file in listed if not _is_hidden(Path(file).relative_to(folder).as_posix())]


def _is_hidden(member: str) -> bool:
    return any(part.startswith((".", "__MACOSX")) for part in PurePosixPath(member).parts)


def _members(archive: str) -> Iterator[str]:
    prefix = _archive_prefix(archive)
    try:
        if prefix == "/vsizip/":
            with zipfile.ZipFile(archive) as opened:
                names = opened.namelist()
        else:
            with tarfile.open(archive) as bundle:
                names = bundle.getnames()
    except (zipfile.BadZipFile, tarfile.TarError, EOFError, OSError) as error:
        raise unreadable_raster(archive) from error
    return (f"{prefix}{Path(archive).as_posix()}/{PurePosixPath(name)}" for name in names if not _is_hidden(name))


def _imagery_among(files: Iterable[str]) -> list[str]:
    """Return the files of the first kind that there is: a JPEG beside a GeoTIFF is only its preview."""
    wanted = sorted(file for file in files if not _NOT_IMAGERY.search(file_name(file)))
    if rasters := [file for file in wanted if file.lower().endswith(_RASTERS)]:
        return rasters + list(filter(is_index, wanted))
    archives = [file for file in wanted if _archive_prefix(file) and not file.startswith("/vsi")]
    packed = [member for archive in archives for member in _imagery_among(_members(archive))]
    return packed or [file for file in wanted if file.lower().endswith(_PICTURES)]


def band_in_name(file: str) -> str | int | None:
    """Return the colour that a one-band file's name gives, or else its band's number."""
    name = file_name(file)
    if not (found := _BAND.findall(name)):
        return None
    word = found[-1][0].lower()
    if not word[-1].isdigit():
        return next(colour for colour in _COLOURS if colour.startswith(word))
    number = int(re.sub(r"\D", "", word))
    numbers = next((each for clue, each in _BAND_NUMBERS.items() if re.search(clue, name, re.IGNORECASE)), ())
    return dict(zip(numbers, _COLOURS)).get(number, number)


def band_sets(files: Iterable[str]) -> list[dict[str | int, str]]:
    """Group one-band files by their scene, each under its `band_in_name`. Of several resolutions, the finest stays."""
    scenes: dict[str, dict[str | int, str]] = {}
    named = [(list(_BAND.finditer(file_name(file)))[-1], file) for file in files if band_in_name(file)]
    for word, file in sorted(named, key=lambda each: -int(each[0][2] or 0)):
        folder = re.sub(r"[/\\]R\d\dm[/\\]$", "/", file[: -len(word.string)])
        scene = folder + word.string[: word.start()] + word.string[word.end() :].lower()
        scenes.setdefault(scene, {})[band_in_name(file) or 0] = file
    return [scenes[name] for name in sorted(scenes)]


def colour_files(bands: dict[str | int, str], numbers: Iterable[int] | None = None) -> list[str] | None:
    """Return a scene's red, green and blue files: those that say so, or else those of these numbers."""
    for keys in (_COLOURS, list(numbers or ())):
        if keys and all(key in bands for key in keys):
            return [bands[key] for key in keys]
    return None


def sibling_bands(file: str) -> list[str]:
    """Return a scene's three colour files, if this is one of them and the others lie beside it."""
    if band_in_name(file) not in _COLOURS or not os.path.isfile(file):  # noqa: PTH113
        return []
    beside = band_sets(str(each) for each in Path(file).parent.iterdir())
    return next((files for bands in beside if str(Path(file)) in (files := colour_files(bands) or [])), [])
