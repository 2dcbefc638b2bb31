"""The reader's and the writer's promises, as they hold through the toolbox."""

import os
import subprocess
from pathlib import Path

import processing
import pytest
from qgis.core import QgsProcessingException, QgsRasterLayer, QgsVectorLayer

FORMS = ["EPSG:4326", "across the antimeridian", "south-up", "control points", "BGRN, described", "8 bands, described"]
FORMS += ["BGR, tagged", "world file", "GeoPackage", "VRT mosaic", "zip", "reflectance, as measured"]
SAVE = """
import sys, numpy
from pathlib import Path
from aftermap.tests.support.forms import FORMS
from aftermap.tests.support.scenery import landslide_scene, with_cloud
from aftermap.tests.support.synthetic import write_raster
folder, rgb = Path(sys.argv[1]), landslide_scene(768, seed=1)[0]
write_raster(folder / "cloudy.tif", with_cloud(rgb, puff=400)[0])
write_raster(folder / "grey.tif", rgb[..., [1, 1, 1]])
for number, name in enumerate(sys.argv[2:]):
    (folder / str(number)).mkdir()
    print(FORMS[name].save(FORMS[name].original(rgb, 0.8), folder / str(number)))
"""


def run(image, **parameters):
    image = str(image) if isinstance(image, Path) else image
    return processing.run("aftermap:map_landslides", {"INPUT": image, "OUTPUT": "memory:", **parameters})


@pytest.fixture(scope="module")
def saved(in_engine, tmp_path_factory):
    folder = tmp_path_factory.mktemp("forms")
    return {"folder": folder, **dict(zip(FORMS, in_engine(SAVE, folder, *FORMS).splitlines()))}


@pytest.fixture(scope="module")
def plain(scenes):
    return run(scenes / "hills.tif")


@pytest.mark.parametrize("form", FORMS)
def test_a_layer_in_any_form_gives_the_same_figures(saved, plain, project, form):
    source = f"/vsizip/{saved[form]}/delivery/scene 1.tif" if form == "zip" else saved[form]
    result = run(project.addMapLayer(QgsRasterLayer(source)))
    assert result["LANDSLIDE_M2"] == pytest.approx(plain["LANDSLIDE_M2"], rel=0.03)
    assert result["ANALYSED_M2"] == pytest.approx(plain["ANALYSED_M2"], rel=0.01)


def test_cloud_is_left_out_unless_that_is_turned_off(saved, plain):
    image = saved["folder"] / "cloudy.tif"
    assert run(image)["ANALYSED_M2"] == pytest.approx(0.72 * plain["ANALYSED_M2"], rel=0.1)
    assert run(image, MASK_CLOUD=False)["ANALYSED_M2"] == plain["ANALYSED_M2"]


def test_three_equal_bands_are_refused(saved):
    with pytest.raises(QgsProcessingException, match="not a colour photograph"):
        run(saved["folder"] / "grey.tif")


def test_qgis_opens_a_geopackage_whose_writer_was_killed(scenes, tmp_path):
    path, whole = tmp_path / "project.gpkg", run(scenes / "hills.tif")
    earlier = run(scenes / "hills.tif", OUTPUT=str(path), MIN_AREA=whole["LANDSLIDE_M2"] / whole["COUNT"])
    script = Path(__file__).parents[1] / "support" / "run_with_mishap.py"
    command = [os.environ["AFTERMAP_PYTHON"], "-I", script, "SIGKILL", "transaction"]
    variables = {"TMPDIR": str(tmp_path), "AFTERMAP_CACHE": os.environ["AFTERMAP_CACHE"]}
    subprocess.run([*command, "landslides", scenes / "hills.tif", "-o", path], env=variables)
    assert path.with_name("project.gpkg-journal").exists()
    assert len(list(QgsVectorLayer(earlier["OUTPUT"]).getFeatures())) == earlier["COUNT"] > 0
    assert run(scenes / "hills.tif", OUTPUT=str(path))["COUNT"] > earlier["COUNT"]
