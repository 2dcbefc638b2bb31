import random
from functools import cache

import pytest
from aftermap.processing_provider.results.sample import Sampled, Ticket, draw_sample, estimate_affected


@cache
def estimate(damaged, undecided, intact, size, population):
    verdicts = [True] * damaged + [None] * undecided + [False] * intact
    return estimate_affected(
        Sampled(Ticket(number, size, population), True, verdict) for number, verdict in enumerate(verdicts, 1)
    )


@pytest.mark.parametrize(
    ("population", "damaged", "size"),
    [(60, 20, 40), (500, 5, 50), (5000, 600, 100), (200_000, 1000, 100), (900, 850, 30)],
)
def test_the_interval_covers_the_truth_in_simulation(population, damaged, size):
    """Of the rest, the last twentieth are no buildings and get rejected."""
    rng, estimates = random.Random(0), []
    for _ in range(2000):
        drawn = draw_sample(range(population), size, rng)
        hit = sum(each < damaged for each in drawn)
        rejected = sum(each >= population - (population - damaged) // 20 for each in drawn)
        estimates.append(estimate(hit, 0, size - hit - rejected, size, population))
    assert sum(each.low <= damaged <= each.high for each in estimates) / len(estimates) >= 0.945
    assert sum(each.affected for each in estimates) / len(estimates) == pytest.approx(damaged, rel=0.1)


def test_in_a_large_town_it_is_clopper_and_pearsons_interval():
    assert estimate(10, 0, 90, 100, 10**7)[:3] == pytest.approx((1e6, 490_047, 1_762_226), rel=1e-4)


def test_checking_every_building_leaves_no_doubt():
    assert estimate(7, 0, 13, 20, 20)[:3] == (7, 7, 7)


def test_an_undecided_building_may_be_either():
    undecided = estimate(10, 5, 85, 100, 5000)
    assert (undecided.low, undecided.high) == (estimate(10, 0, 90, 100, 5000).low, estimate(15, 0, 85, 100, 5000).high)


def test_an_unfinished_or_mixed_sample_gives_no_estimate():
    first = Sampled(Ticket(1, 2, 10), True, True)
    assert estimate_affected([first, Sampled(Ticket(2, 2, 10), True, False)]).affected == 5
    assert estimate_affected([first, Sampled(Ticket(2, 2, 10), False, False)]) is None
    assert estimate_affected([first, Sampled(Ticket(2, 2, 30), True, False)]) is None
    assert estimate_affected([]) is None
