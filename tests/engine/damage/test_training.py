import numpy as np
import pytest
import shapely
import transformers
from aftermap.core.errors import InputError, ModelError
from aftermap.core.jobs.damage import BUNDLED_MODEL
from aftermap.core.model_card import fingerprint, read_card
from aftermap.engine.damage.pipeline import Findings
from aftermap.engine.damage.training.labels import Labels, held_back, users_kinds, with_pseudo_labels
from aftermap.engine.vector.layers import Layer
from aftermap.models.damage.measures import auc
from aftermap.models.damage.tiles import Kind


@pytest.fixture
def train(run, tmp_path):
    def train(place, **options):
        result = run("train_damage_model", pre=place.pre, post=place.post, output=tmp_path / "model", **options)
        result.model = tmp_path / "model"
        return result

    return train


def test_users_grades_are_learnt_even_against_the_starting_model(make_town, train, assess, save_layer):
    town = make_town(640)
    red_roofs = (np.arange(len(town.houses)) * 7 % 5 == 2) | town.ruined
    grades = np.where(red_roofs, " DAMAGED ", "no_visible_damage").astype(object)
    result = train(town, footprints=save_layer(town.houses, damage_gra=grades), steps=60)
    assert (result.graded, read_card(result.model, "damage").parent[:15]) == (len(grades), "Aftermap damage")
    standing = ~town.ruined
    before = auc(assess(town, footprints=town.footprints).scores[standing], red_roofs[standing])
    for job in ("assess_damage", "detect_damage_ubdd"):
        after = assess(town, job, footprints=town.footprints, model=result.model)
        assert auc(after.scores[standing], red_roofs[standing]) > max(0.9, before)
    assert "Adaptor" in after.provenance
    (result.model / "adaptor.safetensors").write_bytes(b"cut")
    with pytest.raises(ModelError, match=r"adaptor\.safetensors is damaged"):
        assess(town, "detect_damage_ubdd", model=result.model)


def test_a_model_that_is_worse_on_the_held_back_grades_is_not_handed_over(make_town, train, save_layer):
    town = make_town(640)
    # The grades that it trains on say that every house is damaged. Those that are held back tell the truth.
    held = held_back(
        shapely.transform(town.houses, lambda points: points * (1, -1)), np.full(len(town.houses), Kind.INTACT)
    )
    grades = np.full(len(town.houses), "Damaged", object)
    grades[held] = town.grades[held]
    result = train(town, footprints=save_layer(town.houses, damage_gra=grades), steps=2)
    assert (result.improved, "The trained model is worse" in result.log) == (0, True)
    assert fingerprint(result.model) == fingerprint(BUNDLED_MODEL)


def test_with_no_labels_it_teaches_itself_and_an_adaptor(make_town, train, assess):
    town = make_town(768)
    result = train(town, scorer="change", steps=4)
    assert (result.graded, "Self-training on" in result.log) == (0, True)
    assert 0.09 * len(town.houses) < result.pseudo_labelled < 0.15 * len(town.houses)
    graded = assess(town, "detect_damage_ubdd", footprints=town.footprints, add_missing=False, model=result.model)
    assert "dinov2" in graded.provenance
    assert list(graded.flagged) == list(town.ruined)


def test_a_detr_student_is_trained_saved_and_used(town, train, assess):
    result = train(town, footprints=town.footprints, student="detr", steps=2)
    assert read_card(result.model).architecture == "DETR"
    assert transformers.AutoConfig.from_pretrained(result.model / "detector.json").id2label == {0: "building"}
    extent = town.houses[0].buffer(5).bounds
    found = assess(town, "detect_damage_ubdd", model=result.model, outliner="none", box_threshold=0, extent=extent)
    assert "Model: model" in found.provenance
    assert found.count > 0


def test_too_few_buildings_are_refused(hamlet, train, save_layer):
    with pytest.raises(InputError, match="too few to learn from"):
        train(hamlet, footprints=save_layer(hamlet.houses[:3]))


def test_unreviewed_automatic_grades_are_not_labels():
    fields = {
        "DAMAGE_GRA": np.array(["Destroyed", "Destroyed", None, "No visible damage"], object),
        "Reviewed": np.array([1, 0, 1, 1]),
    }
    assert list(users_kinds(Layer(np.full(4, None), fields, None), None)) == [
        Kind.DESTROYED,
        Kind.UNGRADED,
        Kind.UNGRADED,
        Kind.INTACT,
    ]


def test_pseudo_labels_are_the_surest_tenth_of_each_class_and_spare_true_ones():
    logits, kinds = np.r_[np.linspace(-9, -1, 41), np.linspace(1, 9, 20)], np.full(61, Kind.UNGRADED)
    kinds[0] = Kind.DAMAGED
    labelled = with_pseudo_labels(kinds, logits, np.zeros(61, bool), kinds == Kind.UNGRADED)
    assert (list(np.flatnonzero(labelled == Kind.INTACT)), list(np.flatnonzero(labelled == Kind.DAMAGED))) == (
        [1, 2, 3, 4],
        [0, 59, 60],
    )


def test_self_training_takes_the_students_surest_boxes_and_keeps_trusted_footprints():
    boxes = shapely.box(np.arange(4) * 20, 0, np.arange(4) * 20 + 10, 10)
    labels = Labels(boxes[:2], np.array([Kind.INTACT, Kind.DESTROYED]))
    found = Findings(boxes[1:], np.array([0.9, 0.9, 0.6]), {}, np.full(3, "found"))
    own, both = (labels.with_surest(found, 0.8, trusted) for trusted in (False, True))
    assert (list(own.buildings), list(own.kinds)) == (list(boxes[1:3]), [Kind.DESTROYED, Kind.UNGRADED])
    assert list(both.buildings) == [boxes[2], boxes[0], boxes[1]]
    assert labels.with_surest(found, 0.95, False) is None
