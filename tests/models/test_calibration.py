import numpy as np
import pytest
import torch
from aftermap.models.landslide.scalar.calibration import CENTRES, EDGES, Retention, histogram, otsu_threshold, retention
from aftermap.models.landslide.scoring import segmentation_loss
from aftermap.models.landslide.tiles import Label
from aftermap.models.logits import logit
from hypothesis import given
from hypothesis import strategies as st


def between_group_variance(values, edge):
    low, high = values[values < edge], values[values > edge]
    return len(low) * len(high) * (low.mean() - high.mean()) ** 2 if len(low) and len(high) else 0


@given(st.dictionaries(st.integers(0, 999), st.integers(1, 30), min_size=2, max_size=25))
def test_otsu_agrees_with_trying_every_split(bins):
    counts = np.zeros(1000, int)
    counts[list(bins)] = list(bins.values())
    variances = np.array([between_group_variance(np.repeat(CENTRES, counts), edge) for edge in EDGES])
    # Rounding may break a tie between two real splits either way; over empty bins, the lowest edge must win.
    best = [index for index in np.flatnonzero(variances >= variances.max() * (1 - 1e-12)) if counts[index - 1]]
    assert otsu_threshold(counts) in np.clip(EDGES[best], logit(0.02), logit(0.98))


@pytest.mark.parametrize("logits", [[], [0.3] * 50, [-9, -30, -100]])
def test_a_constant_teacher_has_no_split_and_labels_nothing(logits):
    rule = retention("loc", histogram(np.array(logits)), 1)
    assert rule.threshold_logit is None
    given_labels = torch.tensor([Label.BACKGROUND, Label.BACKGROUND, Label.NODATA], dtype=torch.uint8)
    assert rule.label(torch.tensor([9.0, -9, 9]), given_labels).tolist() == [
        Label.UNMAPPED,
        Label.UNMAPPED,
        Label.NODATA,
    ]


EIGHTHS = st.integers(-64, 64).map(lambda eighths: eighths / 8)


@given(
    st.lists(st.tuples(EIGHTHS, st.integers(0, 3)), min_size=1),
    EIGHTHS,
    st.sampled_from([(1, 1), (1.5, 0.5), (0.5, 1.5)]),
)
def test_retention_labels_exactly_the_pixels_beyond_the_margins(pixels, boundary, margins):
    def expected(score, label):
        if label in (Label.UNMAPPED, Label.NODATA):
            return label
        return (
            Label.LANDSLIDE
            if score - boundary >= margins[0]
            else Label.BACKGROUND
            if boundary - score >= margins[1]
            else Label.UNMAPPED
        )

    logits, labels = zip(*pixels)
    assert Retention(boundary, *margins).label(
        torch.tensor(logits), torch.tensor(labels, dtype=torch.uint8)
    ).tolist() == [expected(*pixel) for pixel in pixels]


@pytest.mark.parametrize(
    ("method", "ratio", "margins"),
    [("loc", 3, (1, 1)), ("rsr", 3, (1.5, 0.5)), ("rsr", 0.3, (0.5, 1.5)), ("rsr", 1, (1, 1))],
)
def test_margins(method, ratio, margins):
    counts = histogram(np.array([-3, 2]))
    assert retention(method, counts, ratio) == (otsu_threshold(counts), *margins)


def test_the_dacs_control_keeps_confidence_of_nine_tenths():
    scores = torch.tensor([0.09, 0.11, 0.89, 0.91]).logit()
    labels = retention("dacs", histogram(np.array([-6, -2])), 1).label(scores, torch.zeros(4, dtype=torch.uint8))
    assert labels.tolist() == [Label.BACKGROUND, Label.UNMAPPED, Label.UNMAPPED, Label.LANDSLIDE]


def test_the_loss_ignores_padding_and_unlabelled_pixels():
    logits = torch.tensor([0.5, -0.5, 3, -3], requires_grad=True)
    segmentation_loss(
        logits, torch.tensor([Label.BACKGROUND, Label.LANDSLIDE, Label.UNMAPPED, Label.NODATA])
    ).backward()
    assert logits.grad.sign().tolist() == [1, -1, 0, 0]
