"""Which of a raster's bands are red, green and blue, from what the file, its members and its name say."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from rasterio.enums import ColorInterp
from rasterio.io import DatasetReader

from ....core.errors import InputError
from ....core.inputs.deliveries import band_in_name
from ....core.options import BANDS_OPTION
from ..virtual import band_members

# "B04" is Sentinel-2's red. "B4" is red on some satellites and infrared on others.
_COLOURS = (r"^r$|^b04$|\bred\b", r"^g$|^b03$|\bgreen\b", r"^b$|^b02$|\bblue\b")
_OTHER_LIGHT = r"edge|infra|\bnir\d?\b|coastal|deep|green i$|^b08$"
_NANOMETRES = {"red": range(620, 690), "green": range(540, 575), "blue": range(465, 510)}
_RADAR = r"\b(vv|vh|hh|hv)\b"
# Planet's and Maxar's multispectral products begin with blue, and often do not say so. By their number of bands:
_PRODUCTS = {
    r"_Analytic|_ssc\d+.*_(analytic|pansharp)": {4: [3, 2, 1], 5: [3, 2, 1], 8: [6, 4, 2]},
    r"\d\d[A-Z]{3}\d{8}-[MS][123][A-Z0-9]{2}": {4: [3, 2, 1], 8: [5, 3, 2]},
    r"(DIM|IMG)_(PHR|PNEO|SPOT[67])": {4: [1, 2, 3], 6: [1, 2, 3]},
}


class NotAPhotograph(InputError):
    """A raster holds heights, radar, classes or a mask."""


class BandOrder(NamedTuple):
    bands: list[int]  # red, green and blue
    is_assumed: bool = False  # neither the user nor the file's own names gave it


def choose_bands(
    dataset: DatasetReader, name: str, given: Sequence[int] | None, shown: Sequence[int] | None = None
) -> BandOrder:
    """Return the order that was `given`, else the file's, else that `shown` in QGIS. One band serves as all three."""
    texts = _band_names(dataset)
    _refuse_other_data(dataset, name, texts)
    if dataset.count < 3:
        return BandOrder([1, 1, 1])
    if given:
        if max(given) > dataset.count:
            raise InputError(f"{name} has only {dataset.count} bands; correct {BANDS_OPTION}, such as 3,2,1.")
        return BandOrder(list(given))
    visible = {band: text for band, text in enumerate(texts, 1) if not re.search(_OTHER_LIGHT, text)}
    described = [[band for band, text in visible.items() if re.search(pattern, text)] for pattern in _COLOURS]
    tagged = [
        [band for band, tag in zip(dataset.indexes, dataset.colorinterp) if tag == colour]
        for colour in (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
    ]
    # GDAL tags the first bands of any 8-bit TIFF as RGB unless told not to, so those tags say little.
    if named := _one_each(described) or (_one_each(tagged) != [1, 2, 3] and _one_each(tagged)):
        return BandOrder(named)
    is_plain = bool(_one_each(tagged)) or dataset.count == 3 or (dataset.count == 4 and alpha_band(dataset, [1, 2, 3]))
    chosen = _of_product(dataset, name)
    if not chosen and shown and max(shown) <= (3 if is_plain and dataset.count == 4 else dataset.count):
        chosen = list(shown)
    chosen = chosen or ([1, 2, 3] if is_plain and texts[:3] != ["b2", "b3", "b4"] else None)
    if chosen and all(band in visible and (not named or band in named) for band, named in zip(chosen, described)):
        return BandOrder(chosen, True)
    if lacking := [texts[band - 1] for band in range(1, 4) if band not in visible and dataset.count == 3]:
        raise InputError(
            f"{name} is in false colour: it has the band '{lacking[0]}'. Use imagery with red, green and blue bands. "
            f"If the bands' names are wrong, give their order in {BANDS_OPTION}."
        )
    raise InputError(
        f"{name} has {dataset.count} bands and does not say which is red; name them in {BANDS_OPTION}, such as 3,2,1."
    )


def _one_each(candidates: list[list[int]]) -> list[int] | None:
    firsts = [bands[0] for bands in candidates if len(bands) == 1]
    return firsts if len(set(firsts)) == 3 else None


def _band_names(dataset: DatasetReader) -> list[str]:
    """Return each band's description in plain words. In a stack of one-band files, a file's name serves as one."""
    members = band_members(dataset)
    is_stack = len({member for files in members for member in files[:1]}) == dataset.count > 1
    texts = []
    for description, files in zip(dataset.descriptions, members):
        text = re.sub(r"[\W_]+", " ", description or "").strip().lower()
        if wavelength := re.search(r"wavelength (\d{3}) nm", text):
            text = next((colour for colour, span in _NANOMETRES.items() if int(wavelength[1]) in span), text)
        by_file = band_in_name(files[0]) if is_stack and files else None
        texts.append(by_file if isinstance(by_file, str) else text or (f"b{by_file}" if by_file else ""))
    return texts


def _of_product(dataset: DatasetReader, name: str) -> list[int] | None:
    if dataset.count == 4 and alpha_band(dataset, [1, 2, 3]) and set(np.unique(_middle_row(dataset, 4))) <= {0, 255}:
        return None
    if dataset.count in (4, 8) and "BAND_B.ULLon" in dataset.tags(ns="IMD"):  # Maxar's, under another name
        return [3, 2, 1] if dataset.count == 4 else [5, 3, 2]
    return next((orders.get(dataset.count) for clue, orders in _PRODUCTS.items() if re.search(clue, name)), None)


def _refuse_other_data(dataset: DatasetReader, name: str, descriptions: list[str]) -> None:
    if not dataset.count and dataset.subdatasets:
        raise InputError(f'{name} holds several rasters; name one, as in "{dataset.subdatasets[0]}".')
    if any(re.search(_RADAR, text) for text in descriptions):
        kind = "has radar bands"
    elif ColorInterp.palette in dataset.colorinterp:
        kind = "is a palette image"
    elif (dataset.count < 3 and not _may_be_panchromatic(dataset)) or dataset.dtypes[0].startswith("complex"):
        kind = f"has {dataset.count} band(s) of {next(iter(dataset.dtypes), 'pixels')}"
    else:
        return
    raise NotAPhotograph(
        f"{name} {kind}, so it is not a colour photograph; use imagery with red, green and blue bands."
    )


def _may_be_panchromatic(dataset: DatasetReader) -> bool:
    """Tell whether it has one band of 8 or 16 bits, with or without alpha. Heights and radar mostly come in floats."""
    has_one_band = dataset.count == 1 or (dataset.count == 2 and alpha_band(dataset, [1]) is not None)
    return has_one_band and dataset.dtypes[0] in ("uint8", "uint16", "int16")


def alpha_band(dataset: DatasetReader, colours: Sequence[int]) -> int | None:
    """Return the band that is tagged as alpha, or a second or fourth band that is only ever opaque or clear."""
    spare = [band for band in dataset.indexes if band not in colours]
    for band in spare:
        if dataset.colorinterp[band - 1] == ColorInterp.alpha:
            return band
    if spare not in ([2], [4]) or spare != [dataset.count]:
        return None
    return spare[0] if set(np.unique(_middle_row(dataset, spare[0]))) in ({255}, {0, 255}) else None


def _middle_row(dataset: DatasetReader, band: int) -> np.ndarray:
    return dataset.read(band, window=((dataset.height // 2, dataset.height // 2 + 1), (0, dataset.width)))
