"""Notice a vector file whose copy or download stopped part of the way. GDAL would read the rest without a word."""

from __future__ import annotations

import csv
import json
import os
import re
import struct
from pathlib import Path

from ..errors import InputError

_END_BYTES = 2**20


def refuse_cut_off(path: Path) -> None:
    """Raise `InputError` if a file, or a part of a Shapefile, is shorter than its own content says."""
    suffixes = (".shp", ".shx", ".dbf", ".SHP", ".SHX", ".DBF") if path.suffix.lower() == ".shp" else ()
    for file in map(path.with_suffix, suffixes) if suffixes else [path]:
        is_cut = _TESTS.get(file.suffix.lower())
        if is_cut and os.access(file, os.R_OK) and file.is_file() and is_cut(*_ends(file)):
            raise cut_off_error(file)


def cut_off_error(file: Path) -> InputError:
    return InputError(f"{file.name} is incomplete: it ends in the middle of its features. Copy or download it again.")


def _ends(file: Path) -> tuple[bytes, bytes, int]:
    """Return a file's first bytes, its last, and its size."""
    size = file.stat().st_size
    with file.open("rb") as stream:
        head = stream.read(_END_BYTES)
        stream.seek(max(size - _END_BYTES, 0))
        return head, stream.read(), size


def _shapes_cut(head: bytes, tail: bytes, size: int) -> bool:
    return size < 2 * int.from_bytes(head[24:28], "big")


def _table_cut(head: bytes, tail: bytes, size: int) -> bool:
    rows, header_bytes, row_bytes = struct.unpack("<4xIHH", head[:12].ljust(12, b"\xff"))
    return size < header_bytes + rows * row_bytes


def _json_lines_cut(head: bytes, tail: bytes, size: int) -> bool:
    """Tell whether the last of a file's JSON lines is cut. GDAL itself refuses a cut FeatureCollection."""
    _, newline, last = tail.rstrip().rpartition(b"\n")
    return bool(newline) and _is_json(head.partition(b"\n")[0]) and not _is_json(last)


def _is_json(line: bytes) -> bool:
    try:
        json.loads(line.strip(b"\x1e"))
    except ValueError:
        return False
    return True


def _csv_cut(head: bytes, tail: bytes, size: int) -> bool:
    """Tell whether an unfinished last line leaves a quote or a WKT's bracket open, or lacks cells."""
    lines = tail.decode(errors="replace").splitlines()
    if len(lines) < 2 or tail.rstrip(b"\0").endswith((b"\n", b"\r")):
        return False
    header, last = head.decode(errors="replace").splitlines()[0], lines[-1]
    if last.count('"') % 2:  # Or it closes a cell of several lines, whose first has an odd number too.
        opening = next((line for line in reversed(lines[:-1]) if line.count('"') % 2), None)
        return opening is None
    delimiter = max(",;\t|", key=header.count)
    wanted, cells = csv.reader([header, last[: csv.field_size_limit()]], delimiter=delimiter)
    is_open_wkt = re.match(r"\s*\w*POLYGON", cells[-1]) and cells[-1].count("(") > cells[-1].count(")")
    return len(last) < csv.field_size_limit() and (len(cells) < len(wanted) or bool(is_open_wkt))


def _xml_cut(head: bytes, tail: bytes, size: int) -> bool:
    root = re.search(rb"<([\w:]+)[\s>]", re.sub(rb"(?s)<!--.*?-->", b"", head))
    return bool(root and b"</" in head and b"</" + root[1] not in tail)


_TESTS = {
    **dict.fromkeys((".shp", ".shx"), _shapes_cut),
    ".dbf": _table_cut,
    **dict.fromkeys((".geojson", ".geojsonl", ".geojsons", ".json", ".jsonl", ".ndjson"), _json_lines_cut),
    **dict.fromkeys((".csv", ".tsv"), _csv_cut),
    **dict.fromkeys((".gml", ".kml", ".osm"), _xml_cut),
}
