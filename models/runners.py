"""A model made ready for inference on a device, and kept warm between jobs."""

from __future__ import annotations

import threading
from pathlib import Path
from typing import Protocol

import numpy as np

from .card import ModelCard, fingerprint
from .progress import Progress


class Runner(Protocol):
    description: str

    def __call__(self, pixels: np.ndarray) -> list[np.ndarray]:
        """Bytes, rows x columns x bands, to each of the network's outputs. Any thread may call it."""


class OpenVinoRunner:
    """OpenVINO picks bfloat16 or half precision where the processor has it."""

    def __init__(self, folder: Path, card: ModelCard, progress: Progress) -> None:
        from .export import cached_graph
        from .quiet_openvino import openvino

        # One window at a time, on every core: a second in flight would cost half a gigabyte.
        settings = {"PERFORMANCE_HINT": "LATENCY", "ENABLE_CPU_PINNING": False}
        compiled = openvino.Core().compile_model(cached_graph(folder, card, progress), "CPU", settings)
        self.description = f"CPU (OpenVINO, {compiled.get_property('INFERENCE_PRECISION_HINT').get_type_name()})"
        self._request = compiled.create_infer_request()
        self._lock = threading.Lock()

    def __call__(self, pixels: np.ndarray) -> list[np.ndarray]:
        with self._lock:
            return [output[0] for output in self._request.infer(pixels[None], share_inputs=True).to_tuple()]


class TorchRunner:
    def __init__(self, folder: Path, card: ModelCard, device: str) -> None:
        import torch

        from .networks import load_on_pixels

        self._device = device
        self._network = load_on_pixels(folder, card).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._lock = threading.Lock()
        self.description = (
            f"CUDA ({torch.cuda.get_device_name()}, f16)" if device == "cuda" else f"{device.upper()} (torch, f32)"
        )

    def __call__(self, pixels: np.ndarray) -> list[np.ndarray]:
        import torch

        with (
            self._lock,
            torch.inference_mode(),
            torch.autocast(self._device, torch.float16, enabled=self._device == "cuda"),
        ):
            outputs = self._network(torch.from_numpy(pixels)[None].to(self._device))
            return [output[0].float().cpu().numpy() for output in outputs]


_warm: dict[tuple[str, str], Runner] = {}


def load_runner(folder: Path, card: ModelCard, device: str, progress: Progress) -> Runner:
    key = (fingerprint(folder), device)
    if key not in _warm:
        _warm.clear()
        _warm[key] = OpenVinoRunner(folder, card, progress) if device == "cpu" else TorchRunner(folder, card, device)
    return _warm[key]
