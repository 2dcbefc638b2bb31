import pytest
from aftermap.core.jobs import JOBS
from aftermap.core.products import BUILDINGS, LANDSLIDES, PRODUCTS, identify
from aftermap.core.provenance import Provenance
from aftermap.core.reviews import is_reviewed, may_be_reviewed

BOTH = [*BUILDINGS.fields, *LANDSLIDES.fields]


@pytest.mark.parametrize(
    ("named", "fields", "product"),
    [
        ("", LANDSLIDES.fields, LANDSLIDES),
        ("", BOTH, BUILDINGS),  # Open Buildings' footprints have a field called confidence.
        ("landslides", BOTH, LANDSLIDES),
        ("landslides", ["area_m2"], None),  # An analysed area has its result's record.
        ("from a later release", LANDSLIDES.fields, None),
    ],
)
def test_a_layer_is_known_by_its_record_or_else_by_its_fields(named, fields, product):
    assert identify(Provenance(named).to_text() if named else "A user's own words.", fields) is product


@pytest.mark.parametrize("product", PRODUCTS.values(), ids=PRODUCTS)
def test_a_product_names_only_what_exists(product):
    def options(job):
        return {each.name: each for each in JOBS[job].options.declared()}

    assert product.style.is_file()
    assert set(product.trainer_inputs) <= set(options(product.trainer))
    for goal in product.goals:
        assert {goal.after, goal.before} - {""} <= set(options(goal.job))
        assert options(goal.job)["output"].layer == product.name


@pytest.mark.parametrize(
    ("marks", "trusted", "kept"),
    [
        ([True, 1, 1.0, " Yes", "T"], True, True),
        ([False, 0, None, float("nan"), "", "NULL", "no"], False, False),
        (["checked on site", 2], False, True),
    ],
)
def test_an_unclear_mark_is_kept_but_not_trusted(marks, trusted, kept):
    assert {(is_reviewed(mark), may_be_reviewed(mark)) for mark in marks} == {(trusted, kept)}
