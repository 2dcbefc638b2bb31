import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyogrio
import pyproj
import pytest
import shapely
from aftermap.core.jobs import JOBS
from aftermap.core.progress import Progress
from aftermap.engine.dispatch import run_job
from aftermap.engine.raster.ground import reproject
from aftermap.engine.vector.layers import read_layer
from aftermap.tests.support.scenery import landslide_scene
from aftermap.tests.support.synthetic import UTM, mask_polygons, placed, write_raster


@pytest.fixture(scope="session")
def hills(tmp_path_factory):
    rgb, scars = landslide_scene(768, seed=1)
    path = write_raster(tmp_path_factory.mktemp("hills") / "hills.tif", rgb)
    return SimpleNamespace(rgb=rgb, scars=scars, path=path, truth=mask_polygons(scars, placed(0.8)))


def open_files(folder):
    """This process's open files in a folder. Only Linux lists them."""
    files = (Path(os.path.realpath(link)) for link in Path("/proc/self/fd").glob("*"))
    return {file for file in files if file.is_relative_to(folder)}


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """Runs a job. It must close its files, even if it fails: Windows would keep them locked by a warm worker."""

    def run(name, progress=None, **options):
        log, already = [], open_files(tmp_path_factory.getbasetemp())
        try:
            result = run_job(
                JOBS[name], JOBS[name].options(**options), progress or Progress(log=log.append, warn=log.append)
            )
        finally:
            assert not open_files(tmp_path_factory.getbasetemp()) - already
        return SimpleNamespace(**result, log="\n".join(log))

    return run


@pytest.fixture(scope="session")
def mapped(run, tmp_path_factory):
    def mapped(image, **options):
        output = tmp_path_factory.mktemp("mapped") / "out.gpkg"
        result = run("map_landslides", input=image, output=output, **options)
        result.output = output
        result.layer = read_layer(str(output), "landslides")
        result.shape = shapely.union_all(result.layer.geometries)
        result.analysed = shapely.union_all(read_layer(str(output), "analysed_area").geometries)
        return result

    return mapped


@pytest.fixture(scope="session")
def plain(hills, mapped):
    return mapped(hills.path)


@pytest.fixture(scope="session")
def iou():
    return lambda first, second: first.intersection(second).area / first.union(second).area


@pytest.fixture
def save_polygons(tmp_path):
    def save(name, polygons, crs=UTM):
        geometries = reproject(np.array(list(polygons), object), pyproj.CRS(UTM), pyproj.CRS(crs))
        pyogrio.raw.write(tmp_path / name, shapely.to_wkb(geometries), [], [], geometry_type="Unknown", crs=crs)
        return tmp_path / name

    return save
