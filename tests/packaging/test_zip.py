"""The plugin site's rules, checked on the zip itself."""

import configparser
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import tomllib

ROOT = Path(__file__).parents[2]
PACKAGE = [sys.executable, "-m", "aftermap.tools.package_plugin"]
REQUIRED = {"name", "description", "about", "version", "author", "email", "repository", "tracker", "qgisminimumversion"}
PROGRAMS = (".pyc", ".pyd", ".so", ".dll", ".dylib", ".exe", ".sh", ".bat", ".cmd", ".ps1", ".whl")
PROGRAM_HEADERS = (b"#!", b"MZ", b"\x7fELF", b"\xcf\xfa\xed\xfe")


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    path = tmp_path_factory.mktemp("dist") / "aftermap.zip"
    subprocess.run([*PACKAGE, path], check=True)
    with zipfile.ZipFile(path) as opened:
        yield opened


@pytest.fixture(scope="module")
def installed(archive, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugins")
    archive.extractall(folder)
    return folder / "aftermap"


def test_one_folder_with_no_program_in_it(archive):
    for entry in archive.infolist():
        assert entry.filename.startswith("aftermap/") and "/." not in entry.filename
        assert not entry.filename.endswith(PROGRAMS) and not entry.external_attr >> 16 & 0o111
        assert not archive.read(entry).startswith(PROGRAM_HEADERS), entry.filename


def test_a_zip_over_the_limit_is_not_written(tmp_path):
    done = subprocess.run([*PACKAGE, tmp_path / "aftermap.zip", "1000"], capture_output=True, text=True)
    assert done.returncode and "the plugin site takes" in done.stderr
    assert not list(tmp_path.iterdir())


def test_the_metadata(installed):
    parser = configparser.ConfigParser()
    parser.read(installed / "metadata.txt", encoding="utf-8")
    metadata = {name: value for name, value in parser["general"].items() if value}
    assert set(metadata) >= REQUIRED and "supportsqt6" not in metadata
    assert (metadata["qgismaximumversion"], metadata["hasprocessingprovider"]) == ("4.99", "yes")
    assert (installed / metadata["icon"]).is_file()
    assert "GNU GENERAL PUBLIC LICENSE" in (installed / "LICENSE").read_text()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert metadata["version"] == project["version"]


def test_the_engine_maps_from_the_unpacked_zip(installed, tmp_path):
    subprocess.run([sys.executable, "-m", "aftermap.tests.support.synthetic", tmp_path / "scene.tif"], check=True)
    command = [sys.executable, "-B", installed / "launch.py", "engine.cli", "landslides", "scene.tif", "-o", "out.gpkg"]
    assert json.loads(subprocess.check_output(command, cwd=tmp_path))["count"] > 0


def test_bandit_finds_nothing(installed):
    scan = subprocess.run([sys.executable, "-m", "bandit", "-q", "-r", "."], cwd=installed, capture_output=True)
    assert scan.returncode == 0, (scan.stdout + scan.stderr).decode()


def test_detect_secrets_finds_nothing(installed):
    command = [sys.executable, "-m", "detect_secrets", "scan", "--all-files", "--no-verify", "."]
    assert json.loads(subprocess.check_output(command, cwd=installed))["results"] == {}
