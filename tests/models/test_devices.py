import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from aftermap.core.errors import ModelError, OptionError
from aftermap.core.model_card import read_card
from aftermap.core.progress import Progress
from aftermap.engine.dispatch import explain
from aftermap.models.damage.ubdd.foundation import infer, load_model
from aftermap.models.landslide.network import load_segmenter, save_segmenter
from aftermap.models.runtime import runners
from aftermap.models.runtime.backends import OpenVinoBackend, TorchBackend
from aftermap.models.runtime.batches import in_batches
from aftermap.models.runtime.devices import GPU_IS_FULL, limit_to_free_memory
from aftermap.models.runtime.export import cached_graph, prepare_bundled_models

BUNDLED = Path(__file__).parents[2] / "resources" / "models" / "landslide"
PIXELS = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
FULL = [
    torch.OutOfMemoryError(),
    RuntimeError("MPS backend out of memory (MPS allocated: 9.02 GiB, other allocations: 1.2 MiB)"),
    RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
]


@pytest.fixture(scope="module")
def backend():
    return TorchBackend(BUNDLED, read_card(BUNDLED), "cpu", True)


def test_torch_runs_where_the_only_accelerator_is_apples(backend, monkeypatch):
    expected = backend([PIXELS])[0][0]
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert np.array_equal(backend([PIXELS])[0][0], expected)


def test_without_cuda_streams_a_network_waits_for_the_pretrained_models(backend):
    inside, leave = threading.Event(), threading.Event()
    with ThreadPoolExecutor() as pool:
        pool.submit(infer, lambda _: inside.set() or leave.wait(), [0], 1, "cpu", Progress())
        inside.wait()
        waiting = pool.submit(backend, [PIXELS])
        try:
            with pytest.raises(TimeoutError):
                waiting.result(1)
        finally:
            leave.set()
    assert len(waiting.result()) == 1


@pytest.mark.parametrize("error", FULL, ids=["CUDA", "MPS", "cuBLAS"])
def test_a_full_gpu_halves_the_batch_and_is_named_at_last(error):
    def room_for(most):
        def run(batch):
            if len(batch) > most:
                raise error
            return list(batch)

        return run

    assert list(in_batches(room_for(3), range(7), 8, Progress())) == [[0, 1, 2], [3, 4, 5], [6]]
    with pytest.raises(OptionError, match="too little free memory"):
        list(in_batches(room_for(0), range(7), 8, Progress()))
    assert str(explain(error, Progress())) == GPU_IS_FULL


def test_a_model_that_does_not_fit_the_gpu_is_not_called_damaged(tmp_path, monkeypatch):
    config = transformers.Dinov2Config(hidden_size=8, num_hidden_layers=1, num_attention_heads=1)
    transformers.Dinov2Model(config).save_pretrained(tmp_path)

    def no_room(*_):
        raise FULL[0]

    monkeypatch.setattr(transformers.Dinov2Model, "to", no_room)
    with pytest.raises(Exception) as caught:
        load_model(transformers.AutoModel, tmp_path, "DINOv2", ("dinov2",), "cuda", 0)
    assert str(explain(caught.value, Progress())) == GPU_IS_FULL


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no cuda device")
def test_torch_can_be_held_below_the_cards_free_memory():
    torch.cuda.empty_cache()
    limit_to_free_memory()
    free = torch.cuda.mem_get_info()[0]
    try:
        with pytest.raises(torch.OutOfMemoryError):
            torch.empty(int(0.97 * free), dtype=torch.uint8, device="cuda")
        assert torch.empty(free // 2, dtype=torch.uint8, device="cuda").numel()
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
        torch.cuda.empty_cache()


def test_openvino_repeats_an_overflow_in_32_bits(monkeypatch):
    backend = OpenVinoBackend(BUNDLED, read_card(BUNDLED), False, Progress())
    run = backend._run
    # Few processors have float16, so its overflow is put in by hand.
    monkeypatch.setattr(
        backend, "_run", lambda pixels, full: [each if full else each * np.nan for each in run(pixels, full)]
    )
    assert np.array_equal(backend([PIXELS])[0][0], run(PIXELS[None], True)[0])


def test_weights_that_give_nan_are_refused(tmp_path):
    card = read_card(BUNDLED)
    network = load_segmenter(BUNDLED, card)
    with torch.no_grad():
        for weights in network.parameters():
            weights.fill_(1e4)
    save_segmenter(tmp_path, card, network)
    with pytest.raises(ModelError, match="not numbers"):
        TorchBackend(tmp_path, card, "cpu", True)([PIXELS])


class MiscountingGpu(TorchBackend):
    """Stands in for a card with a faulty driver."""

    def __init__(self, folder, card, device, exact):
        super().__init__(folder, card, "cpu", True)
        self.fault = 0 if device == "cpu" else 5

    def __call__(self, windows):
        return [[logits + self.fault] for (logits,) in super().__call__(windows)]


@pytest.mark.parametrize(("gpu", "cause"), [(TorchBackend, "failed its check"), (MiscountingGpu, "answers differ")])
def test_a_gpu_that_fails_or_disagrees_gives_way_to_the_processor(monkeypatch, gpu, cause):
    monkeypatch.setattr(runners, "TorchBackend", gpu)
    monkeypatch.setattr(runners, "_warm", {})
    absent, warnings = "cuda" if torch.backends.mps.is_available() else "mps", []
    runner = runners.load_runner(BUNDLED, read_card(BUNDLED), absent, Progress(warn=warnings.append))
    assert runner.description.startswith("CPU (OpenVINO")
    assert cause in warnings[0]


def test_a_gpu_that_agrees_is_used(monkeypatch):
    monkeypatch.setattr(runners, "TorchBackend", lambda folder, card, *_: TorchBackend(folder, card, "cpu", True))
    monkeypatch.setattr(runners, "_warm", {})
    assert "torch" in runners.load_runner(BUNDLED, read_card(BUNDLED), "mps", Progress(warn=pytest.fail)).description


def test_prepared_models_need_no_export_on_the_first_run(empty_cache):
    prepare_bundled_models()
    for folder in (BUNDLED, BUNDLED.with_name("damage")):
        card = read_card(folder)
        for given in (card, card.given(["after"])):
            assert cached_graph(folder, given, False, Progress(log=pytest.fail)).is_file()
