"""A model made ready for inference on a device, and kept warm between jobs."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ...core.errors import AftermapError
from ...core.model_card import STRIDE, ModelCard, fingerprint
from ...core.progress import Progress
from ..landslide.scalar.colour import add_colour_logits, correct_colours
from .backends import Backend, OpenVinoBackend, TorchBackend


@dataclass(frozen=True)
class Runner:
    backend: Backend
    card: ModelCard

    @property
    def description(self) -> str:
        return self.backend.description

    def __call__(self, pixels: np.ndarray) -> list[np.ndarray]:
        """Return the network's outputs for bytes in rows x columns x bands. Any thread may call it."""
        if self.card.task != "landslide":
            return self.backend([pixels])[0]
        rgb = correct_colours(pixels, self.card.colour_correction)
        logits = self._by_windows(rgb) if self.card.tiling.fixed else self._whole(rgb)
        return [add_colour_logits(logits, rgb, self.card.colour_model)]

    def tile_logits(self, rgb: np.ndarray) -> np.ndarray:
        """Return a segmenter's logits for a picture of any size."""
        tiling, (rows, columns) = self.card.tiling, rgb.shape[:2]
        step, halo = (tiling.block, tiling.halo) if tiling.fixed else (STRIDE, 0)
        padded = np.pad(rgb, ((halo, halo + -rows % step), (halo, halo + -columns % step), (0, 0)))
        return self(padded)[0][halo : halo + rows, halo : halo + columns]

    def one_view(self, windows: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return a segmenter's logits for windows of one size, with no half-size view or colour model."""
        answers = self.backend([correct_colours(window, self.card.colour_correction) for window in windows])
        return [_resized(logits, window) for window, (logits,) in zip(windows, answers)]

    def _whole(self, rgb: np.ndarray) -> np.ndarray:
        ((logits,),) = self.backend([rgb])
        if self.card.half_size_view:
            halved = cv2.resize(rgb, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            logits = (logits + _resized(self.backend([halved])[0][0], logits)) / 2
        return _resized(logits, rgb)

    def _by_windows(self, pixels: np.ndarray) -> np.ndarray:
        """Return the logits of a block that holds several of the network's windows, run as one batch."""
        step, halo = self.card.tiling.block, self.card.tiling.halo
        side = step + 2 * halo
        corners = itertools.product(*(range(0, length - side + 1, step) for length in pixels.shape[:2]))
        windows = {(top, left): pixels[top : top + side, left : left + side] for top, left in corners}
        windows = {corner: window for corner, window in windows.items() if len(windows) == 1 or window.any()}
        answers = self.backend(list(windows.values())) if windows else []
        logits = np.zeros(pixels.shape[:2], np.float32)
        # Outlines are traced one pixel past a block's core.
        for start, end in ((halo - 1, halo + step + 1), (halo, halo + step)):
            for (top, left), (answer,) in zip(windows, answers):
                logits[top + start : top + end, left + start : left + end] = answer[start:end, start:end]
        return logits


def _resized(logits: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Resize logits to a picture's size. On one channel, OpenCV does this fifty times faster than OpenVINO."""
    return logits if logits.shape == like.shape[:2] else cv2.resize(logits, like.shape[1::-1])


def _on_proven_gpu(folder: Path, card: ModelCard, device: str, exact: bool, progress: Progress) -> Backend:
    """Return the GPU's backend if it answers as the processor does on a small picture, and else the processor's."""
    from .quantising import MOST_ERROR, logit_error, trial_pictures

    pictures = list(trial_pictures(card, 1, card.tiling.block + 2 * card.tiling.halo if card.tiling.fixed else 128))
    (expected,) = TorchBackend(folder, card, "cpu", True)(pictures)
    try:
        backend = TorchBackend(folder, card, device, exact)
        if logit_error(expected, backend(pictures)[0]) <= MOST_ERROR:
            return backend
        fault = "its answers differ from the processor's"
    except (RuntimeError, AssertionError, AftermapError) as error:  # A torch built without CUDA asserts.
        fault = str(error).partition("\n")[0].rstrip(".")
    progress.warn(
        f"The GPU failed its check ({fault}), so the processor is used. The map is the same, but takes longer. "
        "Close other programs, or update the GPU's driver."
    )
    return OpenVinoBackend(folder, card, exact, progress)


_warm: dict[tuple[str, int, str, bool], Backend] = {}
_loading = threading.Lock()


def load_runner(folder: Path, card: ModelCard, device: str, progress: Progress, exact: bool = False) -> Runner:
    """Return a runner for the inputs that `card` lists. `exact` asks for 32-bit floats."""
    key = (fingerprint(folder), card.bands, device, exact)
    with _loading:
        if key not in _warm:
            _warm.clear()
            _warm[key] = (
                OpenVinoBackend(folder, card, exact, progress)
                if device == "cpu"
                else _on_proven_gpu(folder, card, device, exact, progress)
            )
        return Runner(_warm[key], card)
