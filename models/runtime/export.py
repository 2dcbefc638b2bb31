"""A model folder as an OpenVINO graph, cached so that mapping on a CPU never imports torch."""

from __future__ import annotations

import sys
import warnings
from pathlib import Path

from ...core.errors import ModelError
from ...core.jobs.common import RESOURCES
from ...core.model_card import CARD_FILE, ModelCard, fingerprint, read_card
from ...core.processes import finish_process, start_process
from ...core.progress import Progress
from .cache import cached_entry
from .devices import uses_int8
from .quiet_openvino import openvino

GRAPH_FILE = "graph.xml"
_MODELS = Path(__file__).parents[1]
# A cached graph is stale once any of these changes.
_GRAPH_SOURCES = (
    "runtime/export.py",
    "runtime/networks.py",
    "runtime/quantising.py",
    "pyramid.py",
    "landslide/network.py",
    "damage/siamese/network.py",
)


def cached_graph(folder: Path, card: ModelCard, exact: bool, progress: Progress) -> Path:
    """Return the path of the model's OpenVINO graph, exporting it first if the cache has none."""
    precision = "int8" if uses_int8(card, "cpu", exact) else "float"

    def export(target: Path) -> None:
        progress.log("Preparing the model for this processor. This happens once.")
        if "torch" in sys.modules:
            _export(folder, card, precision, target)
        else:
            _export_in_child(folder, card, precision, target, progress)

    sources = b"".join((_MODELS / name).read_bytes() for name in _GRAPH_SOURCES)
    made_from = f"{fingerprint(folder)} {card.bands} {precision} {openvino.__version__}".encode() + sources
    return cached_entry("graphs", made_from, export) / GRAPH_FILE


def prepare_bundled_models() -> None:
    """Export each graph that a default run needs, so that the first map is as quick as the second."""
    for card_file in (RESOURCES / "models").glob(f"*/{CARD_FILE}"):
        card = read_card(card_file.parent)
        for names in ([each.name for each in card.inputs], [each.name for each in card.inputs if not each.optional]):
            cached_graph(card_file.parent, card.given(names), False, Progress())


def _export_in_child(folder: Path, card: ModelCard, precision: str, target: Path, progress: Progress) -> None:
    """Export in a process of its own, since torch never gives its memory back."""
    launch = (sys.executable, "-X", "utf8", _MODELS.parent / "launch.py", "models.runtime.export")
    child = start_process([*launch, folder, precision, target, *(each.name for each in card.inputs)])
    reason = finish_process(child, progress.cancel.is_set)[1].rpartition("\n")[2]
    if child.returncode:
        raise ModelError(reason or f"Preparing the model in {folder} failed; free some memory and try again.")


def _export(folder: Path, card: ModelCard, precision: str, target: Path) -> None:
    import torch

    from .networks import load_on_pixels
    from .quantising import quantised, trial_pictures

    network = load_on_pixels(folder, card)
    side = card.tiling.block + 2 * card.tiling.halo if card.tiling.fixed else -1
    example = torch.zeros(1, max(side, 64), max(side, 64), card.bands, dtype=torch.uint8)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        traced = torch.jit.trace(network, example, check_trace=False)
        graph = openvino.convert_model(traced, example_input=example, input=[[1, side, side, card.bands]])
    if precision == "int8":
        graph = quantised(graph, trial_pictures(card))
    openvino.save_model(graph, target / GRAPH_FILE, compress_to_fp16=False)


if __name__ == "__main__":
    try:
        _export(Path(sys.argv[1]), read_card(Path(sys.argv[1])).given(sys.argv[4:]), sys.argv[2], Path(sys.argv[3]))
    except ModelError as error:
        sys.exit(str(error))
