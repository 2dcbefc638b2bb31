import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from aftermap.models.backends import TorchBackend
from aftermap.models.card import read_card
from aftermap.models.devices import pick_device
from aftermap.models.errors import ModelError, OptionError
from aftermap.models.landslide.network import Segmenter, save_segmenter
from aftermap.models.progress import Progress
from aftermap.models.runners import Runner, load_runner
from aftermap.tools.scenery import landslide_scene

BUNDLED = Path(__file__).parents[2] / "resources" / "models" / "landslide"
PRESENT = {"cpu": True, "cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}


@pytest.mark.parametrize("device", PRESENT)
def test_each_device_agrees_with_plain_torch(device):
    if not PRESENT[device]:
        with pytest.raises(OptionError, match="auto or cpu"):
            pick_device(device)
        pytest.skip(f"no {device} device")
    card, rgb = read_card(BUNDLED), landslide_scene(768)[0][:640].copy()
    plain, tuned = (
        Runner(TorchBackend(BUNDLED, card, "cpu", True), card)(rgb)[0] > 0,
        load_runner(BUNDLED, card, device, Progress())(rgb)[0] > 0,
    )
    assert (plain & tuned).sum() / (plain | tuned).sum() >= 0.98


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_block_of_several_windows_gives_each_windows_own_logits(tmp_path, device):
    if not PRESENT[device]:
        pytest.skip(f"no {device} device")
    card = replace(read_card(BUNDLED), architecture="Segformer", encoder="mit_b0", half_size_view=False)
    torch.manual_seed(0)
    save_segmenter(tmp_path, card, Segmenter(card))
    runner, rgb = Runner(TorchBackend(tmp_path, card, device, True), card), landslide_scene(896)[0][:512]
    alone = runner(rgb[:, 384:])[0][64:448, 64:448]
    assert np.abs(runner(rgb)[0][64:448, 448:832] - alone).max() < 0.05 * alone.std()


def test_auto_takes_the_best_device():
    assert pick_device("auto") == next(device for device in ("cuda", "mps", "cpu") if PRESENT[device])


def test_the_papers_network_exports_faithfully(tmp_path):
    card = replace(read_card(BUNDLED), architecture="Segformer", encoder="mit_b0")
    torch.manual_seed(0)
    save_segmenter(tmp_path, card, Segmenter(card))
    rgb = landslide_scene(512)[0]
    plain, tuned = (
        Runner(TorchBackend(tmp_path, card, "cpu", True), card)(rgb),
        load_runner(tmp_path, card, "cpu", Progress())(rgb),
    )
    assert np.corrcoef(plain[0].ravel(), tuned[0].ravel())[0, 1] > 0.99


def test_the_bundled_model_is_small_and_states_its_terms():
    assert sum(file.stat().st_size for file in BUNDLED.iterdir()) <= 10_000_000
    assert "non-commercial" in read_card(BUNDLED).licence


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"format_version": 99, "new_field": 1}, "newer Aftermap"),
        ({"anchors": []}, "damaged"),
        ({"encoder": "resnet18"}, "another network"),
        ({"encoder": "hf-hub:someone/something"}, "not an encoder"),
        ({"architecture": "Nonesuch"}, "cannot be built"),
        ("weights.safetensors", "damaged"),
        ("model.json", "damaged"),
    ],
)
def test_a_broken_model_folder_is_refused_by_name(tmp_path, change, words):
    folder = shutil.copytree(BUNDLED, tmp_path / "model")
    if isinstance(change, dict):
        (folder / "model.json").write_text(json.dumps(json.loads((folder / "model.json").read_bytes()) | change))
    else:
        (folder / change).write_bytes((folder / change).read_bytes()[:200])
    with pytest.raises(ModelError, match=words):
        load_runner(folder, read_card(folder), "cpu", Progress())
