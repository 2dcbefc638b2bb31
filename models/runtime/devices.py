"""Which device a job runs on."""

from __future__ import annotations

import ctypes
import functools
import platform
import re
import sys
import threading

from ...core.errors import OptionError
from ...core.model_card import ModelCard

# Held for all torch work outside CUDA streams. Apple's MPS is not thread-safe, and on a CPU one model uses every core.
ONE_MODEL_AT_A_TIME = threading.RLock()
GPU_IS_FULL = "The GPU has too little free memory; close other programs, or set 'Device' (--device) to cpu."


def gpu_is_full(error: BaseException) -> bool:
    """Tell whether torch failed for lack of GPU memory. MPS, cuBLAS and cuDNN raise a plain RuntimeError."""
    pattern = r"OutOfMemoryError|out of memory|_ALLOC_FAILED|ALLOCATION_FAILED|Invalid buffer size"
    return isinstance(error, RuntimeError) and bool(re.search(pattern, f"{type(error).__name__} {error}"))


def _may_have(device: str) -> bool:
    """Look for the device's driver. Asking torch costs seconds and most of a gigabyte."""
    if device == "mps":
        return sys.platform == "darwin" and platform.machine() == "arm64"
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


@functools.cache
def _works(device: str) -> bool:
    if not _may_have(device):
        return False
    import torch

    try:
        # A card can be visible and still be too old for this build of torch.
        return bool(torch.ones(1, device=device).add(1).item())
    except (RuntimeError, AssertionError):
        return False


def limit_to_free_memory() -> None:
    """Make torch fail when an NVIDIA card is full. Windows would spill to RAM instead, and run many times slower."""
    import torch

    for index in range(torch.cuda.device_count()):
        free, total = torch.cuda.mem_get_info(index)
        torch.cuda.set_per_process_memory_fraction(0.95 * (free + torch.cuda.memory_reserved(index)) / total, index)


def pick_device(wanted: str) -> str:
    """Return "cuda", "mps" or "cpu" for the user's choice, which may be "auto"."""
    if wanted == "auto":
        wanted = next((device for device in ("cuda", "mps") if _works(device)), "cpu")
    if wanted != "cpu" and not _works(wanted):
        raise OptionError(
            f"This computer has no {wanted.upper()} device that Aftermap can use, or its memory is full; "
            "set 'Device' (--device) to auto or cpu."
        )
    if wanted == "cuda" and sys.platform == "win32":
        limit_to_free_memory()
    return wanted


def uses_int8(card: ModelCard, device: str, exact: bool) -> bool:
    """Tell whether the network runs quantised. On ARM, OpenVINO only emulates int8, slowly."""
    on_x86 = device == "cpu" and platform.machine().lower() in ("x86_64", "amd64")
    return on_x86 and card.is_convolutional and not exact
