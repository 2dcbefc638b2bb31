"""A collapse in a large outline, and rubble that lies in none."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from aftermap.core.model_card import Collapse, Tiling
from aftermap.core.progress import Progress
from aftermap.engine.damage.config import DamageModel, PipelineConfig
from aftermap.engine.damage.finders import Footprints
from aftermap.engine.damage.inputs import PipelineInputs
from aftermap.engine.damage.pair import Pair
from aftermap.engine.damage.pipeline import Pipeline
from aftermap.engine.raster.scene import Scene
from aftermap.engine.tiling.block_runs import BlockRuns
from aftermap.models.damage.siamese.stages import PairStages
from aftermap.models.damage.stages import DAMAGE, View
from aftermap.recipes.data import Data
from aftermap.tests.support.real.xbd_cases import is_flagged, run_damage


@pytest.mark.parametrize("block", [1024, 128])
def test_one_ruin_flags_an_outline_of_many_houses_wherever_blocks_cut_it(town, block):
    houses = shapely.polygons(town.corners)
    intact = shapely.multipolygons(houses[~town.ruined])
    merged = [shapely.multipolygons([ruin, *houses[~town.ruined]]) for ruin in houses[town.ruined]]
    with Scene(str(town.pre)) as before, Scene(str(town.post)) as after:
        pair = Pair(before, after, 0.5)
        inputs = PipelineInputs(pair, pair.overlap, Footprints(shapely.STRtree([intact, *merged])))
        pipeline = Pipeline(PipelineConfig(finder="none"), inputs, DamageModel.open(None), "cpu", Progress())
        logits = pipeline.run(inputs.blocks(Tiling(block)), BlockRuns("cpu"), Progress())[0].scores[DAMAGE]
    assert logits[0] < 0
    assert (logits[1:] > 0).mean() > 0.9


def test_real_ruins_are_not_averaged_away_and_large_intact_buildings_stay_unflagged(data):
    pairs = Data(data, "val").xbd_pairs()
    grades = [pair.buildings.fields["subtype"] for pair in pairs]
    mixed = np.argmax([min((each == "destroyed").sum(), (each == "no-damage").sum()) for each in grades])
    pair, shapes = pairs[mixed], pairs[mixed].buildings.geometries
    ruins, intact = (shapes[grades[mixed] == name] for name in ("destroyed", "no-damage"))
    merged = [shapely.union_all([ruin, *intact[:8]]) for ruin in ruins[np.argsort(-shapely.area(ruins))[:10]]]
    # One run for each, since outlines that overlap so much would count as one building.
    layers = (pair.buildings._replace(geometries=np.array([each])) for each in [shapely.union_all(intact[:8]), *merged])
    flags = np.concatenate([is_flagged(run_damage("assess_damage", pair.pre, pair.post, each)) for each in layers])
    assert not flags[0]
    assert flags[1:].mean() >= 0.7

    city = max((pair for pair in pairs if pair.event == "mexico-earthquake"), key=lambda pair: len(pair.kinds))
    result = run_damage("assess_damage", city.pre, city.post, city.buildings)
    large = result.fields["area_m2"] > 500
    assert large.sum() > 20
    assert is_flagged(result)[large].mean() <= 0.05


def test_rubble_is_what_is_wide_and_belongs_to_no_roof():
    roofs, logits = np.full((2, 128, 128), -9, np.float32), np.full((2, 64, 64), -9, np.float32)
    roofs[:, 10:30, 10:30] = roofs[:, 80:100, 10:30] = 9
    logits[1, 3:17, 3:17] = 9  # the first roof's own, with its spill
    logits[1, 40:50, 15:25] = 9  # against the second roof, which stands
    logits[1, 10:12, 30:60] = 9  # a strip of 2 m
    card = replace(DamageModel.open(None).card, collapse=Collapse(rubble_logit=0.0))
    stages = PairStages(lambda _: [roofs, logits], card)
    assert [each.box for each in stages.find_rubble(View(None, np.ones((256, 256, 3), np.uint8)))] == [
        (60, 160, 100, 200)
    ]
    assert not stages.find_rubble(View(None, np.zeros((256, 256, 3), np.uint8)))
