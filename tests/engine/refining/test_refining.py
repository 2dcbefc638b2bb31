import shutil
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pyogrio
import pytest
import shapely
from aftermap.core.errors import InputError, OptionError, OutputError
from aftermap.core.products import BUILDINGS, LANDSLIDES
from aftermap.core.progress import Progress
from aftermap.core.result_store import REJECTED
from aftermap.engine.results.reading import read_result
from aftermap.tests.support.results.made_results import editing, save_result, square
from aftermap.tests.support.scenery import landslide_scene
from aftermap.tests.support.synthetic import mask_polygons, placed, write_raster

COUNT = 400


def flagged(result):
    return np.isin(result.layer.fields["damage_gra"], ["Destroyed", "Damaged", "Possibly damaged"])


def rows_of(path, layer, where):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(f"SELECT * FROM {layer} WHERE {where}").fetchall()


def made_town(path, model_is_right, verdicts=50, told="Damaged"):
    """Damage shows in the first feature. Unless it is right, the model flags a tenth of the buildings at random."""
    rng = np.random.default_rng(0)
    damaged = rng.random(COUNT) < 0.4
    features = rng.normal(size=(COUNT, 4)) + np.outer(damaged, [4, 0, 0, 0])
    scores = np.where(damaged, 0.8, 0.2) if model_is_right else rng.beta(1, 3, COUNT).round(5)
    save_result(
        path,
        BUILDINGS,
        square(*np.multiply(np.divmod(np.arange(COUNT), 20), 30)),
        scores,
        square(0, 0, 600),
        None,
        features,
    )
    with editing(path, BUILDINGS) as layer:
        for row in np.argsort(read_result(str(path)).layer.fields["aft_queue"])[:verdicts]:
            layer.set(row + 1, reviewed=1, reviewer="A", damage_gra=told if damaged[row] else "No visible damage")
    return SimpleNamespace(path=path, damaged=damaged, before=read_result(str(path)))


@pytest.fixture
def town(tmp_path):
    return made_town(tmp_path / "town.gpkg", model_is_right=False)


def test_a_few_verdicts_mend_the_rest_and_stay_as_they_are(town, run, tmp_path):
    verdicts = rows_of(town.path, "buildings", "reviewed")
    figures = run("refine_result", input=town.path, output=tmp_path / "out.gpkg")
    after, unseen = read_result(str(tmp_path / "out.gpkg")), ~town.before.reviewed
    assert np.mean((flagged(town.before) == town.damaged)[unseen]) < 0.65
    assert np.mean((flagged(after) == town.damaged)[unseen]) > 0.85
    assert (figures.improved, figures.verdicts, figures.errors_after < figures.errors_before - 0.2) == (1, 50, True)
    assert rows_of(tmp_path / "out.gpkg", "buildings", "reviewed") == verdicts
    # The model's new grades are not taken for a person's.
    assert (list(after.reviewed), list(after.ids)) == (list(town.before.reviewed), list(town.before.ids))
    assert list(after.layer.fields["dmg_score"][unseen] >= 0.5) == list(flagged(after)[unseen])
    assert "Refinement" in after.record.facts and after.analysed


def test_in_place_is_the_same_and_can_be_undone_around_later_verdicts(town, run, tmp_path):
    run("refine_result", input=town.path, output=tmp_path / "out.gpkg")
    run("refine_result", input=town.path, in_place=True)
    assert rows_of(town.path, "buildings", "1") == rows_of(tmp_path / "out.gpkg", "buildings", "1")
    later = np.flatnonzero(flagged(read_result(str(town.path))) & ~flagged(town.before))[0]
    with editing(town.path, BUILDINGS) as layer:
        layer.set(later + 1, reviewed=1)
    run("refine_result", input=town.path, in_place=True, undo=True)
    undone = read_result(str(town.path))
    for name in ("dmg_score", "damage_gra", "model_gra"):
        assert list(np.flatnonzero(undone.layer.fields[name] != town.before.layer.fields[name])) == [later]
    assert "Refinement" not in undone.record.facts
    with pytest.raises(InputError, match="no refinement to take back"):
        run("refine_result", input=town.path, in_place=True, undo=True)


def test_a_verdict_that_is_saved_during_the_run_is_kept(town, run):
    row = np.flatnonzero(town.damaged & ~flagged(town.before))[0] + 1

    def review_meanwhile(_):
        with editing(town.path, BUILDINGS) as layer:
            layer.set(row, reviewed=1, damage_gra="Not Analysed")

    assert run("refine_result", Progress(log=review_meanwhile), input=town.path, in_place=True).improved
    assert read_result(str(town.path)).layer.fields["damage_gra"][row - 1] == "Not Analysed"


@pytest.mark.parametrize(("model_is_right", "verdicts"), [(True, 50), (False, 3)])
def test_the_old_scores_are_kept_unless_the_new_ones_test_better(model_is_right, verdicts, run, tmp_path):
    town = made_town(tmp_path / "town.gpkg", model_is_right, verdicts)
    figures = run("refine_result", input=town.path, in_place=True)
    assert (figures.improved, figures.changed, "The map was kept" in figures.log) == (0, 0, True)
    assert list(read_result(str(town.path)).layer.fields["dmg_score"]) == list(town.before.layer.fields["dmg_score"])


def test_destroyed_is_told_from_damaged_as_the_reviewer_does(run, tmp_path):
    town = made_town(tmp_path / "town.gpkg", model_is_right=True, told="Destroyed")
    run("refine_result", input=town.path, in_place=True)
    grades = read_result(str(town.path)).layer.fields["damage_gra"]
    assert np.mean(grades[town.damaged] == "Destroyed") > 0.9
    assert set(grades[~town.damaged]) == {"No visible damage"}


