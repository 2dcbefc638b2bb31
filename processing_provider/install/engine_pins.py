"""The files that make up the engine, and which build of it this computer needs."""

from __future__ import annotations

import hashlib
import platform
import shutil
import subprocess  # nosec B404
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ...core.errors import AftermapError
from ..translation import tr

PINS = Path(__file__).with_name("engine_pins.txt")
BUILDS = ("windows-cpu", "windows-cuda", "linux-cpu", "linux-cuda", "macos")
# The least that the pinned packages run on.
_DARWIN = 24  # macOS 15
_NVIDIA_DRIVER, _COMPUTE_CAPABILITY = 580, 7.5


class Pin(NamedTuple):
    source: str  # "packages", "torch/VARIANT" or "python/RELEASE"
    file: str
    size: int  # exact for "packages", an estimate otherwise
    sha256: str = ""  # PyTorch's own builds have none here, and take the one that their index states

    @property
    def project(self) -> str:
        return self.file.partition("-")[0].lower().replace("_", "-").replace(".", "-")

    @property
    def version(self) -> str:
        return self.file.split("-")[1].partition("+")[0]


def pins_for(build: str) -> list[Pin]:
    rows = [line.split() for line in PINS.read_text(encoding="utf-8").splitlines() if not line.startswith("#")]
    return [
        Pin(source, file, int(size), *sha256)
        for builds, source, file, size, *sha256 in rows
        if build in builds.split(",")
    ]


def fingerprint(build: str) -> str:
    return hashlib.sha256(repr(pins_for(build)).encode()).hexdigest()[:12]


def download_size(pins: Iterable[Pin]) -> int:
    return sum(pin.size for pin in pins)


def disk_size(pins: Iterable[Pin]) -> int:
    """Estimate the disk space that a set-up needs, for the downloads and what they unpack to."""
    return 3 * download_size(pins) + 10**9


def size_text(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def builds_here(computer: platform.uname_result | None = None) -> list[str]:
    """Return the builds that this computer can run, the best first."""
    computer = computer or platform.uname()
    # An Intel QGIS on Apple silicon calls the machine x86_64; the kernel's version tells the truth.
    if computer.system == "Darwin" and "ARM64" in computer.version and int(computer.release.split(".")[0]) >= _DARWIN:
        return ["macos"]
    # Windows on Arm runs Intel programs, as it does QGIS.
    if computer.system == "Windows" or (computer.system, computer.machine) == ("Linux", "x86_64"):
        return [f"{computer.system.lower()}-{kind}" for kind in (("cuda", "cpu") if _has_cuda_card() else ("cpu",))]
    raise AftermapError(
        tr(
            "The engine is ready-made for Windows, Linux on x86-64, and macOS 15 or later on Apple silicon. "
            "On this computer, install Aftermap's requirements.txt into a Python of your own, and choose that."
        )
    )


def _has_cuda_card() -> bool:
    program = shutil.which("nvidia-smi")
    if not program:
        return False
    try:
        cards = subprocess.check_output(  # nosec B603
            [program, "--query-gpu=driver_version,compute_cap", "--format=csv,noheader"],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=10,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        return any(
            int(driver.split(b".")[0]) >= _NVIDIA_DRIVER and float(capability) >= _COMPUTE_CAPABILITY
            for driver, capability in (card.split(b",") for card in cards.splitlines())
        )
    except (OSError, subprocess.SubprocessError, ValueError):  # A driver with no card, or too old to answer.
        return False
