import numpy as np
import pytest
import shapely
from aftermap.core.errors import OptionError
from aftermap.core.model_card import Tiling
from aftermap.core.progress import Progress
from aftermap.engine.damage.config import DamageModel, PipelineConfig
from aftermap.engine.damage.finders import Footprints
from aftermap.engine.damage.inputs import PipelineInputs
from aftermap.engine.damage.pair import Pair
from aftermap.engine.damage.pipeline import Pipeline
from aftermap.engine.damage.stages import SCORERS, Stage
from aftermap.engine.raster.scene import Scene
from aftermap.engine.tiling.block_runs import BlockRuns
from aftermap.models.damage.stages import DAMAGE, DESTRUCTION

# One inside a block, one across four, and one off the image.
BOXES = [(10, 10, 30, 40), (50, 40, 90, 80), (-50, -50, -20, -20)]


@pytest.fixture
def after_alone(hamlet):
    with Scene(str(hamlet.post)) as after:
        pair = Pair(None, after, 0.5)
        yield PipelineInputs(pair, pair.overlap, Footprints(shapely.STRtree(shapely.box(*np.transpose(BOXES)))))


def test_a_new_scorer_runs_on_one_date_and_its_fields_are_means_over_whole_buildings(hamlet, after_alone, monkeypatch):
    def score(view, instances):
        colours = np.array([view.after[each.place][each.mask].mean(axis=0) for each in instances])
        return {DAMAGE: colours[:, 0], "colour": colours, "unwanted": colours}

    monkeypatch.setitem(SCORERS, "colour", Stage(lambda _: score))
    pipeline = Pipeline(
        PipelineConfig(finder="none", scorer="colour"), after_alone, DamageModel.open(None), "cpu", Progress()
    )
    scores = pipeline.run(after_alone.blocks(Tiling(64)), BlockRuns("cpu"), Progress(), ["colour"])[0].scores
    assert set(scores) == {DAMAGE, DESTRUCTION, "colour"}
    for colour, (left, top, right, bottom) in zip(scores["colour"], BOXES[:2]):
        assert colour == pytest.approx(hamlet.after[top:bottom, left:right].mean(axis=(0, 1)), abs=0.01)
    assert np.array_equal(scores[DAMAGE], scores["colour"][:, 0], equal_nan=True)
    assert np.isnan([scores[DAMAGE][2], *scores[DESTRUCTION]]).all()


@pytest.mark.parametrize("scorer", ["change", "prompts", "both"])
def test_a_stage_that_compares_dates_is_refused_without_the_earlier_one(after_alone, scorer):
    with pytest.raises(OptionError, match="needs the before image"):
        Pipeline(PipelineConfig(scorer=scorer), after_alone, DamageModel.open(None), "cpu", Progress())
