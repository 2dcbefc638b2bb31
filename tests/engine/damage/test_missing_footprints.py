"""Footprints that miss part of a town, lie a little off, or reach beyond the imagery."""

from types import SimpleNamespace

import numpy as np
import pandas
import pytest
import shapely
from aftermap.core.errors import OptionError
from aftermap.engine.damage.finders import Footprints, Gaps
from aftermap.engine.raster.grid import Box
from aftermap.models.damage.stages import Instance


def test_a_ward_with_no_footprints_is_added_and_marked_with_empty_fields(town, assess, save_layer):
    mapped = town.corners[..., 0].mean(axis=1) < 260
    values = {
        "osm_id": 2**62 + 1,
        "name": "house",
        "height": 3.5,
        "school": True,
        "seen": np.datetime64("2020-02-29", "ms"),
    }
    theirs = {name: np.full(mapped.sum(), value, object if name == "name" else None) for name, value in values.items()}
    result = assess(town, footprints=save_layer(town.houses[mapped], **theirs))
    added = result.origins != "footprint"
    assert list(added) == [False] * mapped.sum() + [True] * (~mapped).sum()
    rows = shapely.STRtree(result.layer.geometries).query(shapely.centroid(town.houses), "within")[1]
    assert list(result.flagged[rows]) == list(town.ruined)
    for name, value in values.items():
        assert result.layer.fields[name][0] == value
        assert list(pandas.isna(result.layer.fields[name])) == list(added)
    assert f"lack {added.sum()} building" in result.provenance


def test_blocks_far_from_any_footprint_are_searched_too(make_town, assess, save_layer):
    town = make_town(1250, seed=1)
    assert assess(town, footprints=save_layer(town.houses[:1]), exact=True).count >= 0.98 * len(town.houses)


def test_with_adding_off_that_ward_is_not_analysed(town, assess, save_layer):
    mapped = town.corners[..., 0].mean(axis=1) < 260
    result = assess(town, footprints=save_layer(town.houses[mapped]), add_missing=False)
    assert list(result.grades) == list(town.grades[mapped])
    assert not shapely.intersects(result.analysed, town.houses[~mapped]).any()
    assert shapely.contains(result.analysed.buffer(0.1), town.houses[mapped]).all()
    assert f"lack at least {(~mapped).sum()} building" in result.warnings[0]
    whole = assess(town, footprints=town.footprints, add_missing=False)
    assert (whole.analysed_m2, whole.warnings) == (pytest.approx(256**2, rel=0.01), [])


@pytest.mark.parametrize("offset", [(4, 3), (0, 13)])
def test_offset_footprints_are_not_doubled(town, assess, save_layer, offset):
    moved = shapely.transform(town.houses, lambda points: points + offset)
    assert set(assess(town, footprints=save_layer(moved)).origins) == {"footprint"}


def test_only_a_sure_house_sized_find_that_no_footprint_accounts_for_is_lacking():
    boxes = {
        "mapped": (10, 10, 40, 40),
        "next door": (50, 10, 80, 40),
        "offset": (10, 200, 40, 230),
        "shed": (200, 10, 210, 20),
        "sliver": (200, 100, 290, 105),
        "unsure": (200, 200, 230, 230),
    }
    found = [Instance.of_box(box, (300, 300), 0.7 if name == "unsure" else 1) for name, box in boxes.items()]
    footprints = Footprints(shapely.STRtree([shapely.box(*boxes["mapped"]), shapely.box(55, 200, 85, 230)]))
    assert [each.box for each in Gaps(footprints, 0.5, 0.8).among(found, Box(0, 0, 300, 300))] == [boxes["next door"]]


def test_footprints_off_the_imagery_are_left_out(town, assess, save_layer):
    far = shapely.transform(town.houses, lambda points: points + 5000)
    result = assess(town, footprints=save_layer([*far, *town.houses], number=np.arange(2 * len(far))))
    assert result.layer.fields["number"].tolist() == list(range(len(far), 2 * len(far)))
    assert f"{len(far)} footprint(s) lie off the imagery" in result.log


def test_with_no_finder_only_the_footprints_are_analysed(hamlet, assess, save_layer):
    options = {"job": "detect_damage_ubdd", "finder": "none"}
    result = assess(hamlet, footprints=save_layer(hamlet.houses[:2]), **options)
    assert (result.count, result.analysed.area) == (2, pytest.approx(shapely.area(hamlet.houses[:2]).sum()))
    assert "Aftermap damage" not in result.provenance
    with pytest.raises(OptionError, match="give footprints"):
        assess(hamlet, **options)


def test_joplins_flattened_ward_with_no_footprints_is_counted_or_not_analysed(data, assess):
    folder = data / "pairs" / "joplin"
    joplin = SimpleNamespace(pre=folder / "pre.tif", post=folder / "post.tif")
    result = assess(joplin, footprints=folder / "footprints.gpkg")
    shapes, added = result.layer.geometries, result.origins != "footprint"
    assert (result.grades[added] == "Destroyed").sum() >= 30
    shared = shapely.area(shapely.intersection(shapes[added], shapely.union_all(shapely.make_valid(shapes[~added]))))
    assert (shared / shapely.area(shapes[added])).max() < 0.1
    without = assess(joplin, footprints=folder / "footprints.gpkg", add_missing=False)
    assert without.count == (~added).sum()
    assert not shapely.intersects(without.analysed, shapely.point_on_surface(shapes[added])).any()
