"""Vector files as they are downloaded: zipped, gzipped, under a wrong suffix, or with a whole region's features."""

from __future__ import annotations

import gzip
import itertools
import json
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, cast

from ...core.errors import InputError
from ...core.inputs.cut_off import cut_off_error, refuse_cut_off
from ...core.inputs.sources import LARGE_BYTES

Bounds = tuple[float, float, float, float]

PARQUET = (".parquet", ".geoparquet")
_TEXT = (".csv", ".geojson", ".geojsonl", ".geojsons", ".json", ".jsonl", ".ndjson")
# Of the formats in one zip, the first here is read.
_IN_ZIP = (".gpkg", ".shp", ".fgb", *PARQUET, *_TEXT[::-1], ".gz", ".pbf", ".osm", ".kml", ".gml", ".tab")
_NOT_FEATURES = re.compile(r"(^|/)(\.|__MACOSX)|clipping_boundary|(metadata|config)\.json$", re.IGNORECASE)
_NUMBER = rb"(-?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?)"
_JSON_POINT = re.compile(rb'"coordinates"\s*:[\s\[]*' + _NUMBER + rb"\s*,\s*" + _NUMBER)
_WKT_POINT = re.compile(rb"POLYGON[ ZM(]+" + _NUMBER + b" " + _NUMBER)
_FEATURE = rb'\{\s*"type"\s*:\s*"Feature"\s*,'
# Some of Google's Open Buildings files have no header.
_OPEN_BUILDINGS = b"latitude,longitude,area_in_meters,confidence,geometry,full_plus_code\n"
_HEADERLESS = re.compile(rb'(-?[\d.]+,){4}"(MULTI)?POLYGON')


@contextmanager
def readable_copy(path: Path, wanted: str | None, near: Bounds | None) -> Iterator[Path | str]:
    """Yield the file itself, or what GDAL can read of it. Text far from `near`, in degrees, is left out of a copy.

    `wanted` is the name of the layer to take from a zip.
    """
    with ExitStack() as opened:
        try:
            found = _unpacked(path, wanted, near, opened)
        except (EOFError, zipfile.BadZipFile, zlib.error, gzip.BadGzipFile) as error:
            raise cut_off_error(path) from error
        yield found


def _unpacked(path: Path, wanted: str | None, near: Bounds | None, opened: ExitStack) -> Path | str:
    name, suffix = path.name, path.suffix.lower()
    refuse_cut_off(path)
    if suffix == ".zip":
        archive = opened.enter_context(zipfile.ZipFile(path))
        if not (member := _member(archive.namelist(), path, wanted)):
            return path
        if not member.lower().endswith((*_TEXT, *PARQUET, ".gz")):
            return f"/vsizip/{{{path}}}/{member}"
        name, stream = PurePosixPath(member).name, opened.enter_context(archive.open(member))
    elif suffix == ".gz" or (suffix in _TEXT and _needs_a_copy(path, near)):
        stream = opened.enter_context(path.open("rb"))
    else:
        return path
    if _head(stream).startswith(b"\x1f\x8b"):
        name, stream = name.removesuffix(".gz"), cast(IO[bytes], opened.enter_context(gzip.GzipFile(fileobj=stream)))
    copy = Path(opened.enter_context(tempfile.TemporaryDirectory()), name)
    head = _head(stream).lstrip(b"\xef\xbb\xbf\x1e \r\n")
    copy, records = _records(stream, head, copy, near)
    with copy.open("wb") as target:
        target.writelines(records) if records else shutil.copyfileobj(stream, target)
    refuse_cut_off(copy)
    return copy


def _head(stream: IO[bytes]) -> bytes:
    head = stream.read(2**16)
    stream.seek(0)
    return head


def _needs_a_copy(path: Path, near: Bounds | None) -> bool:
    with path.open("rb") as stream:
        head = stream.read(200)
    is_misnamed = path.suffix.lower() == ".csv" and (head.startswith(b"{") or _HEADERLESS.match(head))
    has_side_files = path.with_suffix(".prj").exists() or path.with_suffix(".csvt").exists()
    is_regional = near and path.stat().st_size > LARGE_BYTES and not has_side_files
    return bool(is_misnamed or is_regional or head.startswith(b"\x1f\x8b"))


