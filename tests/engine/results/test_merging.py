import itertools
import shutil

import numpy as np
import pyogrio
import pytest
import shapely
from aftermap.core.errors import InputError, OutputError
from aftermap.core.products import BUILDINGS, LANDSLIDES
from aftermap.core.result_store import REJECTED
from aftermap.engine.results.merging import merge
from aftermap.engine.results.reading import read_result
from aftermap.engine.vector.layers import read_layer
from aftermap.tests.support.results.made_results import editing, save_result, square

WHOLE = square(-50, -50, 500)
ROW = square(np.arange(4) * 40, 0, 20)
GRADES = [each.name for each in BUILDINGS.grades]


@pytest.fixture
def merged(run, tmp_path):
    numbers = itertools.count()

    def merged(*inputs):
        output = tmp_path / f"merged{next(numbers)}.gpkg"
        figures = run("merge_results", inputs=inputs, output=output)
        figures.output, figures.result = output, read_result(str(output))
        figures.fields, listed = figures.result.layer.fields, read_layer(str(output), "changes").fields
        figures.changes = list(zip(listed["change"], listed["was"], listed["now"]))
        return figures

    return merged


def copy_of(path, name):
    return shutil.copyfile(path, path.with_name(f"{name}.gpkg"))


def verdict(who, hour, **more):
    return {"reviewed": 1, "reviewer": who, "rev_time": f"2023-02-09T{hour:02}:00:00Z", **more}


def test_two_reviewers_copies_hold_each_building_once_and_the_later_verdict_wins(merged, tmp_path):
    first = save_result(tmp_path / "first.gpkg", BUILDINGS, ROW, [0.1] * 4, WHOLE)
    second = copy_of(first, "second")
    with editing(first, BUILDINGS) as layer:
        layer.set(1, **verdict("A", 12, damage_gra="Damaged"))
        layer.set(2, geom=square(40, 0, 10))
        layer.delete(3)
    with editing(second, BUILDINGS) as layer:
        layer.set(1, **verdict("B", 10, damage_gra="Destroyed", rev_note="=roof's gone"))
        layer.set(2, **verdict("B", 11, damage_gra="Destroyed"))
        layer.add(geom=square(0, 100), **verdict("B", 11, damage_gra="Damaged"))
    both = merged(first, second)
    assert (both.count, both.verdicts, both.conflicts) == (4, 4, 2)
    assert list(both.fields["damage_gra"]) == ["Damaged", "Destroyed", "No visible damage", "Damaged"]
    assert (both.fields["rev_note"][0], both.fields["area_m2"][1]) == ("=roof's gone", pytest.approx(100, abs=0.2))
    assert both.changes[0] == ("conflict", "Destroyed (B, 2023-02-09T10:00:00Z)", "Damaged (A, 2023-02-09T12:00:00Z)")
    assert sorted(kind for kind, *_ in both.changes) == ["conflict", "conflict", "new", "rejected"]
    # The rejection outlives the merge, so an old copy does not bring the row back.
    assert merged(both.output, second).count == 4


def test_a_later_day_regrades_what_it_sees_and_cloud_erases_nothing(merged, tmp_path):
    moved = shapely.transform(ROW, lambda points: points + 3)
    # Mapped in the other order than they were taken.
    later = save_result(
        tmp_path / "later.gpkg", BUILDINGS, moved[:3], [0.9, np.nan, 0.9], square(0, 0, 900), "2023-02-09"
    )
    earlier = save_result(tmp_path / "earlier.gpkg", BUILDINGS, ROW, [0.1, 0.9, 0.1, 0.9], WHOLE, "2023-02-07")
    with editing(earlier, BUILDINGS) as layer:
        layer.set(3, **verdict("A", 9))
    both, ids = merged(later, earlier), read_result(str(earlier)).ids
    found = dict(zip(both.result.ids, zip(both.fields["damage_gra"], both.fields["image_date"])))
    assert [found.pop(each) for each in ids] == [
        ("Damaged", "2023-02-09"),
        ("Damaged", "2023-02-07"),
        ("No visible damage", "2023-02-07"),
        ("Damaged", "2023-02-07"),
    ]
    assert (found, [kind for kind, *_ in both.changes]) == ({}, ["recheck", "regraded"])
    assert both.analysed_m2 == pytest.approx(WHOLE.union(square(0, 0, 900)).area, rel=2e-3)


