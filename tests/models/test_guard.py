import numpy as np
import pytest
from aftermap.models.landslide.scalar.guard import Predictions, checks_after


def predictions(start, end, tta_iou):
    logits, turned = np.full(1000, -5.0), np.full(1000, -5.0)
    logits[start:end] = 5
    turned[start : start + round((end - start) * tta_iou)] = 5
    return Predictions([], logits, turned)


@pytest.mark.parametrize(
    ("adapted", "failed"),
    [
        (predictions(0, 200, 0.9), []),
        (predictions(50, 250, 0.9), ["Sure landslides kept"]),
        (predictions(0, 900, 0.9), ["Growth of the flagged area"]),
        (predictions(0, 200, 0.5), ["Gain in agreement"]),
    ],
)
def test_each_kind_of_drift_fails_its_check(adapted, failed):
    assert [check.name for check in checks_after(predictions(0, 100, 0.5), adapted) if not check.passed] == failed