def _member(names: list[str], path: Path, wanted: str | None) -> str | None:
    names = [name for name in names if not _NOT_FEATURES.search(name)]
    found = next(filter(None, ([name for name in names if name.lower().endswith(each)] for each in _IN_ZIP)), [])
    stems = {PurePosixPath(name).stem: name for name in found}
    return stems[choose_layer(list(stems), wanted, path)] if stems else None


def choose_layer(names: list[str], wanted: str | None, path: Path) -> str:
    """Return the only layer, the one that is wanted, or the only one whose name says that it holds such polygons."""
    areas = [name for name in names if not re.search(r"point|line|other_relations", name, re.IGNORECASE)]
    alike = [name for name in areas if wanted and wanted.removesuffix("s") in name.lower()]
    for candidates in (names, [name for name in names if name == wanted], alike, areas if wanted else []):
        if len(candidates) == 1:
            return candidates[0]
    raise InputError(f'{path.name} has the layers {", ".join(names)}; name one, as in "{path}|layername={names[0]}".')


def _records(stream: IO[bytes], head: bytes, copy: Path, near: Bounds | None) -> tuple[Path, Iterator[bytes] | None]:
    """Return a true name for a copy, and its records, if the file can be taken apart without parsing it."""
    if not head.startswith(b"{"):
        if not _WKT_POINT.search(head) or copy.suffix.lower() not in (".csv", ""):
            return copy, None
        header = _OPEN_BUILDINGS if _HEADERLESS.match(head) else stream.readline()
        return copy.with_suffix(".csv"), itertools.chain([header], _near(_csv_rows(stream), _WKT_POINT, near))
    if not re.search(rb'"features"\s*:', head):
        is_lines = head.partition(b"\n")[0].rstrip().endswith(b"}") or b"\n" not in head
        return copy.with_suffix(".geojsonl" if is_lines else ".geojson"), _near(
            stream, _JSON_POINT, near if is_lines else None
        )
    opening = re.search(rb'"features"\s*:\s*\[\s*' + _FEATURE, head)
    if not (near and opening) or (b'"crs"' in head[: opening.start()] and b"CRS84" not in head[: opening.start()]):
        return copy.with_suffix(".geojson"), None
    features = _near(_collected_features(stream, copy), _JSON_POINT, near)
    objects = (json.JSONDecoder().raw_decode('{"type":"Feature",' + each.decode())[0] for each in features)
    return copy.with_suffix(".geojsonl"), (f"{json.dumps(each)}\n".encode() for each in objects)


def _csv_rows(stream: IO[bytes]) -> Iterator[bytes]:
    for row in stream:
        while row.count(b'"') % 2 and (more := stream.readline()):
            row += more
        yield row


def _collected_features(stream: IO[bytes], file: Path) -> Iterator[bytes]:
    """Yield the text of each feature of a FeatureCollection, from after its type up to the next one."""
    rest, skipped = b"", 1
    while chunk := stream.read(2**22):
        *whole, rest = re.split(_FEATURE, rest + chunk)
        yield from whole[skipped:]
        skipped *= not whole
    if rest.count(b"}") - rest.count(b"{") < 2:
        raise cut_off_error(file)
    yield rest


def _near(records: Iterator[bytes], first_point: re.Pattern[bytes], near: Bounds | None) -> Iterator[bytes]:
    """Yield the records that are not in degrees, or whose first point lies in the bounds.

    The first and the last stay too, which keeps the fields of an empty selection, and shows a file that is cut off.
    """
    west, south, east, north = near or (-180, -90, 180, 90)
    left_out = None
    yield from itertools.islice(records, 1)
    for record in records:
        left_out = None
        if point := first_point.search(record):
            x, y = float(point[1]), float(point[2])
            if not (west <= x <= east and south <= y <= north) and abs(x) <= 180 and abs(y) <= 90:
                left_out = record
                continue
        yield record
    yield from filter(None, [left_out])