def test_landslides_follow_the_newest_clear_view(merged, tmp_path):
    shapes = [square(0, 0, 20), square(50, 0, 20), square(100, 0, 20), square(190, 0, 20), square(300, 0, 20)]
    earlier = save_result(tmp_path / "earlier.gpkg", LANDSLIDES, shapes, [0.9] * 5, WHOLE, "2023-02-07")
    with editing(earlier, LANDSLIDES) as layer:
        layer.delete(3)
    # The first has grown, the second is not seen, and cloud hides half of the fourth and all of the fifth.
    shapes = [square(0, 0, 30), square(101, 1, 20), square(180, 0, 20), square(0, 100, 20)]
    later = save_result(tmp_path / "later.gpkg", LANDSLIDES, shapes, [0.9] * 4, square(-50, -50, 250), "2023-02-09")
    both, ids = merged(earlier, later), read_result(str(earlier)).ids
    areas = dict(zip(both.result.ids, both.fields["area_m2"]))
    assert [areas.pop(ids[row]) for row in (0, 2, 3)] == pytest.approx([900, 600, 400], rel=0.01)
    assert list(areas.values()) == pytest.approx([400], rel=0.01)
    assert [kind for kind, *_ in both.changes] == ["rejected", "reshaped", "reshaped", "new", "gone"]


def test_a_landslide_cut_by_the_seam_of_two_scenes_is_joined_whatever_their_crs(merged, tmp_path):
    west = save_result(tmp_path / "west.gpkg", LANDSLIDES, [square(80, 0, 20)], [0.9], square(0, 0, 100))
    east = save_result(tmp_path / "east.gpkg", LANDSLIDES, [square(100.5, 0, 20)], [0.9], square(100.5, 0, 100))
    for name in ("landslides", "analysed_area"):
        pyogrio.write_dataframe(pyogrio.read_dataframe(east, name).to_crs(4326), tmp_path / "degrees.gpkg", name)
    both = merged(west, tmp_path / "degrees.gpkg")
    assert (both.count, both.fields["area_m2"][0]) == (1, pytest.approx(810, rel=0.01))
    assert both.result.layer.geometries[0].geom_type == "Polygon"


def test_fragments_that_a_drawn_outline_replaced_are_no_conflict(merged, tmp_path):
    first = save_result(tmp_path / "first.gpkg", LANDSLIDES, ROW, [0.9] * 4, WHOLE)
    second = copy_of(first, "second")
    with editing(first, LANDSLIDES) as layer:
        layer.delete(1)
        layer.add(geom=square(-5, -5, 30))
    with editing(second, LANDSLIDES) as layer:
        layer.set(1, **verdict("B", 10))
    both = merged(first, second)
    assert (both.count, both.conflicts, both.fields["area_m2"].sum()) == (4, 0, pytest.approx(2100, rel=0.01))


def test_users_fields_of_unlike_types_are_all_kept(merged, tmp_path):
    for name, shapes, values in (
        ("a", ROW[:2], {"ward": [1, 2], "floors": [3, 4]}),
        ("b", ROW[2:], {"ward": ["x", "y"]}),
    ):
        frame = pyogrio.read_dataframe(
            save_result(tmp_path / f"{name}.gpkg", BUILDINGS, shapes, [0.1] * 2, WHOLE), "buildings"
        )
        pyogrio.write_dataframe(frame.assign(**values), tmp_path / f"{name}.shp")
    both = merged(tmp_path / "a.shp", tmp_path / "b.shp")
    assert sorted(both.fields["ward"]) == ["1", "2", "x", "y"]
    assert (sorted(both.fields["floors"].dropna()), both.fields["floors"].dtype.kind) == ([3, 4], "i")
    assert (both.result.analysed, "a.shp has no analysed area" in both.log) == (None, True)


