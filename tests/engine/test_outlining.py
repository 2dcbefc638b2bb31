import json

import cv2
import numpy as np
import pytest
import shapely
from aftermap.core.jobs.outline import OUTLINE
from aftermap.core.progress import Progress
from aftermap.engine.dispatch import run_job
from aftermap.tests.support.scenery import landslide_scene

ROOFS = shapely.box(60, 40, 110, 80), shapely.box(300, 90, 340, 150)


@pytest.fixture(scope="module")
def view(tmp_path_factory):
    """Two roofs in a forest, in a view that is wider than it is high."""
    rgb = landslide_scene(400, scars=0)[0][:180].copy()
    for left, top, right, bottom in shapely.bounds(ROOFS).astype(int):
        rgb[top:bottom, left:right] = 210, 200, 190
    path = tmp_path_factory.mktemp("vue é") / "view.bmp"
    path.write_bytes(np.asarray(cv2.imencode(".bmp", rgb[..., ::-1])[1]).tobytes())
    return str(path)


def outline(view, *clicks, squared=False):
    options = OUTLINE.options(view=view, clicks=json.dumps(clicks), squared=squared)
    return shapely.from_wkt(run_job(OUTLINE, options, Progress())["outline"])


@pytest.mark.parametrize("roof", ROOFS)
def test_one_click_outlines_a_roof_and_nothing_else(view, roof):
    found = outline(view, (*roof.centroid.coords[0], True), squared=True)
    assert found.intersection(roof).area / found.union(roof).area > 0.85
    assert len(found.exterior.coords) == 5


def test_clicks_add_and_remove(view):
    first, second = ((*roof.centroid.coords[0], True) for roof in ROOFS)
    assert all(outline(view, first, second).contains(roof.centroid) for roof in ROOFS)
    forest = (200.5, 30.5, True)
    assert outline(view, forest).contains(shapely.Point(230, 60))
    assert not outline(view, forest, (230, 60, False)).contains(shapely.Point(230, 60))


def test_with_no_click_inside_there_is_no_outline(view):
    assert outline(view).is_empty and outline(view, (85, 60, False)).is_empty
