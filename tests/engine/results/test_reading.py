import shutil

import numpy as np
import pyogrio
import pytest
import shapely
from aftermap.core.errors import InputError
from aftermap.core.products import BUILDINGS, LANDSLIDES
from aftermap.core.result_store import REJECTED
from aftermap.engine.results.reading import read_result
from aftermap.tests.support.results.made_results import editing, save_result, square

SHAPES = square(np.arange(5) * 30, 0, 20)


@pytest.fixture
def slides(tmp_path):
    return save_result(tmp_path / "slides.gpkg", LANDSLIDES, SHAPES, [0.9] * 5, square(0, 0, 200), "2023-02-07")


def test_a_mapped_result_has_ids_a_queue_and_no_verdicts(plain):
    result = read_result(str(plain.output))
    assert len(set(result.ids)) == len(result) == plain.count > 1
    assert sorted(result.layer.fields["aft_queue"]) == list(range(1, len(result) + 1))
    assert not result.reviewed.any() and not result.marks_of(REJECTED)
    assert result.figures["analysed_m2"] == pytest.approx(plain.analysed_m2, rel=1e-4)


def test_edits_made_with_no_plugin_are_verdicts_and_measures_follow(slides):
    ids = read_result(str(slides)).ids
    with editing(slides, LANDSLIDES) as layer:
        layer.delete(1)
        layer.set(2, geom=square(30, 0, 10))
        # A split, as QGIS saves one: both parts have the old attributes.
        layer.set(3, geom=square(60, 0, 5))
        layer.add(geom=square(65, 0, 15), aft_id=ids[2], area_m2=400, confidence=0.9, det_method="Automatic extraction")
        layer.add(geom=square(0, 100, 30))
        layer.set(4, geom=shapely.reverse(SHAPES[3]))
    result = read_result(str(slides))
    fields = result.layer.fields
    assert list(result.reviewed) == [True, True, False, False, True, True]
    assert fields["area_m2"] == pytest.approx([100, 25, 400, 400, 225, 900], rel=2e-3)
    assert fields["perim_m"] == pytest.approx([40, 20, 80, 80, 60, 120], rel=2e-3)
    assert set(fields["det_method"][result.reviewed]) == {"Photo-interpretation"}
    assert (result.ids[0], result.ids[4], len(set(result.ids))) == (ids[1], ids[2], 6)
    assert [(each.id, shapely.from_wkb(each.shape)) for each in result.marks_of(REJECTED)] == [(ids[0], SHAPES[0])]


def test_a_grade_typed_into_the_table_is_a_verdict(tmp_path):
    path = save_result(tmp_path / "town.gpkg", BUILDINGS, SHAPES, [0.1] * 5, square(0, 0, 200))
    with editing(path, BUILDINGS) as layer:
        layer.set(1, damage_gra="destroyed")
        layer.set(2, damage_gra="no visible  damage")
        layer.set(3, reviewed=1)
    result = read_result(str(path))
    assert list(result.reviewed) == [True, False, True, False, False]
    assert set(result.layer.fields["model_gra"]) == {"No visible damage"}


def test_moving_a_whole_layer_is_no_verdict(tmp_path):
    rows = np.arange(30)
    path = save_result(tmp_path / "many.gpkg", LANDSLIDES, square(rows * 30, 0), [0.9] * 30, square(0, 0, 900))
    with editing(path, LANDSLIDES) as layer:
        for row in rows:
            layer.set(row + 1, geom=square(row * 30 + 4, 2))
    assert not read_result(str(path)).reviewed.any()


@pytest.mark.parametrize("suffix", [".shp", ".geojson", ".gpkg"])
def test_an_exported_part_keeps_ids_and_dates_and_rejects_nothing(slides, suffix):
    with editing(slides, LANDSLIDES) as layer:
        layer.set(2, reviewed=1, rev_time="2023-02-08T10:00:00Z")
    pyogrio.write_dataframe(pyogrio.read_dataframe(slides, "landslides")[1:], part := slides.with_name(f"part{suffix}"))
    whole, result = read_result(str(slides)), read_result(str(part))
    assert (list(result.ids), list(result.reviewed)) == (list(whole.ids[1:]), [True, False, False, False])
    assert (result.layer.fields["image_date"][0], result.layer.fields["rev_time"][0]) == (
        "2023-02-07",
        "2023-02-08T10:00:00Z",
    )
    assert (result.marks_of(REJECTED), result.analysed) == ([], None)


def test_copies_of_a_result_of_release_0_3_0_get_the_same_ids(release_0_3_0, tmp_path):
    copy = shutil.copyfile(release_0_3_0 / "landslides.gpkg", tmp_path / "copy.gpkg")
    first = read_result(str(release_0_3_0 / "landslides.gpkg"))
    with editing(copy, LANDSLIDES) as layer:
        layer.set(len(first), geom=first.layer.geometries[-1].buffer(3))
    second = read_result(str(copy))
    assert list(first.ids[:-1]) == list(second.ids[:-1])
    assert (first.reviewed.sum(), second.reviewed.sum(), first.analysed is None) == (2, 3, False)
    houses = read_result(str(release_0_3_0 / "buildings.gpkg"))
    assert list(houses.layer.fields["model_gra"]) == [None, None, *houses.layer.fields["damage_gra"][2:]]


def test_what_is_not_one_result_is_refused_by_name(slides, save_polygons):
    with pytest.raises(InputError, match=r"plain\.gpkg is not a result of Aftermap"):
        read_result(str(save_polygons("plain.gpkg", SHAPES)))
    with pytest.raises(InputError, match="is missing"):
        read_result(str(slides.with_name("none.gpkg")))
    save_result(slides, BUILDINGS, SHAPES, [0.1] * 5, square(0, 0, 200))
    with pytest.raises(InputError, match="has the results landslides, buildings; name one"):
        read_result(str(slides))