def test_unlike_results_and_unsafe_outputs_are_refused(run, tmp_path):
    houses = save_result(tmp_path / "houses.gpkg", BUILDINGS, ROW, [0.1] * 4, WHOLE)
    slides = save_result(tmp_path / "slides.gpkg", LANDSLIDES, ROW, [0.9] * 4, WHOLE)
    with pytest.raises(InputError, match=r"slides\.gpkg holds landslides, and houses\.gpkg holds buildings"):
        run("merge_results", inputs=[houses, slides], output=tmp_path / "out.gpkg")
    with pytest.raises(OutputError, match="also an input"):
        run("merge_results", inputs=[slides], output=slides, overwrite=True)
    with editing(slides, LANDSLIDES) as layer:
        layer.delete(1)
    run("merge_results", inputs=[slides], output=tmp_path / "out.gpkg")
    with pytest.raises(OutputError, match="may hold someone's work"):
        run("merge_results", inputs=[slides], output=tmp_path / "out.gpkg")


def random_results(product, seed, folder):
    """Two days with shifted outlines and unlike views, and two reviewed copies of each."""
    rng, paths = np.random.default_rng(seed), []
    for day in ("2023-02-07", "2023-02-09"):
        view, cells = square(*rng.uniform(-60, 40, 2), 170), rng.choice(25, 18, replace=False)
        shapes = square(*(np.array(np.divmod(cells, 5)) * 40 + rng.uniform(0, 5, (2, 18))), rng.uniform(15, 30, 18))
        shapes = shapes[shapely.contains(view, shapes)] if product is LANDSLIDES else shapes
        scores = np.where(shapely.contains(view, shapes), rng.random(len(shapes)).round(3), np.nan)
        mapped = save_result(folder / f"{day}.gpkg", product, shapes, scores, view, day)
        for who in "AB":
            paths.append(copy_of(mapped, f"{day}{who}"))
            with editing(paths[-1], product) as layer:
                for row in rng.permutation(len(shapes))[:5]:
                    graded = {"damage_gra": str(rng.choice(GRADES))} if product.grades else {}
                    said, act = verdict(who, rng.integers(3), **graded), rng.integers(4)
                    if act == 0:
                        layer.delete(row + 1)
                    else:
                        layer.set(row + 1, **said | ({"geom": shapes[row].buffer(-3)} if act == 1 else {}))
                layer.add(geom=square(*rng.uniform(200, 230, 2), 20), det_method="Photo-interpretation", **said)
    return [read_result(str(path)) for path in paths]


def content(result):
    """Return all that a user can see of a result, but for the order of review."""
    fields = {name: list(map(str, column)) for name, column in result.layer.fields.items() if name != "aft_queue"}
    area = round(shapely.union_all(result.analysed.geometries).area, 3)
    return fields, shapely.to_wkb(result.layer.geometries).tolist(), sorted(result.marks_of(REJECTED)), area


@pytest.fixture(
    scope="module",
    params=itertools.product((BUILDINGS, LANDSLIDES), range(6)),
    ids=lambda each: f"{each[0].name}{each[1]}",
)
def inputs(request, tmp_path_factory):
    return random_results(*request.param, tmp_path_factory.mktemp("random"))


def test_the_order_of_the_inputs_does_not_matter(inputs):
    answers = [merge(order) for order in list(itertools.permutations(inputs))[::5]]
    assert all((content(result), changes) == (content(answers[0][0]), answers[0][1]) for result, changes in answers)


def test_merging_a_result_with_itself_changes_nothing(inputs):
    for result in (inputs[0], merge(inputs)[0]):
        again, changes = merge([result, result])
        assert (content(again), changes) == (content(result), [])


def test_no_verdict_is_lost_and_no_feature_is_there_twice(inputs):
    result, changes = merge(inputs)
    shapes, is_graded = result.layer.geometries, bool(result.product.grades)
    disputed = shapely.union_all([each.shape for each in changes if each.kind == "conflict"])
    for each in inputs:
        for row in np.flatnonzero(each.reviewed):
            shape = each.layer.geometries[row]
            agrees = result.layer.fields["damage_gra"] == each.layer.fields["damage_gra"][row] if is_graded else True
            kept = shapely.union_all([*shapes[result.reviewed & agrees], disputed])
            assert kept.intersection(shape).area > 0.19 * shape.area
        for shape in each.shapes_of(REJECTED):
            back = shapes[shapely.area(shapely.intersection(shapes, shape)) > shapely.area(shapes) / 2]
            assert all(
                disputed.intersects(there) or result.layer.fields["det_method"][shapes == there][0].startswith("Photo")
                for there in back
            )
    assert len(set(result.ids)) == len(result)
    assert shapely.area(shapes).sum() < (1.05 if is_graded else 1.001) * shapely.union_all(shapes).area
