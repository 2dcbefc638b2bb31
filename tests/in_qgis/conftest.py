import os
import subprocess

import pytest
from aftermap import classFactory
from qgis.core import QgsProcessingContext, QgsProcessingFeedback, QgsProject
from qgis.PyQt import sip

SCENES = """
import sys, cv2, numpy
from pathlib import Path
from aftermap.tools.scenery import landslide_scene
from aftermap.tools.synthetic import write_raster
folder, rgb = Path(sys.argv[1]), landslide_scene(768, seed=1)[0]
write_raster(folder / "hills.tif", rgb)
write_raster(folder / "wrong_crs.tif", rgb, crs="EPSG:2992")
write_raster(folder / "bgrn.tif", rgb[..., [2, 1, 0, 1]].astype("uint16"))
write_raster(folder / "big.tif", numpy.tile(rgb, (7, 7, 1)))
cv2.imwrite(str(folder / "picture.png"), rgb)
"""


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scènes 滑坡")
    subprocess.run([os.environ["AFTERMAP_PYTHON"], "-I", "-c", SCENES, folder], check=True, env={})
    return folder


@pytest.fixture(scope="session", autouse=True)
def plugin(qgis_processing, qgis_iface):
    plugin = classFactory(qgis_iface)
    plugin.initGui()
    yield plugin
    plugin.unload()


@pytest.fixture
def project(monkeypatch):
    # pytest-qgis's stand-in interface has no layer tree view for Processing to load results into.
    monkeypatch.setattr("processing.gui.Postprocessing.iface", None, raising=False)
    yield QgsProject.instance()
    QgsProject.instance().clear()


@pytest.fixture
def context(project):
    context = QgsProcessingContext()
    context.setProject(project)
    yield context
    # pytest lets go of the last test's fixtures only after QGIS has exited, when this would crash.
    sip.delete(context)


@pytest.fixture
def feedback():
    return QgsProcessingFeedback()
