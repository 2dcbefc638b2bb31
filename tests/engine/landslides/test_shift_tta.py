"""The second look, with a network whose answer depends only on the pixel and on its place in the stride."""

import numpy as np
import pytest
from aftermap.core.model_card import LIGHT_FPN, ModelCard, Tiling
from aftermap.core.progress import Progress
from aftermap.engine.landslides.shift_tta import average_with_shifted
from aftermap.engine.raster.grid import Grid
from aftermap.models.runtime.runners import Runner
from hypothesis import given
from hypothesis import strategies as st

RIPPLE = 0.3


def look(red, phase, half_size_view):
    """The error in the core and its rim, and the pixels that the network saw as a share of the window's."""
    seen = []

    def rippling(windows):
        (pixels,) = windows
        seen.append(pixels[..., 0].size)
        assert not np.any(np.array(pixels.shape[:2]) % 32)
        ripple = RIPPLE * np.sin(np.arange(pixels.shape[1]) * np.pi / 16)
        return [[(pixels[..., 0] / 16 - 8 + ripple).astype(np.float32)]]

    grid = Grid(3000, 3000, None, 1, phase)
    core, window = block = list(grid.blocks(Tiling(1024, 96, fixed=False)))[4]
    card = ModelCard("", LIGHT_FPN, "", [1], [1], half_size_view=half_size_view)
    rgb = np.zeros((*window.shape, 3), np.uint8)
    rgb[..., 0] = red(*np.indices(window.shape))
    runner = Runner(rippling, card)
    (logits,) = runner(rgb)
    average_with_shifted(logits, 0, rgb, block, runner, Progress())
    error = logits - (rgb[..., 0] / 16 - 8)
    return error[core.grown(1).within(window)], sum(seen) / window.area


def unsure_ramp(rows, columns):
    return 124 + (rows // 64 + columns // 64) % 8


@pytest.mark.parametrize("half_size_view", [False, True])
def test_plain_ground_gets_one_look(half_size_view):
    assert look(lambda *_: 0, (0, 0), half_size_view)[1] == 1 + half_size_view / 4


@given(st.integers(0, 63), st.integers(0, 63))
def test_where_all_is_unsure_the_ripple_halves_for_one_more_pass(phase_x, phase_y):
    error, work = look(unsure_ramp, (phase_x, phase_y), False)
    assert np.abs(error).max() < 0.5 * RIPPLE
    assert work < 2


def test_a_lone_unsure_patch_costs_one_cell():
    error, work = look(lambda rows, columns: 128 * ((abs(rows - 200) < 40) & (abs(columns - 200) < 40)), (0, 0), False)
    assert np.abs(error[:257, :257]).max() < 0.5 * RIPPLE < np.abs(error[257:]).max()
    assert work == pytest.approx(1 + (320 / 1216) ** 2)
