from pathlib import Path

import numpy as np
import pytest
from aftermap.core.errors import Cancelled
from aftermap.core.model_card import read_card
from aftermap.core.progress import Progress
from aftermap.models.runtime.backends import OpenVinoBackend
from aftermap.models.runtime.cache import cache_folder, cached_entry
from aftermap.models.runtime.export import cached_graph

BUNDLED = Path(__file__).parents[2] / "resources" / "models" / "landslide"
DAMAGE = {
    "zeroed": lambda file: file.write_bytes(bytes(7)),
    "cut": lambda file: file.write_bytes(b"con"),
    "deleted": lambda file: file.unlink(),
}


def fill(folder):
    (folder / "file").write_bytes(b"content")


@pytest.mark.parametrize("name", DAMAGE)
def test_a_damaged_entry_is_made_again(name):
    entry = cached_entry(name, b"key", fill)
    assert cached_entry(name, b"key", None) == entry
    DAMAGE[name](entry / "file")
    assert (cached_entry(name, b"key", fill) / "file").read_bytes() == b"content"


def test_an_unfinished_entry_is_not_used_and_old_ones_go():
    def interrupted(folder):
        (folder / "file").write_bytes(b"con")
        raise Cancelled

    for _ in range(20):
        with pytest.raises(Cancelled):
            cached_entry("interrupted", b"key", interrupted)
    assert (cached_entry("interrupted", b"key", fill) / "file").read_bytes() == b"content"
    assert len(list(cache_folder("interrupted").iterdir())) < 15


def test_a_damaged_graph_changes_no_map(empty_cache):
    card, pixels = read_card(BUNDLED), [np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)]
    warm = OpenVinoBackend(BUNDLED, card, True, Progress())
    expected = warm(pixels)[0][0]
    with cached_graph(BUNDLED, card, True, Progress()).with_suffix(".bin").open("r+b") as weights:
        weights.write(bytes(2**18))
    for backend in (warm, OpenVinoBackend(BUNDLED, card, True, Progress())):
        assert np.array_equal(backend(pixels)[0][0], expected)
