import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from aftermap.core.errors import ModelError, OptionError
from aftermap.core.model_card import read_card
from aftermap.core.progress import Progress
from aftermap.models.landslide.network import Segmenter, load_segmenter, save_segmenter
from aftermap.models.landslide.scoring import tile_logits
from aftermap.models.runtime.backends import TorchBackend
from aftermap.models.runtime.devices import pick_device, uses_int8
from aftermap.models.runtime.runners import Runner, load_runner
from aftermap.tests.support.scenery import landslide_scene
from aftermap.tests.support.town import town_pair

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
@pytest.mark.parametrize("gain", [1, 1e5], ids=["as it is", "past the range of float16"])
def test_half_precision_agrees_with_full(tmp_path, device, gain):
    if not PRESENT[device]:
        pytest.skip(f"no {device} device")
    card, rgb = read_card(BUNDLED), landslide_scene(512)[0][::2, ::2].copy()
    network = load_segmenter(BUNDLED, card)
    with torch.no_grad():
        network.body.mixers[-2][1].weight *= gain
    save_segmenter(tmp_path, card, network)
    full, half = (Runner(TorchBackend(tmp_path, card, device, exact), card)(rgb)[0] for exact in (True, False))
    assert np.abs(half - full).mean() < 0.02 * full.std()


@pytest.mark.parametrize("device", PRESENT)
def test_each_device_grades_a_pair_as_plain_torch_does(device):
    if not PRESENT[device]:
        pytest.skip(f"no {device} device")
    folder, town = BUNDLED.with_name("damage"), town_pair(512)
    card, pair = read_card(folder), np.concatenate([town.before, town.after], axis=2)
    plain, tuned = Runner(TorchBackend(folder, card, "cpu", True), card), load_runner(folder, card, device, Progress())
    assert device != "cpu" or ("int8" in tuned.description) == uses_int8(card, device, False)
    for expected, found in zip(plain(pair), tuned(pair), strict=True):
        assert np.corrcoef(expected.ravel(), found.ravel())[0, 1] > 0.97


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_block_of_several_windows_gives_each_windows_own_logits(tmp_path, device):
    if not PRESENT[device]:
        pytest.skip(f"no {device} device")
    card = replace(
        read_card(BUNDLED), architecture="Segformer", encoder="mit_b0", half_size_view=False
    ).with_usual_tiling()
    torch.manual_seed(0)
    save_segmenter(tmp_path, card, Segmenter(card))
    runner, rgb = Runner(TorchBackend(tmp_path, card, device, True), card), landslide_scene(896)[0][:512]
    alone = runner(rgb[:, 384:])[0][64:448, 64:448]
    assert np.abs(runner(rgb)[0][64:448, 448:832] - alone).max() < 0.05 * alone.std()


def test_the_runner_combines_the_two_views_as_training_does():
    card, rgb = read_card(BUNDLED), landslide_scene(512)[0]
    expected = tile_logits(load_segmenter(BUNDLED, card), rgb)
    assert np.abs(Runner(TorchBackend(BUNDLED, card, "cpu", True), card)(rgb)[0] - expected).mean() < 0.05


def test_auto_takes_the_best_device():
    assert pick_device("auto") == next(device for device in ("cuda", "mps", "cpu") if PRESENT[device])


@pytest.mark.parametrize(("architecture", "encoder"), [("Segformer", "mit_b0"), ("LightUnet", "tu-resnet18")])
def test_other_networks_export_faithfully(tmp_path, architecture, encoder):
    card = replace(read_card(BUNDLED), architecture=architecture, encoder=encoder).with_usual_tiling()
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
