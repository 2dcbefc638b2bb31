"""Plan a job's outputs, and write them under the rule of `core.outputs`."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ...core.destinations import DRIVERS, LayerPlace
from ...core.errors import OutputError
from ...core.locks import locked
from ...core.model_card import CARD_FILE
from ...core.options import Kind, Options
from ...core.outputs.placing import Output, place_outputs
from ...core.outputs.planning import find_destinations, reserve
from ...core.outputs.rule import Destination
from ...core.result_store import SEEN, Mark, open_store
from ...core.reviews import REVIEWED, may_be_reviewed
from ...models.runtime.cache import cache_folder
from ..raster.opening import input_files
from ..vector.layers import Layer
from .free_space import check_free_space

_LONGEST_WAIT_SECONDS = 600


class Result(NamedTuple):
    layer: Layer
    destination: Destination
    style: str
    dimension: int = 2  # of its shapes: 1 for lines, 0 for points
    stored: Mapping[type, Sequence[tuple[Any, ...]]] = {}  # for a GeoPackage's `ResultStore`, by the kind of row


def plan_outputs(options: Options, expected_bytes: float = 0, product: str = "") -> dict[str, Destination]:
    """Return each output's destination by its option's name, once all are known to be safe to write.

    `expected_bytes` is the size of all the results, for which the disks must have room. `product` is the input's,
    for an output that is declared as `SAME_PRODUCT`.
    """
    destinations = find_destinations(type(options), vars(options), product)
    for each in destinations.values():
        if each.name and each.path.suffix.lower() not in DRIVERS:
            raise OutputError(
                f"{each.path.name} is not a format that Aftermap writes; end the name in one of {', '.join(DRIVERS)}."
            )
    destinations = reserve(destinations, _input_places(options))
    check_free_space([each.folder / each.file_names[0] for each in destinations.values()], expected_bytes)
    return destinations


def _input_places(options: Options) -> Iterator[LayerPlace]:
    for each in options.declared():
        value = getattr(options, each.name)
        if value and each.kind in (Kind.POLYGONS, Kind.RESULT, Kind.RESULTS):
            yield from map(LayerPlace.parse, value if each.kind is Kind.RESULTS else [value])
        elif value and each.kind is Kind.FOLDER:
            yield from (LayerPlace(Path(value), ""), LayerPlace(Path(value, CARD_FILE), ""))
        elif value and each.kind in (Kind.RASTER, Kind.RASTERS):
            for raster in value if each.kind is Kind.RASTERS else [value]:
                yield from (LayerPlace(Path(file), "") for file in input_files(raster))


def write_results(results: Sequence[Result], provenance: str, files: Mapping[Destination, Path] | None = None) -> None:
    """Write layers, and copy finished `files` to their destinations. Nothing takes its name until all are written."""
    outputs = [Output(each.destination, partial(_write, each, provenance), _holds_verdicts(each)) for each in results]
    outputs += [Output(*each) for each in (files or {}).items()]
    # Two runs that each found no GeoPackage would each put a new one there, and one's layers would be lost.
    with outputs[0].destination.writing(), locked(cache_folder("locks") / "outputs", _LONGEST_WAIT_SECONDS):
        place_outputs(outputs)


def _write(result: Result, provenance: str, path: Path) -> None:
    from pyogrio.errors import DataLayerError, DataSourceError

    from .layer_files import write_layer  # geopandas is loaded only now, when the run's peak of memory is over.

    with result.destination.writing(DataSourceError, DataLayerError):
        write_layer(path, result.destination.name, result.layer, result.style, provenance, result.dimension)
    if result.stored and result.destination.is_geopackage_layer:
        with open_store(LayerPlace(path, result.destination.name), to_write=True) as store:
            for kind, rows in result.stored.items():
                store.replace(kind, rows)


def _holds_verdicts(result: Result) -> bool:
    fields = result.layer.fields
    is_reviewed = REVIEWED in fields and any(map(may_be_reviewed, set(fields[REVIEWED].tolist())))
    return is_reviewed or any(kind != SEEN for kind, *_ in result.stored.get(Mark, ()))


def page_output(destination: Destination, html: str) -> Output:
    return Output(destination, lambda path: path.write_text(html, encoding="utf-8"))


@contextmanager
def new_model_folder(destination: Destination, *others: Output) -> Iterator[Path]:
    """Yield a private folder whose files replace the destination's on success. `others` are written with them."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)
        place_outputs([Output(destination, Path(folder)), *others])
