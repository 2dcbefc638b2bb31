"""The two ways to run a network: OpenVINO on a processor, and torch on GPUs. Any thread may call either."""

from __future__ import annotations

import functools
import queue
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ...core.errors import ModelError
from ...core.model_card import ModelCard
from ...core.progress import Progress
from .devices import ONE_MODEL_AT_A_TIME

# A generous guess for the largest supported network, in half precision.
_GPU_BYTES_A_PIXEL = 1500


class Backend(Protocol):
    description: str

    def __call__(self, windows: Sequence[np.ndarray]) -> list[list[np.ndarray]]:
        """Return the network's outputs for each window: bytes in rows x columns x bands, all of one size."""


def _finite_outputs(run: Callable[[bool], list[np.ndarray]], exact: bool) -> list[np.ndarray]:
    """Return `run(exact)`, or repeat it in 32-bit floats if it overflows. NaN would be mapped as safe ground."""
    for in_float32 in sorted({exact, True}):
        outputs = run(in_float32)
        if all(np.isfinite(output).all() for output in outputs):
            return outputs
    raise ModelError("The model's weights give values that are not numbers; train it again, or choose another model.")


class OpenVinoBackend:
    """Runs on the CPU: unless `exact`, in int8 if the graph is quantised, or in 16-bit floats if the CPU has them."""

    def __init__(self, folder: Path, card: ModelCard, exact: bool, progress: Progress) -> None:
        from .export import cached_graph
        from .quiet_openvino import compile_for_cpu, openvino

        core = openvino.Core()
        core.set_property({"ENABLE_MMAP": False})  # A warm model must not depend on the cache's files.
        graph = core.read_model(cached_graph(folder, card, exact, progress))

        @functools.cache
        def request(in_float32: bool) -> Any:
            return compile_for_cpu(graph, in_float32).create_infer_request()

        floats = request(exact).get_compiled_model().get_property("INFERENCE_PRECISION_HINT").get_type_name()
        int8 = any(step.get_type_name() == "FakeQuantize" for step in graph.get_ops())
        self.description = f"CPU (OpenVINO, {'int8' if int8 else floats})"
        self._request, self._exact, self._lock = request, exact, threading.Lock()

    def __call__(self, windows: Sequence[np.ndarray]) -> list[list[np.ndarray]]:
        inputs = [np.ascontiguousarray(window)[None] for window in windows]
        return [_finite_outputs(functools.partial(self._run, pixels), self._exact) for pixels in inputs]

    def _run(self, pixels: np.ndarray, in_float32: bool) -> list[np.ndarray]:
        with self._lock:
            return [output[0] for output in self._request(in_float32).infer(pixels, share_inputs=True).to_tuple()]


class TorchBackend:
    """Runs on a GPU. Each visible NVIDIA card has two streams, so that one copies while the other computes."""

    def __init__(self, folder: Path, card: ModelCard, device: str, exact: bool) -> None:
        import torch

        from .networks import load_on_pixels

        self._device, self._exact = device, exact or device == "mps"
        self._slots: queue.SimpleQueue[tuple[Any, str, Any]] = queue.SimpleQueue()
        self._pixels_a_batch = 0
        name, places = device.upper(), [device]
        if device == "cuda":
            places = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
            name = f"CUDA ({', '.join(map(torch.cuda.get_device_name, places))})"
            self._pixels_a_batch = min(torch.cuda.mem_get_info(place)[0] for place in places) // 2 // _GPU_BYTES_A_PIXEL
        with ONE_MODEL_AT_A_TIME:
            networks = [load_on_pixels(folder, card).to(place, memory_format=torch.channels_last) for place in places]  # type: ignore[call-overload]
        for place in places if device == "cuda" else ():
            torch.cuda.synchronize(place)  # Other streams do not wait for the weights to arrive.
        for _ in range(2 if device == "cuda" else 1):
            for network, place in zip(networks, places):
                self._slots.put((network, place, torch.cuda.Stream(place) if device == "cuda" else None))
        self.description = f"{name}, torch, {'f32' if self._exact else 'f16'}"

    def __call__(self, windows: Sequence[np.ndarray]) -> list[list[np.ndarray]]:
        from .batches import in_batches

        size = max(1, self._pixels_a_batch // windows[0][..., 0].size)
        return [outputs for batch in in_batches(self._infer, windows, size, Progress()) for outputs in batch]

    def _infer(self, windows: Sequence[np.ndarray]) -> list[list[np.ndarray]]:
        import torch

        pixels = torch.empty((len(windows), *windows[0].shape), dtype=torch.uint8, pin_memory=self._device == "cuda")
        np.stack(windows, out=pixels.numpy())
        slot = self._slots.get()
        try:
            # A network trained in bfloat16 can outgrow float16.
            outputs = _finite_outputs(functools.partial(self._run, pixels, *slot), self._exact)
        finally:
            self._slots.put(slot)
        return [list(each) for each in zip(*outputs)]

    def _run(self, pixels: Any, network: Any, place: str, stream: Any, in_float32: bool) -> list[np.ndarray]:
        import torch

        on_cuda = stream is not None
        # torch.cuda.stream(None) is not harmless: on a Mac it fails.
        turn = torch.cuda.stream(stream) if on_cuda else ONE_MODEL_AT_A_TIME
        precision = nullcontext() if in_float32 else torch.autocast(self._device, torch.float16)
        with turn, precision, torch.inference_mode():
            outputs = network(pixels.to(place, non_blocking=on_cuda))
            outputs = [output.float().contiguous().to("cpu", non_blocking=on_cuda) for output in outputs]
            if on_cuda:
                stream.synchronize()
        return [output.numpy() for output in outputs]
