import numpy as np
import pytest
from aftermap.models.damage.verdicts import Buildings, Posterior, Prior, correct, standardised

RNG = np.random.default_rng(0)
PLACES, FEATURES = RNG.uniform(0, 3000, (900, 2)), standardised(RNG.normal(size=(900, 8)))


def test_the_held_out_answers_are_those_of_fitting_without_each_verdict():
    known = Buildings(RNG.normal(size=40), FEATURES[:40], PLACES[:40] / 10)
    truth, prior = known.features[:, 0] + RNG.normal(0, 0.2, 40) > 0, Prior(0.3, 3, 1)
    others = [np.arange(40) != row for row in range(40)]
    refitted = [Posterior(prior, known.take(rest), truth[rest]).predict(known.take(~rest))[0][0] for rest in others]
    assert Posterior(prior, known, truth).held_out()[0] == pytest.approx(refitted, abs=0.25)


def test_one_district_where_the_network_is_wrong_mends_that_district_and_no_other():
    from_middle, logits = np.hypot(*(PLACES - 1500).T), RNG.choice([-2.0, 2.0], 900)
    rows = np.flatnonzero(from_middle < 700)[::2]
    corrected = correct(Buildings(logits, FEATURES, PLACES), rows, np.zeros(len(rows), bool)).logits
    assert (corrected[from_middle < 600] < 0).mean() > 0.95
    assert list(corrected[from_middle > 1000]) == list(logits[from_middle > 1000])


def test_borderline_verdicts_do_not_overturn_what_the_network_is_sure_of():
    logits = RNG.normal(0, 3, 900)
    rows = np.argsort(np.abs(logits))[:80]
    correction = correct(Buildings(logits, FEATURES, PLACES), rows, np.zeros(80, bool))
    assert correction.is_better and list(correction.logits[logits > 1.5]) == list(logits[logits > 1.5])


def test_verdicts_that_cannot_be_predicted_change_nothing():
    logits = RNG.normal(0, 1, 900)
    correction = correct(Buildings(logits, FEATURES, PLACES), np.arange(100), logits[:100] + RNG.normal(0, 1, 100) > 0)
    assert (correction.is_better, list(correction.logits)) == (False, list(logits))
