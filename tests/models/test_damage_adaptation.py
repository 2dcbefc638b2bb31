import numpy as np
import pytest
from aftermap.models.damage.measures import auc
from aftermap.models.damage.siamese.adaptation import SURE, adapt
from aftermap.models.damage.siamese.stages import OWN_CHANGE, WIDER_CHANGE


def event(count=2000, lift=1.0, centre=-3.5):
    """A flooded district that the network hardly notices, though its features do."""
    rng = np.random.default_rng(0)
    places, values = rng.uniform(0, 1500, (count, 2)), rng.normal(size=(count, 99))
    damaged = places[:, 0] < 500
    values[:, 0] = centre + 1.7 * values[:, 0] + lift * damaged
    values[damaged, WIDER_CHANGE] += 0.3
    values[damaged, OWN_CHANGE] += 0.3
    return values, places, damaged


def test_an_unsure_model_orders_better_but_flags_no_more_and_keeps_its_sure_answers():
    values, places, damaged = event()
    values[:9] = np.nan
    outcome, start = adapt(values, places), values[:, 0]
    assert outcome.adapted
    assert auc(outcome.logits[9:], damaged[9:]) > auc(start[9:], damaged[9:]) + 0.15
    assert np.array_equal(np.sort(outcome.logits), np.sort(start), equal_nan=True)
    assert np.isnan(outcome.logits[:9]).all()
    assert (start >= SURE).any()
    assert np.array_equal(outcome.logits[start >= SURE], start[start >= SURE])


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"count": 100}, "too few buildings"), ({"centre": -9}, "too little damage"), ({"lift": 9}, "already sees")],
)
def test_the_starting_model_is_kept_where_adapting_could_harm(settings, words):
    values, places, _ = event(**settings)
    outcome = adapt(values, places)
    assert (outcome.adapted, words in outcome.verdict) == (False, True)
    assert np.array_equal(outcome.logits, values[:, 0])
