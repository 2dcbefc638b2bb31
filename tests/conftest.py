import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

# The suite runs in two Pythons, QGIS's and the engine's, and each takes its own folders.
if find_spec("qgis"):
    pytest_plugins = ["aftermap.tests.support.qgis_fixtures"]
    collect_ignore = ["core", "models", "engine", "packaging", "windows"]
else:
    collect_ignore = ["processing_provider", "plugin", "windows"]

WINDOWS_RULES = sys.platform == "linux" and os.environ.get("AFTERMAP_WINDOWS_RULES") != "0"
if WINDOWS_RULES:
    import aftermap.tests.support.windows_rules.sitecustomize  # noqa: F401

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def release_0_3_0(tmp_path):
    """A folder of results and model folders that release 0.3.0 made. support/make_release_0_3_0.py wrote them."""
    shutil.unpack_archive(Path(__file__).parent / "support" / "release_0_3_0.zip", tmp_path / "0.3.0")
    return tmp_path / "0.3.0"


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("AFTERMAP_TEST_DATA")
    if not folder:
        pytest.skip("AFTERMAP_TEST_DATA does not name the labelled imagery")
    return Path(folder)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Only exported graphs outlast a session. They take seconds to make, and are named after all that decides them."""
    os.environ["AFTERMAP_CACHE"] = str(cache := tmp_path_factory.mktemp("cache"))
    if sys.platform == "linux":
        (kept := Path.home() / ".cache" / "aftermap" / "test-graphs").mkdir(parents=True, exist_ok=True)
        (cache / "graphs").symlink_to(kept)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("AFTERMAP_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def windows_rules():
    if not WINDOWS_RULES and sys.platform != "win32":
        pytest.skip("Windows' file rules are off")
