"""Which device a job runs on."""

from __future__ import annotations

import ctypes
import functools
import platform
import sys

from ...core.errors import OptionError
from ...core.model_card import ModelCard


def _may_have(device: str) -> bool:
    """A cheap look first: asking torch costs seconds and most of a gigabyte."""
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


def pick_device(wanted: str) -> str:
    if wanted == "auto":
        return next((device for device in ("cuda", "mps") if _works(device)), "cpu")
    if wanted != "cpu" and not _works(wanted):
        raise OptionError(
            f"This computer has no {wanted.upper()} device that Aftermap can use; "
            "set 'Device' (--device) to auto or cpu."
        )
    return wanted


def uses_int8(card: ModelCard, device: str, exact: bool) -> bool:
    """On ARM, OpenVINO only imitates integers, slowly."""
    on_x86 = device == "cpu" and platform.machine().lower() in ("x86_64", "amd64")
    return on_x86 and card.is_convolutional and not exact
