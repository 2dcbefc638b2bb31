import numpy as np
import pytest
import shapely
import shapely.affinity
from aftermap.core.jobs.damage import BUNDLED_MODEL
from aftermap.core.model_card import read_card
from aftermap.engine.damage.finders import same_buildings
from aftermap.engine.damage.instances import as_instances, as_polygons
from aftermap.engine.damage.outlines import regularize_outlines
from aftermap.engine.raster.grid import Box
from aftermap.engine.vector.layers import rasterize_box
from aftermap.models.damage.shift import estimate_shift
from aftermap.models.damage.siamese.stages import PairStages
from aftermap.models.damage.stages import View
from aftermap.tests.support.town import town_pair
from hypothesis import given
from hypothesis import strategies as st

WINDOW = Box(-7, 11, 121, 139)
ELL = shapely.Polygon([(30, 50), (80, 50), (80, 70), (55, 70), (55, 95), (30, 95)])


@given(st.integers(0, 10**6))
def test_masks_agree_with_gdal_and_their_outlines_give_them_back(seed):
    rng = np.random.default_rng(seed)
    polygon = shapely.union_all(shapely.buffer(shapely.linestrings(rng.uniform(-20, 150, (6, 2))), rng.uniform(3, 9)))
    (patch,) = as_instances(np.array([polygon]), WINDOW)
    truth = rasterize_box(shapely.STRtree([polygon]), WINDOW)
    assert np.array_equal(patch.mask, truth[patch.place])
    assert patch.mask.sum() == truth.sum()
    outlines = as_polygons([patch], WINDOW)
    assert outlines[0].is_valid
    assert not (rasterize_box(shapely.STRtree(outlines), WINDOW) & ~truth).any()
    assert shapely.is_valid(regularize_outlines(outlines)).all()


@pytest.mark.parametrize("angle", [0, 17, 45, 71])
def test_a_stepped_outline_gets_straight_walls_and_square_corners(angle):
    house = shapely.affinity.rotate(ELL, angle)
    (regular,) = regularize_outlines(as_polygons(as_instances(np.array([house]), WINDOW), WINDOW))
    assert len(regular.exterior.coords) == 7
    assert regular.symmetric_difference(house).area < 0.08 * house.area


def test_touching_roofs_come_apart_and_nodata_is_no_roof():
    roofs = np.full((2, 64, 64), -5, np.float32)
    roofs[0, 10:30, 10:50] = roofs[1, 12:28, 12:28] = roofs[1, 12:28, 32:48] = 5
    view = View(*np.full((2, 64, 64, 3), 90, np.uint8))
    view.before[40:], roofs[:, 45:] = 0, 5
    assert [patch.box for patch in PairStages(lambda _: [roofs], read_card(BUNDLED_MODEL)).find(view)] == [
        (10, 10, 30, 30),
        (30, 10, 50, 30),
    ]


def test_finds_of_one_building_join_but_neighbours_do_not():
    boxes = shapely.box(
        *np.array([(0, 0, 30, 20), (1, 0, 31, 20), (29, 0, 60, 20), (0, 50, 900, 90), (710, 50, 2000, 90)]).T
    )
    assert list(same_buildings(boxes, np.array([0, 1, 1, 0, 1]))) == [0, 0, 1, 2, 2]


@pytest.mark.parametrize("shift", [(0, 0), (7, -3), (-60, 45)])
def test_the_shift_is_found_whatever_the_colours(shift):
    town, valid = town_pair(640), np.ones((500, 500), bool)
    after = 255 - np.roll(town.after, shift[::-1], (0, 1))
    assert estimate_shift(town.before[70:570, 70:570], valid, after[70:570, 70:570], valid, 100, 20) == pytest.approx(
        shift, abs=0.6
    )


def test_unrelated_pictures_have_no_shift():
    first, second = np.random.default_rng(0).integers(256, size=(2, 300, 300, 3), dtype=np.uint8)
    valid = np.tri(300, dtype=bool)
    assert estimate_shift(first * valid[..., None], valid, second * valid[..., None], valid, 100, 20) is None
