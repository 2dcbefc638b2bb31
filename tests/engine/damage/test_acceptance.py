import numpy as np
from aftermap.engine.damage.training.acceptance import Yardstick
from aftermap.models.damage.measures import f1
from aftermap.models.damage.tiles import Kind

RNG = np.random.default_rng(0)
DAMAGED = RNG.random(1000) < 0.6
STARTING = np.where(DAMAGED, 2.5, -2.5) + RNG.normal(0, 2, 1000)


def after_grading_the_borderline():
    graded, grades = np.argsort(np.abs(STARTING))[:100], np.full(1000, Kind.UNGRADED)
    grades[graded] = np.where(DAMAGED[graded], Kind.DAMAGED, Kind.INTACT)
    scores = {"damage": STARTING, "features": RNG.normal(size=(1000, 4))}
    return Yardstick.of(grades, graded[:20], scores, RNG.uniform(0, 2000, (1000, 2)))


def test_borderline_grades_do_not_drag_the_threshold_past_the_damage():
    yardstick = after_grading_the_borderline()
    # A student whose logits drifted upwards, and which ranks the hard intact buildings among the damaged.
    trained = STARTING + 3 + 4 * (yardstick.is_graded & ~DAMAGED & (RNG.random(1000) < 0.3))
    assert f1(trained >= yardstick.best_offset(trained), DAMAGED) > f1(STARTING >= 0, DAMAGED) - 0.02


def test_a_model_that_is_worse_on_the_grades_or_wrecks_the_rest_is_not_accepted():
    yardstick, right = after_grading_the_borderline(), np.where(DAMAGED, 1.0, -1.0)
    assert yardstick.objection(STARTING, right) is None
    assert "held-back grades wrong" in yardstick.objection(STARTING, np.where(yardstick.is_held, -right, right))
    assert "say nothing about" in yardstick.objection(STARTING, np.where(yardstick.is_graded, right, -1))
