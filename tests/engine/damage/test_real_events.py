"""Floors on the bundled model's flags, on crops of real imagery that it was not trained on."""

import json
from dataclasses import replace

import numpy as np
import pytest
import shapely
from aftermap.core.provenance import Provenance
from aftermap.engine.cli import main
from aftermap.engine.damage.evaluation import in_common_metres, tally
from aftermap.engine.damage.mapping import ONE_DATE
from aftermap.engine.vector.layers import read_layer
from aftermap.recipes.data import Data
from aftermap.tests.support.real.earthquake_cases import Earthquake
from aftermap.tests.support.real.xbd_cases import (
    as_jpeg,
    is_flagged,
    is_rubble,
    rewritten,
    run_damage,
    run_pair,
    save_footprints,
)

ASSESS = "assess_damage"


@pytest.fixture(scope="module")
def city(data, tmp_path_factory):
    return Earthquake.read(Data(data, "unseen"), "kahramanmaras").cropped(400, tmp_path_factory.mktemp("city"))


@pytest.mark.parametrize("dates", [1, 2])
def test_collapsed_buildings_are_flagged_given_their_outlines(city, dates):
    outcome = (city if dates == 2 else city.after_only).given_outlines()
    assert outcome.ruins.mean() >= 0.6, outcome
    assert outcome.intact.mean() <= 0.25, outcome
    assert outcome.auc >= 0.8, outcome


@pytest.mark.parametrize("dates", [1, 2])
def test_collapsed_buildings_are_flagged_with_no_footprints(city, dates):
    outcome = (city if dates == 2 else city.after_only).without_footprints()
    assert outcome.ruins.mean() >= 0.5, outcome
    assert outcome.intact.mean() <= 0.25, outcome


def test_rubble_is_mapped_where_no_building_is_found(city):
    result = run_damage(ASSESS, None, city.post)
    heaps, buildings = (shapely.union_all(result.geometries[is_rubble(result) == kind]) for kind in (True, False))
    # A ruin that still has a shape is found as a building, so the heaps lie beside the outlines.
    assert shapely.dwithin(heaps, city.ruins.geometries, 10).sum() >= 3
    assert heaps.intersection(buildings).area < 1
    assert is_flagged(result)[is_rubble(result)].all()


def test_plain_rubble_is_flagged_in_dim_light(data):
    assert Earthquake.read(Data(data, "unseen"), "islahiye").given_outlines().ruins.mean() >= 0.07


@pytest.mark.xfail(reason="a known failure of the bundled model: see docs/models.md", strict=True)
def test_a_dim_after_image_of_another_city_shows_its_ruins(data, tmp_path):
    town = Earthquake.read(Data(data, "unseen"), "islahiye").cropped(400, tmp_path)
    assert town.given_outlines().ruins.mean() >= 0.5
    assert town.without_footprints().buildings.mean() <= 0.5


@pytest.mark.parametrize("date", ["pre", "post", "alone"])
def test_a_black_and_white_image_shows_the_ruins_too(city, tmp_path, date):
    name = "pre" if date == "pre" else "post"
    grey = rewritten(getattr(city, name), tmp_path / "grey.tif", lambda rgb: rgb.sum(2, np.uint16, keepdims=True))
    outcome = replace(city.after_only if date == "alone" else city, **{name: grey}).given_outlines()
    assert outcome.ruins.mean() >= 0.5, outcome
    assert outcome.intact.mean() <= 0.3, outcome


def test_the_command_takes_one_image_and_its_result_says_so(city, run, tmp_path, capsys):
    assert main(["damage", str(city.post), "-o", str(tmp_path / "command.gpkg")]) == 0
    assert json.loads(capsys.readouterr().out)["destroyed"] > 0
    result = run(ASSESS, post=city.post, output=tmp_path / "job.gpkg", adapt=True)
    assert ONE_DATE in Provenance.parse(result.provenance).warnings


def test_a_flattened_ward_with_no_footprints_is_counted_from_one_image(city, run, tmp_path):
    lone = save_footprints(city.ruins.take([0]), tmp_path / "lone.gpkg")
    run(ASSESS, post=city.post, footprints=lone, output=tmp_path / "out.gpkg")
    result = read_layer(str(tmp_path / "out.gpkg"), "buildings")
    assert is_rubble(result).any()
    flagged = shapely.union_all(result.geometries[is_flagged(result)])
    assert shapely.intersects(flagged, shapely.centroid(city.ruins.geometries)).mean() >= 0.4


@pytest.mark.parametrize("change", [as_jpeg, lambda rgb: (rgb * 0.15 + 1).astype(np.uint8)], ids=["JPEG", "darkness"])
def test_compression_and_darkness_are_not_damage(data, tmp_path, change):
    pairs = [pair for pair in Data(data, "val").xbd_pairs() if pair.event == "mexico-earthquake" and len(pair.kinds)]
    pair = max(pairs, key=lambda pair: len(pair.kinds))
    plain, changed = (
        run_pair(ASSESS, replace(pair, post=post), True).figures
        for post in (pair.post, rewritten(pair.post, tmp_path / "changed.tif", change))
    )
    assert changed["compared"] >= 0.95 * plain["compared"]
    assert changed["intact_flagged"] <= plain["intact_flagged"] + 0.05


def test_another_season_is_not_damage(data):
    results = [run_damage(ASSESS, *pair) for pair in Data(data, "val").unchanged_pairs()[::4]]
    assert np.concatenate([is_flagged(each) for each in results]).mean() <= 0.05


def test_glitter_on_a_lake_is_not_rubble(data):
    assert is_rubble(run_damage(ASSESS, *Data(data, "val").unchanged_pairs()[11])).sum() <= 2


def test_the_buildings_of_a_dense_town_come_apart(data):
    ((image, buildings),) = Data(data, "unseen").drone_sites().items()
    intact = buildings._replace(fields={"subtype": np.full(len(buildings.geometries), "no-damage")})
    figures = tally(*in_common_metres(run_damage(ASSESS, None, image), intact)).figures
    assert figures["building_f1"] >= 0.7
    assert figures["building_count_f1"] >= 0.3
    assert figures["intact_flagged"] <= 0.1
