import numpy as np
import pytest
import shapely
from aftermap.core.model_card import STRIDE, Tiling
from aftermap.engine.raster.grid import Box, Grid
from aftermap.engine.vector.layers import rasterize_box
from aftermap.engine.vector.polygons import join, outline, with_rim
from aftermap.tests.support.scenery import noise
from hypothesis import given
from hypothesis import strategies as st

BOUNDS = Box(0, 0, 96, 96)


def trace(scores, block, value_of=None, area=None):
    steps = range(0, 96, block)
    cores = [Box(x, y, x + block, y + block).clipped(BOUNDS) for x in steps for y in steps]
    return join([outline(with_rim(scores, BOUNDS, core, BOUNDS), core, value_of) for core in cores], area)


@given(st.integers(0, 10**6), st.integers(5, 96), st.sampled_from([1, 3, 12]), st.sampled_from([0.01, 2, 100]))
def test_any_scores_give_valid_polygons_that_rasterise_back(seed, block, grain, steepness):
    scores = noise(np.random.default_rng(seed), 96, grain) * steepness
    polygons = trace(scores, block).polygons
    assert shapely.is_valid(polygons).all()
    wrong = rasterize_box(shapely.STRtree(polygons), BOUNDS) != (scores > 0)
    # Simplifying may carry an outline over a pixel centre that it all but touched.
    assert wrong.mean() < 0.04
    rows, columns = np.nonzero(wrong)
    assert shapely.dwithin(
        shapely.points(columns + 0.5, rows + 0.5), shapely.union_all(shapely.boundary(polygons)), 0.21
    ).all()


@given(st.integers(0, 10**6), st.integers(5, 95))
def test_a_few_scattered_patches_are_each_traced_in_place(seed, block):
    scores = np.full((96, 96), -1, np.float32)
    scores[tuple(np.random.default_rng(seed).integers(0, 96, (2, 6)))] = 2
    shapes = trace(scores, block, lambda inside: inside)
    assert (rasterize_box(shapely.STRtree(shapes.polygons), BOUNDS) == (scores > 0)).all()
    assert shapely.area(shapes.polygons).sum() < 6 * 1.5
    assert shapes.values == pytest.approx(2)


@given(st.integers(0, 10**6), st.integers(5, 95))
def test_block_size_does_not_change_the_polygons(seed, block):
    scores = noise(np.random.default_rng(seed), 96, 14) * 3
    whole, pieced = (trace(scores, size).polygons for size in (96, block))
    assert abs(len(whole) - len(pieced)) <= 1
    assert (
        shapely.union_all(whole).symmetric_difference(shapely.union_all(pieced)).area < 0.02 * shapely.area(whole).sum()
    )


def disc(radius):
    rows, columns = np.mgrid[:96, :96] + 0.5
    return (radius - np.hypot(rows - 48, columns - 48)).astype(np.float32)


def test_a_disc_over_many_blocks_is_one_round_polygon():
    (polygon,) = trace(disc(30), 16).polygons
    assert polygon.area == pytest.approx(np.pi * 30**2, rel=0.01)
    # A staircase would be 4 / pi times as long.
    assert polygon.length == pytest.approx(2 * np.pi * 30, rel=0.01)


def test_a_block_that_is_traced_in_parts_gives_whole_polygons():
    core, (rows, columns) = Box(7, 9, 1706, 910), np.mgrid[:903, :1701]
    scores = (400 - np.hypot(rows - 450, columns - 850)).astype(np.float32)
    (polygon,) = join([outline(scores, core)]).polygons
    assert polygon.area == pytest.approx(np.pi * 400**2, rel=0.002)
    assert polygon.centroid.coords[0] == pytest.approx((856.5, 458.5), abs=0.05)


@pytest.mark.parametrize("block", [32, 96])
def test_each_polygon_gets_its_own_mean_value(block):
    scores = np.full((96, 96), -3, np.float32)
    scores[10:40, 10:40], scores[10:40, 40:70], scores[60:70, 80:90] = 3, 4, 4.5
    shapes = trace(scores, block, lambda inside: inside / 5)
    assert shapes.values[np.argsort(shapely.area(shapes.polygons))] == pytest.approx([0.9, 0.7], abs=0.005)


def test_an_area_clips_exactly():
    area = shapely.Polygon([(0, 0), (96, 0), (0, 96)])
    (polygon,) = trace(disc(30), 32, area=area).polygons
    assert polygon.area == pytest.approx(np.pi * 30**2 / 2, rel=0.01)
    assert polygon.difference(area).area < 1e-9


@given(st.integers(1, 700), st.integers(1, 700), st.integers(0, 63), st.integers(0, 63), st.booleans(), st.booleans())
def test_blocks_cover_a_grid_once_with_windows_on_the_lattice(width, height, phase_x, phase_y, fixed, on_gpu):
    grid = Grid(width, height, None, 1, (phase_x, phase_y))
    covered = np.zeros((height, width), int)
    for core, window in grid.blocks(Tiling(128, 32, fixed).on("cuda" if on_gpu else "cpu")):
        covered[core.within(grid.box)] += 1
        assert core.grown(32).clipped(window) == core.grown(32)
        assert not np.any((np.array(window) + grid.phase * 2 + 32) % STRIDE)
        assert not fixed or set(window.shape) <= ({192, 320, 448, 576} if on_gpu else {192})
    assert (covered == 1).all()
