import json
import os
import shutil
import site
import subprocess
import sys
from pathlib import Path

import cv2
import pytest
import tomllib
from aftermap.core.provenance import version
from aftermap.tests.support.synthetic import write_raster

ROOT = Path(__file__).parents[2]
COMMAND = Path(sys.executable).with_name("aftermap")
OWN_FILES = ("--no-deps", "--no-build-isolation")


def call(*arguments, **settings):
    return subprocess.run(list(map(str, arguments)), capture_output=True, text=True, **settings)


def test_the_command_maps_without_loading_torch_or_telemetry(hills, plain, tmp_path):
    done = call(
        COMMAND,
        "landslides",
        hills.path,
        "-o",
        tmp_path / "out.gpkg",
        "--device",
        "cpu",
        env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"},
    )
    assert json.loads(done.stdout)["count"] == plain.count
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "openvino" in imported
    assert not {"torch", "openvino_telemetry.main"} & imported


@pytest.mark.parametrize(
    ("name", "cause", "remedy"),
    [
        ("absent.tif", "does not exist", "check the path"),
        ("text.tif", "not a raster", "download it again"),
        ("truncated.tif", "incomplete", "download it again"),
        ("picture.png", "not georeferenced", "--gsd"),
        ("no_crs.tif", "no CRS", "assign one"),
    ],
)
def test_a_bad_raster_gets_one_sentence_and_no_output(hills, tmp_path, name, cause, remedy):
    (tmp_path / "text.tif").write_text("hello")
    (tmp_path / "truncated.tif").write_bytes(hills.path.read_bytes()[:500_000])
    cv2.imwrite(str(tmp_path / "picture.png"), hills.rgb)
    write_raster(tmp_path / "no_crs.tif", hills.rgb, crs=None)
    (tmp_path / "out").mkdir()
    done = call(COMMAND, "landslides", tmp_path / name, "-o", tmp_path / "out" / "out.gpkg")
    assert done.returncode == 1
    *log, sentence = done.stderr.splitlines()
    assert name == "truncated.tif" or not log  # That one opens, and fails further on.
    assert "Traceback" not in done.stderr
    assert cause in sentence
    assert remedy in sentence
    assert not list((tmp_path / "out").iterdir())


def test_one_version_everywhere():
    assert tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"] == version()


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_works_outside_the_checkout(hills, plain, tmp_path, monkeypatch, source):
    monkeypatch.delenv("PYTHONPATH", raising=False)  # It may lead to the checkout.
    checkout = tmp_path / "any name"
    for name in call(
        "git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT, check=True
    ).stdout.splitlines():
        if (ROOT / name).exists():
            (checkout / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, checkout / name)
    if source == "wheel":
        call(sys.executable, "-m", "pip", "wheel", *OWN_FILES, "-w", tmp_path, checkout, check=True)
        (package,) = tmp_path.glob("*.whl")
    else:
        for command in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-m", "test"],
        ):
            call("git", *command, cwd=checkout, check=True)
        package = f"git+{checkout.as_uri()}"
    # A new environment that borrows this one's libraries, but not its link to the checkout.
    call(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env", check=True)
    (next((tmp_path / "env").glob("lib/*/site-packages")) / "libraries.pth").write_text(site.getsitepackages()[0])
    python = tmp_path / "env" / "bin" / "python"
    call(python, "-m", "pip", "install", *OWN_FILES, "--ignore-installed", package, check=True)
    shutil.rmtree(checkout)
    assert str(tmp_path) in call(python, "-c", "import aftermap; print(aftermap.__file__)", cwd=tmp_path).stdout
    cold = {**os.environ, "AFTERMAP_CACHE": str(tmp_path / "cache")} if source == "wheel" else None
    done = call(python.with_name("aftermap"), "landslides", hills.path, "-o", "out.gpkg", cwd=tmp_path, env=cold)
    assert json.loads(done.stdout)["count"] == plain.count
