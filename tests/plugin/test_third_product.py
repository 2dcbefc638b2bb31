"""One new file in core/jobs gives a hazard its command, toolbox algorithm, evaluation, review and report."""

import importlib.util
import json
import os
import shutil
import subprocess
from pathlib import Path

import processing
import pytest
from aftermap.core.jobs import JOBS
from aftermap.core.products import PRODUCTS
from aftermap.plugin.run.form import RunForm
from aftermap.processing_provider.worker.client import WORKERS
from aftermap.tests.support.in_qgis.reviewing import press, read_pdf, review
from qgis.core import QgsRasterLayer, QgsVectorLayer
from qgis.PyQt import sip
from qgis.PyQt.QtCore import Qt

ROOT = Path(__file__).parents[2]
TOY = ROOT / "tests" / "support" / "toy_floods.py"
PONDS = """
import sys
from aftermap.tests.support.scenery import landslide_scene
from aftermap.tests.support.synthetic import placed, write_raster
rgb = landslide_scene(256, seed=1)[0]
rgb[20:70, 20:120] = rgb[150:200, 20:120] = 40, 90, 200
rgb[100:120, 200:220] = 40, 90, 120
write_raster(sys.argv[1], rgb, placed(1))
"""


@pytest.fixture(scope="module")
def folder(in_engine, tmp_path_factory):
    """A scene of two ponds and a murky pool, and a copy of the plugin with the toy added."""
    folder = tmp_path_factory.mktemp("toy")
    in_engine(PONDS, folder / "ponds.tif")
    shutil.copytree(ROOT, folder / "aftermap", ignore=shutil.ignore_patterns(".*", "tests", "build", "dist", "demo"))
    shutil.copy(TOY, folder / "aftermap" / "core" / "jobs" / "floods.py")
    return folder


@pytest.fixture(scope="module")
def command(folder):
    def run(*arguments):
        launch = [os.environ["AFTERMAP_PYTHON"], "-I", folder / "aftermap" / "launch.py", "engine.cli"]
        return json.loads(subprocess.check_output([*launch, *arguments], cwd=folder, env={}))

    return run


@pytest.fixture
def registered(monkeypatch, folder):
    """The toy in this QGIS and its worker too, as it would be after a restart."""
    spec = importlib.util.spec_from_file_location("aftermap.core.jobs.floods", TOY)
    spec.loader.exec_module(toy := importlib.util.module_from_spec(spec))
    monkeypatch.setitem(JOBS, toy.MAP.name, toy.MAP)
    monkeypatch.setattr("aftermap.processing_provider.worker.client.LAUNCHER", folder / "aftermap" / "launch.py")
    WORKERS.stop_idle()
    yield
    WORKERS.stop_idle()
    del PRODUCTS["floods"]


def test_it_is_under_sixty_lines():
    assert len(TOY.read_text(encoding="utf-8").splitlines()) < 60


def test_the_toolbox_runs_it_with_its_own_option(folder, command):
    settings = os.environ | {"QGIS_PLUGINPATH": str(folder), "PYTHONPATH": "", "QGIS_CUSTOM_CONFIG_PATH": str(folder)}
    subprocess.run(["qgis_process", "plugins", "enable", "aftermap"], check=True, env=settings)
    run = ["qgis_process", "--json", "run", "aftermap:map_floods", "--", "INPUT=ponds.tif", "BLUENESS=100"]
    mapped = json.loads(subprocess.check_output([*run, "OUTPUT=toolbox.gpkg"], cwd=folder, env=settings))["results"]
    assert mapped["COUNT"] == 2
    assert command("evaluate", "toolbox.gpkg", "toolbox.gpkg|layername=floods")["iou"] == pytest.approx(1)


def test_the_command_maps_it_and_qgis_reviews_and_reports_it(folder, command, registered, review_panel, project):
    assert command("floods", "ponds.tif", "-o", "command.gpkg")["count"] == 3
    image = project.addMapLayer(QgsRasterLayer(str(folder / "ponds.tif"), "ponds"))
    floods = review(review_panel, project.addMapLayer(QgsVectorLayer(f"{folder}/command.gpkg|layername=floods")))
    assert (
        review_panel.controls.feature.text().startswith("Flood, ")
        and "wetness 0.73" in review_panel.controls.feature.text()
    )
    assert review_panel.controls.reject.text().startswith("Not a flood")
    assert review_panel.controls.comparison.after.layers() == [image] and not review_panel.controls.train.isEnabled()
    press(review_panel, Qt.Key.Key_Delete, Qt.Key.Key_Return)
    report = processing.run("aftermap:situation_report", {"INPUT": floods, "OUTPUT": str(folder / "report.pdf")})
    floods.rollBack()
    text = read_pdf(report["OUTPUT"])
    assert "Flooding: situation report" in text and "2 Floods 1.0 ha Area covered" in text
    assert (
        "reviewed 1 of the 2 floods. The rest are automatic. Rejected, and left out: 1. Muddy water is missed." in text
    )


def test_the_drop_panel_offers_it(folder, registered, project, qgis_canvas):
    form = RunForm(project, qgis_canvas)
    form.show_images([project.addMapLayer(QgsRasterLayer(str(folder / "ponds.tif"), "ponds"))])
    form.goal.setCurrentText("Floods")
    assert [(run.goal.job, run.product.name) for run in form.plan().runs] == [("map_floods", "floods")]
    assert form.adapt.isHidden()
    sip.delete(form)
