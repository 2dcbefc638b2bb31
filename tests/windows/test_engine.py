"""The engine on Windows, with the pinned wheels. Every path has letters from outside Windows' code page."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from aftermap.core.errors import AftermapError, Cancelled

ROOT = Path(__file__).parents[2]
SCENES = """
import cv2, numpy
from pathlib import Path
from aftermap.tests.support.scenery import landslide_scene
from aftermap.tests.support.synthetic import placed, write_raster
from aftermap.tests.support.town import town_pair
rgb, town = landslide_scene(768, seed=1)[0], town_pair(256)
write_raster(Path("склон.tif"), rgb)
write_raster(Path("large.tif"), numpy.tile(rgb, (4, 4, 1)))
write_raster(Path("до.tif"), town.before, placed(0.5))
write_raster(Path("после.tif"), town.after, placed(0.5))
for index in range(5):
    rgb, mask = landslide_scene(128, index, 1)
    for name, pixels in (("images", rgb[..., ::-1]), ("masks", mask.astype("uint8"))):
        Path(name).mkdir(exist_ok=True)
        Path(name, f"图{index}.png").write_bytes(cv2.imencode(".png", pixels)[1].tobytes())
"""


def in_engine(engine, *arguments, cwd):
    """Run the engine's Python, with this Python's pytest after its own packages."""
    tools = Path(pytest.__file__).parents[1]
    (engine.parents[1] / "Lib/site-packages/tools.pth").write_text(f"import sys; sys.path.append({str(tools)!a})")
    done = subprocess.run([engine, *arguments], cwd=cwd, input="", capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def scenes(engine, tmp_path_factory):
    in_engine(engine, "-c", SCENES, cwd=(folder := tmp_path_factory.mktemp("снимки 滑坡")))
    return folder


def rows_in(geopackage, layer):
    with closing(sqlite3.connect(geopackage)) as database:
        return database.execute(f"SELECT count(*) FROM {layer}").fetchone()[0]


def test_the_set_up_brings_its_own_visual_cpp_runtime(engine):
    code = """
import ctypes, torch, sklearn.metrics
path = ctypes.create_unicode_buffer(999)
ctypes.windll.kernel32.GetModuleFileNameW(ctypes.c_void_p(ctypes.WinDLL("msvcp140")._handle), path, 999)
print(path.value, sklearn.metrics.f1_score([0, 1], [0, 1]))
"""
    path, score = in_engine(engine, "-c", code, cwd=ROOT).rsplit(maxsplit=1)
    assert sys.platform == "win32" and score == "1.0"
    assert Path(path).is_relative_to(os.environ["AFTERMAP_ENGINE_FOLDER"])


def test_landslides_are_mapped_twice_into_one_file(run, scenes):
    assert not os.environ["AFTERMAP_CACHE"].isascii()
    output = scenes / "оползни.gpkg"
    for _ in range(2):
        result = run("map_landslides", input=str(scenes / "склон.tif"), output=str(output))
        assert rows_in(output, "landslides") == result["count"] > 0


def test_damage_is_assessed(run, scenes):
    output = scenes / "здания.gpkg"
    result = run("assess_damage", pre=str(scenes / "до.tif"), post=str(scenes / "после.tif"), output=str(output))
    assert rows_in(output, "buildings") == result["count"] > 0


def test_an_open_output_is_refused_before_the_work(run, scenes):
    options = {"input": str(scenes / "склон.tif"), "output": str(scenes / "открыт.shp")}
    run("map_landslides", **options)
    with (scenes / "открыт.dbf").open("rb"), pytest.raises(AftermapError, match="close it"):
        run("map_landslides", cancels_at=1, **options)


def test_cancel_leaves_nothing(run, scenes, tmp_path):
    with pytest.raises(Cancelled):
        run("map_landslides", cancels_at=1, input=str(scenes / "large.tif"), output=str(tmp_path / "out.gpkg"))
    assert not list(tmp_path.iterdir())


def test_training_resumes_and_replaces_its_checkpoint(run, scenes, monkeypatch):
    monkeypatch.setattr("aftermap.processing_provider.worker.client._GRACE_SECONDS", 120)  # Wine is slow to save.
    options = {"folder": str(scenes), "gsd": 0.8, "steps": 12, "batch": 2, "crop": 64, "output": str(scenes / "модель")}
    for percent in (20, 50):
        with pytest.raises(Cancelled):
            run("train_landslide_model", cancels_at=percent, **options)
    (resumed,) = (line for line in run("train_landslide_model", **options)["log"] if line.startswith("Resuming"))
    assert int(resumed.split()[3]) >= 6
    assert (scenes / "модель/weights.safetensors").is_file()


def test_the_suites_tests_of_windows_behaviour_hold_here_too(engine):
    tests = ["tests/core/test_windows_rules.py", "tests/core/test_locks.py", "tests/models/test_hub.py"]
    chosen = "not socks and not mapped and not (rename and folder)"  # Wine allows the last two, which Windows does not.
    assert "skipped" not in in_engine(engine, "-m", "pytest", "-q", "--tb=short", "-k", chosen, *tests, cwd=ROOT)
