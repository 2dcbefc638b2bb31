"""Writes the list of files that the plugin installs, from requirements.txt. It records no addresses."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from urllib.parse import unquote

import tomllib

ROOT = Path(__file__).parents[1]
PYTHON = "3.11"
# uv's two names for each system.
SYSTEMS = {
    "windows": ("x86_64-pc-windows-msvc", "windows-x86_64-none"),
    "linux": ("x86_64-manylinux_2_28", "linux-x86_64-gnu"),
    "macos": ("aarch64-apple-darwin", "macos-aarch64-none"),
}
# The package index has one build of torch for each system. PyTorch's own index has the other.
INDEX_BUILDS = {"windows": "windows-cpu", "linux": "linux-cuda", "macos": "macos"}
OTHER_BUILDS = {"windows": ("windows-cuda", "cu130"), "linux": ("linux-cpu", "cpu")}
ESTIMATED_SIZES = {"cpython": 30_000_000, "torch+cpu": 200_000_000, "torch+cu130": 2_000_000_000}
CUDA_LIBRARIES = ("nvidia_", "cuda_", "triton-")
HEADER = """\
# The files of the private engine. `make lock` writes this from requirements.txt.
# builds, source, file, bytes (an estimate unless the source is "packages"), SHA-256
"""

Row = tuple[str, str, int, str]


def uv(*arguments: str, stdin: str = "", check: bool = True) -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, "MACOSX_DEPLOYMENT_TARGET": "15.0"}
    command = [sys.executable, "-m", "uv", "--no-config", *arguments]
    result = subprocess.run(command, input=stdin, capture_output=True, text=True, env=environment)
    if check and result.returncode:
        sys.exit(result.stderr)
    return result


def wheels(platform: str) -> Iterator[Row]:
    requirements = (ROOT / "requirements.txt").read_text(encoding="utf-8") + f"\nuv=={version('uv')}\n"
    choices = ("--python-platform", platform, "--python-version", PYTHON, "--only-binary", ":all:")
    lock = tomllib.loads(uv("pip", "compile", "-", *choices, "--format", "pylock.toml", stdin=requirements).stdout)
    for package in lock["packages"]:
        # uv lists only wheels that suit the platform. The first by name is compiled, and for the oldest system.
        wheel = min(package["wheels"], key=lambda wheel: wheel["url"].rpartition("/")[2])
        yield "packages", unquote(wheel["url"].rpartition("/")[2]), wheel["size"], wheel["hashes"]["sha256"]


def standalone_python(platform: str) -> Row:
    listing = uv(
        "python", "list", "--only-downloads", "--all-platforms", "--all-arches", "--output-format", "json", PYTHON
    )
    entry = next(
        each for each in json.loads(listing.stdout) if re.fullmatch(f"cpython-[0-9.]+-{platform}", each["key"])
    )
    release, file = map(unquote, entry["url"].split("/")[-2:])
    # uv holds the checksum, and tells it only when a file fails to match.
    with tempfile.TemporaryDirectory() as mirror:
        Path(mirror, release).mkdir()
        subprocess.run(["tar", "-czf", Path(mirror, release, file), "-T", os.devnull], check=True)
        places = ("--mirror", Path(mirror).as_uri(), "--install-dir", mirror)
        refusal = uv("python", "install", "--offline", "--no-bin", *places, entry["key"], check=False).stderr
    (sha256,) = re.findall(r"Expected:\s+([0-9a-f]{64})", refusal)
    return f"python/{release}", file, ESTIMATED_SIZES["cpython"], sha256


def with_torch(variant: str, rows: list[Row]) -> Iterator[Row]:
    for row in rows:
        project, release, tags = row[1].split("-", 2)
        if project in ("torch", "torchvision"):
            size = ESTIMATED_SIZES.get(f"{project}+{variant}", row[2])
            yield f"torch/{variant}", f"{project}-{release}+{variant}-{tags}", size, ""
        elif not row[1].startswith(CUDA_LIBRARIES):
            yield row


def main() -> None:
    builds: dict[Row, list[str]] = defaultdict(list)
    for system, (wheel_platform, python_platform) in SYSTEMS.items():
        rows = [standalone_python(python_platform), *wheels(wheel_platform)]
        for row in rows:
            builds[row].append(INDEX_BUILDS[system])
        if system in OTHER_BUILDS:
            build, variant = OTHER_BUILDS[system]
            for row in with_torch(variant, rows):
                builds[row].append(build)
    # The other servers come first, so that a blocked one is found before the long wait.
    order = sorted(builds, key=lambda row: (row[0] == "packages", row[1].lower()))
    lines = [" ".join(map(str, (",".join(builds[row]), *row))).rstrip() + "\n" for row in order]
    (ROOT / "processing_provider" / "install" / "engine_pins.txt").write_text(HEADER + "".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
