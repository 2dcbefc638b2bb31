import numpy as np
import pytest
from aftermap.models.damage.measures import auc
from aftermap.models.damage.siamese.adaptation import SURE, adapt
from aftermap.models.damage.siamese.stages import OWN_CHANGE, WIDER_CHANGE
from aftermap.models.damage.stages import DAMAGE, FEATURES


def event(count=2000, lift=1.0, centre=-3.5, unseen=0):
    """A flooded district that the network hardly notices, though its features do."""
    rng = np.random.default_rng(0)
    places, values = rng.uniform(0, 1500, (count, 2)), rng.normal(size=(count, 66))
    damaged = places[:, 0] < 500
    values[:, 0] = centre + 1.7 * values[:, 0] + lift * damaged
    values[damaged, 1:] += 0.3
    values[:unseen] = np.nan
    return {DAMAGE: values[:, 0], WIDER_CHANGE: values[:, 1], OWN_CHANGE: values[:, 2:]}, places, damaged


def test_an_unsure_model_orders_better_but_flags_no_more_and_keeps_its_sure_answers():
    scores, places, damaged = event(unseen=9)
    outcome, start = adapt(scores, places), scores[DAMAGE]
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
    scores, places, _ = event(**settings)
    outcome = adapt(scores, places)
    assert (outcome.adapted, words in outcome.verdict) == (False, True)
    assert np.array_equal(outcome.logits, scores[DAMAGE])


def test_another_scorers_features_are_not_taken_for_the_pair_networks():
    scores, places, _ = event()
    outcome = adapt({DAMAGE: scores[DAMAGE], FEATURES: np.tile(scores[OWN_CHANGE], 12)}, places)
    assert (outcome.adapted, "another scorer" in outcome.verdict) == (False, True)
    assert np.array_equal(outcome.logits, scores[DAMAGE])