def test_the_queue_asks_about_sure_buildings_as_well_as_borderline_ones(tmp_path):
    fields = made_town(tmp_path / "town.gpkg", False, 0).before.layer.fields
    margins = np.abs(fields["dmg_score"][np.argsort(fields["aft_queue"])[:40]] - 0.5)
    assert np.sum(margins < 0.06) >= 10 and np.sum(margins > 0.3) >= 5


def test_outputs_that_would_lose_work_are_refused(town, run, tmp_path):
    with pytest.raises(OptionError, match="Give an output"):
        run("refine_result", input=town.path)
    with pytest.raises(OutputError, match="also an input"):
        run("refine_result", input=town.path, output=town.path, overwrite=True)
    run("refine_result", input=town.path, output=tmp_path / "out.shp")
    with pytest.raises(OptionError, match="not a GeoPackage"):
        run("refine_result", input=tmp_path / "out.shp", in_place=True)
    assert (
        "only their scores and places"
        in run("refine_result", input=tmp_path / "out.shp", output=tmp_path / "again.gpkg").log
    )


def test_a_result_of_release_0_3_0_is_upgraded_and_gets_features_from_its_imagery(release_0_3_0, run, tmp_path):
    for name in ("buildings.gpkg", "before.tif", "after.tif"):
        shutil.copyfile(release_0_3_0 / name, tmp_path / name)
    with editing(path := tmp_path / "buildings.gpkg", BUILDINGS) as layer:
        for row in range(1, 7):
            layer.set(row, reviewed=1)
    ids = read_result(str(path)).ids
    assert "only their scores and places" not in run("refine_result", input=path, in_place=True).log
    assert list(pyogrio.read_dataframe(path, "buildings")["aft_id"]) == list(ids)
    with editing(path, BUILDINGS) as layer:
        layer.delete(7)
    upgraded = read_result(str(path))
    assert [each.id for each in upgraded.marks_of(REJECTED)] == [ids[6]]
    assert all(upgraded.stored["features"])


@pytest.fixture(scope="module")
def odd_hills(run, tmp_path_factory):
    """A mapped scene that also has 25 blue patches. The reviewer draws every third, as landslides that were missed."""
    folder, (rgb, scars) = tmp_path_factory.mktemp("odd"), landslide_scene(512, seed=1)
    rows, columns = np.indices(scars.shape)
    blue = (np.hypot(rows % 100 - 50, columns % 100 - 50) < 22) & ~scars
    rgb[blue] = rgb[blue] * (0.3, 0.6, 0.8) + (0, 0, 45)
    mapped = run(
        "map_landslides", input=write_raster(folder / "hills.tif", rgb), output=folder / "slides.gpkg", adapt=False
    )
    patches = shapely.get_parts(mask_polygons(blue, placed(0.8)))
    patches = patches[shapely.area(patches) > 300]
    with editing(folder / "slides.gpkg", LANDSLIDES) as layer:
        layer.set(1, reviewed=1)
        layer.delete(mapped.count)
        for patch in patches[::3]:
            layer.add(geom=patch)
    return SimpleNamespace(folder=folder, undrawn=shapely.union_all(np.delete(patches, slice(0, None, 3))))


def test_landslides_like_the_drawn_ones_are_found_and_that_can_be_undone(odd_hills, run, iou, tmp_path):
    path = shutil.copytree(odd_hills.folder, tmp_path / "copy") / "slides.gpkg"
    before = read_result(str(path))
    assert run("refine_result", input=path, in_place=True).improved
    after = read_result(str(path))
    was, now = (shapely.union_all(each.layer.geometries[~each.reviewed]) for each in (before, after))
    found = [each.intersection(odd_hills.undrawn).area for each in (was, now)]
    assert found[1] - found[0] > max(0.3 * odd_hills.undrawn.area, 0.8 * (now.area - was.area))
    kept = [dict(zip(each.ids[each.reviewed], each.layer.geometries[each.reviewed])) for each in (before, after)]
    assert (kept[0], after.marks_of(REJECTED)) == (kept[1], before.marks_of(REJECTED))
    assert now.intersection(shapely.union_all([*kept[0].values(), *after.shapes_of(REJECTED)])).area < 0.002 * now.area
    assert after.layer.fields["area_m2"] == pytest.approx(shapely.area(after.layer.geometries), rel=0.01)
    # The spatial index has the new rows too.
    assert len(pyogrio.read_dataframe(path, "landslides", bbox=now.buffer(500).bounds)) == len(after)
    run("refine_result", input=path, in_place=True, undo=True)
    undone = read_result(str(path))
    assert (
        undone.verdicts,
        iou(shapely.union_all(undone.layer.geometries), shapely.union_all(before.layer.geometries)) > 0.99,
    ) == (before.verdicts, True)


def test_landslides_need_their_imagery_and_keep_their_map_if_it_is_right(odd_hills, plain, hills, run, tmp_path):
    alone = shutil.copyfile(plain.output, tmp_path / "alone.gpkg")
    with editing(alone, LANDSLIDES) as layer:
        for row in range(1, 5):
            layer.set(row, reviewed=1)
    with pytest.raises(InputError, match=r"made from hills\.tif, which is not beside it"):
        run("refine_result", input=alone, in_place=True)
    figures = run("refine_result", input=alone, imagery=hills.path, in_place=True)
    assert (figures.improved, figures.changed, figures.verdicts) == (0, 0, 4)
