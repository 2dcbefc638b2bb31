import numpy as np
import pytest
from aftermap.models.landslide.scalar.guard import Reading, checks_after


def reading(start, end, steadiness):
    logits, askew = np.full(1000, -5.0), np.zeros(1000, bool)
    logits[start:end] = 5
    askew[start : start + round((end - start) * steadiness)] = True
    return Reading([], logits, askew)


@pytest.mark.parametrize(
    ("adapted", "failed"),
    [
        (reading(0, 200, 0.9), []),
        (reading(50, 250, 0.9), ["Sure landslides kept"]),
        (reading(0, 900, 0.9), ["Growth of the flagged area"]),
        (reading(0, 200, 0.5), ["Gain in agreement"]),
    ],
)
def test_each_kind_of_drift_fails_its_check(adapted, failed):
    assert [check.name for check in checks_after(reading(0, 100, 0.5), adapted) if not check.passed] == failed
