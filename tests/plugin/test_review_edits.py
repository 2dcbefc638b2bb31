"""Edits made as QGIS's own tools make them, with no panel open."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from aftermap.core.destinations import LayerPlace
from aftermap.core.result_store import REJECTED, Written, open_store
from aftermap.plugin.review.verdicts import choose_reviewer_name
from aftermap.processing_provider.results.upgrade import store_place
from aftermap.tests.support.in_qgis.drawn_layers import LANDSLIDE_FIELDS, NORTH, UTM, WEST, box, buildings, drawn
from aftermap.tests.support.in_qgis.reviewing import saved_as
from qgis.core import QgsFeature, QgsLineString, QgsPoint, QgsRenderContext, QgsVectorLayer, QgsVectorLayerUtils

BY_HAND = "Photo-interpretation"


@pytest.fixture(autouse=True)
def reviewer():
    choose_reviewer_name("Reviewer Ö")
    yield
    choose_reviewer_name("")


def slides(project, path, crs=UTM):
    rows = [(box(east, 0, 100), 10_000.0, 400.0, 0.9, "Automatic extraction", False) for east in (0, 100)]
    layer = saved_as(project, drawn(project, "Landslides", LANDSLIDE_FIELDS, rows, crs), path)
    layer.startEditing()
    return layer


def with_tool(layer, change):
    layer.beginEditCommand("A tool of QGIS")
    change()
    layer.endEditCommand()


def draw(layer, shape):
    with_tool(layer, lambda: layer.addFeature(QgsVectorLayerUtils.createFeature(layer, shape)))


def rows(layer, *names):
    return sorted(tuple(each[name] for name in names) for each in layer.getFeatures())


@pytest.mark.parametrize("name", ["slides.gpkg", "slides.shp"])
def test_a_split_measures_both_parts_and_the_larger_keeps_the_id(project, tmp_path, name):
    layer = slides(project, tmp_path / name)
    first, second = (each["aft_id"] for each in layer.getFeatures())
    knife = QgsLineString([QgsPoint(WEST + 30, NORTH + 10), QgsPoint(WEST + 30, NORTH - 110)])
    with_tool(layer, lambda: layer.splitFeatures(knife, False, False))
    assert layer.commitChanges()
    small, large, untouched = sorted(QgsVectorLayer(layer.source()).getFeatures(), key=lambda each: each["area_m2"])
    assert (small["area_m2"], large["area_m2"], large["perim_m"]) == pytest.approx((3000, 7000, 340), rel=0.002)
    assert (large["aft_id"], untouched["aft_id"]) == (first, second) and small["aft_id"] not in (first, second)
    assert [(each["det_method"], each["reviewer"]) for each in (small, large)] == [(BY_HAND, "Reviewer Ö")] * 2
    assert small["reviewed"] and small["rev_time"].endswith("Z") and not untouched["reviewed"]


@pytest.mark.parametrize("crs", [UTM, "EPSG:4326", "EPSG:3857"])
def test_a_drawn_feature_is_measured_on_the_ground(project, tmp_path, crs):
    layer = slides(project, tmp_path / "slides.gpkg", crs)
    (ruler,) = drawn(project, "Ruler", "", [(box(0, 200, 50),)], crs).getFeatures()
    draw(layer, ruler.geometry())
    area, perimeter, method, name = rows(layer, "area_m2", "perim_m", "det_method", "aft_id")[0]
    assert (area, perimeter) == pytest.approx((2500, 200), rel=0.002)
    assert method == BY_HAND and len(name) == 12


def test_one_undo_takes_back_an_edit_with_its_verdict_and_one_redo_repeats_it(project, tmp_path):
    layer, names = slides(project, tmp_path / "slides.gpkg"), ("area_m2", "det_method", "aft_id")
    states = [rows(layer, *names)]
    for change in (
        lambda: with_tool(layer, lambda: layer.changeGeometry(1, box(0, 0, 50))),
        lambda: draw(layer, box(0, 200, 20)),
    ):
        change()
        states.append(rows(layer, *names))
    assert [round(state[0][0], -2) for state in states] == [10_000, 2500, 400]
    for step, state in (("undo", 1), ("undo", 0), ("redo", 1), ("redo", 2), ("undo", 1)):
        getattr(layer.undoStack(), step)()
        assert rows(layer, *names) == states[state]
    assert layer.rollBack() and rows(layer, *names) == states[0]


def test_a_copy_gets_an_id_of_its_own_and_a_cut_one_keeps_its_id(project, tmp_path):
    layer = slides(project, tmp_path / "slides.gpkg")
    original = layer.getFeature(1)
    with_tool(layer, lambda: layer.addFeature(QgsFeature(original)))
    assert len(set(rows(layer, "aft_id"))) == 3 and layer.getFeature(1)["aft_id"] == original["aft_id"]
    with_tool(layer, lambda: layer.deleteFeature(1))
    with_tool(layer, lambda: layer.addFeature(QgsFeature(original)))
    assert (original["aft_id"],) in rows(layer, "aft_id")


def test_a_vertex_that_topological_editing_adds_is_no_verdict(project, tmp_path):
    layer = slides(project, tmp_path / "slides.gpkg")
    with_tool(layer, lambda: layer.addTopologicalPoints(QgsPoint(WEST + 100, NORTH - 50)))
    assert len(layer.editBuffer().changedGeometries()) == 2
    assert rows(layer, "reviewed") == [(False,), (False,)]


def test_a_grade_typed_in_the_attribute_table_is_a_verdict(project):
    town = buildings(project, [(0.9, "Damaged"), (0.1, "No visible damage")])
    town.startEditing()
    with_tool(town, lambda: town.changeAttributeValue(1, town.fields().indexOf("damage_gra"), "Destroyed"))
    with_tool(town, lambda: town.changeAttributeValue(2, town.fields().indexOf("rev_note"), "Look again"))
    assert rows(town, "damage_gra", "model_gra", "reviewed") == [
        ("Destroyed", "Damaged", True),
        ("No visible damage", "No visible damage", False),
    ]
    town.rollBack()


def test_a_deletion_is_remembered_once_it_is_saved(project, tmp_path):
    layer = slides(project, tmp_path / "slides.gpkg")
    first, second = layer.getFeatures()
    with_tool(layer, lambda: layer.deleteFeature(first.id()))
    layer.undoStack().undo()
    with_tool(layer, lambda: layer.deleteFeature(second.id()))
    assert layer.commitChanges()
    with open_store(store_place(layer)) as store:
        (mark,) = store.marks(REJECTED)
        assert store.rejected_ids([first["aft_id"]]) == {second["aft_id"]}
    assert (mark.id, mark.reviewer, mark.shape) == (second["aft_id"], "Reviewer Ö", bytes(second.geometry().asWkb()))


def test_the_file_alone_holds_what_was_saved_while_qgis_has_it_open(project, release_0_3_0, tmp_path):
    """A mapper sends just that file to a colleague, and SQLite keeps new changes in another beside it."""
    path = release_0_3_0 / "landslides.gpkg"
    layer = project.addMapLayer(QgsVectorLayer(f"{path}|layername=landslides"))
    layer.startEditing()
    with_tool(layer, lambda: layer.deleteFeature(1))
    with closing(sqlite3.connect(path)) as other_reader:
        other_reader.execute("SELECT count(*) FROM landslides").fetchall()
        assert layer.commitChanges()
        subprocess.run(
            [sys.executable, "-c", "import shutil, sys; shutil.copy(*sys.argv[1:])", path, tmp_path], check=True
        )
    with open_store(LayerPlace(tmp_path / path.name, "landslides")) as store:
        assert len(store.marks(REJECTED)) == 1 and len(store.layer_ids()) == 4


def test_a_result_of_0_3_0_is_upgraded_whole_at_its_first_edit_even_if_filtered(project, release_0_3_0):
    source = f"{release_0_3_0}/buildings.gpkg|layername=buildings"
    town = project.addMapLayer(QgsVectorLayer(source))
    names = town.fields().names()
    before = rows(town, *names)
    town.setSubsetString("damage_gra = 'Destroyed'")
    town.startEditing()
    town.rollBack()
    assert town.featureCount() == 14
    again = QgsVectorLayer(source)
    assert rows(again, *names) == before and len(set(rows(again, "aft_id"))) == 40
    assert all(bool(each["reviewed"]) != (each["model_gra"] == each["damage_gra"]) for each in again.getFeatures())
    with open_store(store_place(town)) as store:
        assert sorted(store.rows(Written, ["id"])) == rows(again, "aft_id")
    assert {symbol.symbolLayerCount() for symbol in town.renderer().symbols(QgsRenderContext())} == {2}
