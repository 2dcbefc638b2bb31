import numpy as np
import pytest
import shapely
from aftermap.core.errors import InputError

X, Y = 480_000, 3_000_000
HOUSES = shapely.box(X + 20 * np.arange(8), Y, X + 20 * np.arange(8) + 10, Y + 10)
TRUE = np.array(
    ["destroyed", "Major-Damage", "minor damage", "no-damage", " NO DAMAGE", "no-damage", "un-classified", "destroyed"],
    object,
)


def test_damage_figures_match_a_hand_count(run, save_layer, tmp_path):
    grades = [
        "Destroyed",
        "Destroyed",
        "No visible damage",
        "Possibly damaged",
        "No visible damage",
        "Not Analysed",
        "Damaged",
    ]
    result = save_layer(
        HOUSES[:7], "EPSG:4326", damage_gra=np.array(grades, object), dmg_score=[0.9, 0.8, 0.3, 0.6, 0.1, np.nan, 0.9]
    )
    figures = run(
        "evaluate", result=result, reference=save_layer(HOUSES, subtype=TRUE), report=tmp_path / "report.html"
    )
    assert (figures.compared, figures.uncompared) == (5, 2)
    assert (figures.damaged_f1, figures.destroyed_f1, figures.auc, figures.intact_flagged) == pytest.approx(
        (2 / 3, 2 / 3, 5 / 6, 1 / 2)
    )
    assert (figures.building_f1, figures.building_count_f1, figures.damaged_area_f1) == pytest.approx(
        (14 / 15, 14 / 15, 4 / 7), abs=1e-4
    )
    assert "0.833" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_jobs_own_output_can_be_scored(run, town, assess, save_layer):
    figures = run(
        "evaluate",
        result=assess(town).output,
        reference=save_layer(town.houses, state=town.grades),
        grade_field="STATE",
    )
    assert figures.damaged_f1 == 1
    assert figures.building_f1 > 0.8


@pytest.mark.parametrize(
    ("fields", "words"), [({}, "no field of grades"), ({"damage": np.arange(8)}, "does not know .'0'")]
)
def test_grades_that_cannot_be_read_are_named(run, save_layer, fields, words):
    with pytest.raises(InputError, match=words):
        run("evaluate", result=save_layer(HOUSES, damage_gra=TRUE), reference=save_layer(HOUSES, **fields))
