"""Which build a computer gets, and what each build holds."""

import platform
from pathlib import Path

import pytest
from aftermap.core.errors import AftermapError
from aftermap.processing_provider.install.engine_pins import BUILDS, builds_here, pins_for
from aftermap.processing_provider.worker.interpreter import python_in
from aftermap.tests.support.engine_mirror import ROOT


@pytest.mark.parametrize(
    ("system", "release", "version", "machine", "driver", "expected"),
    [
        ("Windows", "11", "", "AMD64", "exit 9", ["windows-cpu"]),
        ("Windows", "11", "", "ARM64", "exit 9", ["windows-cpu"]),
        ("Windows", "10", "", "AMD64", r"printf '581.15, 8.9\r\n'", ["windows-cuda", "windows-cpu"]),
        ("Windows", "10", "", "AMD64", "echo 552.22, 8.9", ["windows-cpu"]),
        ("Linux", "6.1", "", "x86_64", "echo 580.65.06, 6.1", ["linux-cpu"]),
        ("Linux", "6.1", "", "x86_64", "echo No devices were found", ["linux-cpu"]),
        ("Darwin", "24.1.0", "RELEASE_ARM64_T6000", "x86_64", "exit 9", ["macos"]),
        ("Darwin", "23.1.0", "RELEASE_ARM64_T6000", "arm64", "exit 9", None),
        ("Darwin", "24.1.0", "RELEASE_X86_64", "x86_64", "exit 9", None),
    ],
)
def test_each_computer_gets_its_build(card, system, release, version, machine, driver, expected):
    card(driver)
    computer = platform.uname_result(system, "", release, version, machine)
    if expected:
        assert builds_here(computer) == expected
    else:
        with pytest.raises(AftermapError, match="a Python of your own"):
            builds_here(computer)


def test_where_each_system_keeps_its_python():
    assert python_in(Path("env"), "win32") == Path("env/venv/Scripts/python.exe")
    assert python_in(Path("env"), "darwin") == Path("env/venv/bin/python")


@pytest.mark.parametrize("build", BUILDS)
def test_the_shipped_pins_are_the_tested_releases(build):
    pins = {pin.project: pin for pin in pins_for(build)}
    for line in (ROOT / "requirements.txt").read_text().splitlines():
        if not line.startswith("#") and ("win32" not in line or build.startswith("windows")):
            project, version = line.partition(";")[0].lower().replace("_", "-").split("==")
            assert pins[project].version == version, "run `make lock`"
    tag = {"windows": "win", "linux": "linux", "macos": "macos"}[build.partition("-")[0]]
    assert all(tag in pin.file or "none-any" in pin.file for name, pin in pins.items() if name != "cpython")
    assert all(len(pin.sha256) == 64 for pin in pins.values() if not pin.source.startswith("torch/"))
    assert ("nvidia-cublas" in pins or "+cu" in pins["torch"].file) == build.endswith("cuda")
    assert {"uv", "cpython"} < set(pins)
