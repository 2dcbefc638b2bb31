"""Review from the map: following, clicks, selections, the blind sample, the sweep and plain footprints."""

import pytest
from aftermap.core.result_store import REJECTED, open_store
from aftermap.plugin.review.controls import Mode
from aftermap.processing_provider.results.layers import find_analysed_area
from aftermap.processing_provider.results.styling import apply_style
from aftermap.processing_provider.results.upgrade import store_place
from aftermap.tests.support.in_qgis.drawn_layers import LANDSLIDE_FIELDS, box, buildings, drawn
from aftermap.tests.support.in_qgis.reviewing import choose_mode, click_map, press, review, save, saved_as
from aftermap.tests.support.in_qgis.waiting import wait_until
from qgis.core import Qgis, QgsMapRendererSequentialJob, QgsSettings, QgsVectorLayer
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QColor
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QApplication

Key = Qt.Key
STREET = [(0.5 + index / 100, "Damaged") for index in range(30)]  # 600 m long, in the order of review


@pytest.fixture
def panel(review_panel):
    return review_panel


def grades(layer):
    return {each.id(): each["damage_gra"] for each in layer.getFeatures() if each["reviewed"]}


def picture(canvas, layer):
    settings = canvas.mapSettings()
    settings.setLayers([layer])
    settings.setBackgroundColor(QColor("darkgreen"))
    job = QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    return job.renderedImage()


def test_the_map_marks_the_feature_and_follows_at_the_persons_scale(panel, project, canvas):
    review(panel, buildings(project, STREET))
    scale = canvas.scale()
    press(panel, Key.Key_Left)
    shape = panel.session.current.geometry()
    assert shape.boundingBox() == box(585, 5, 10).boundingBox() == panel.map.mark.asGeometry().boundingBox()
    assert canvas.extent().contains(shape.boundingBox()) and canvas.scale() == pytest.approx(scale)
    panel.controls.follow.setChecked(False)
    press(panel, Key.Key_Right)
    assert not canvas.extent().contains(panel.session.current.geometry().boundingBox())


def test_the_order_is_the_results_own_and_else_from_the_runs_threshold(panel, project):
    town = buildings(project, [(0.5, "Damaged"), (0.31, "Damaged"), (0.9, "Damaged")])
    metadata = town.metadata()
    metadata.setAbstract("Options: threshold=0.3.")
    town.setMetadata(metadata)
    assert review(panel, town) and panel.session.order == [2, 1, 3]
    town.startEditing()
    town.changeAttributeValue(3, town.fields().indexOf("aft_queue"), 1)
    wait_until(lambda: panel.session.ready)
    assert panel.session.order == [3, 2, 1]


def test_a_click_opens_a_feature_and_the_map_stays_there(panel, project, canvas):
    town = review(panel, buildings(project, [*STREET[:3], (None, "Not Analysed")]))
    extent = canvas.extent()
    click_map(canvas, box(65, 5, 10))
    assert panel.controls.feature.text() == "Building, 100 m², give it a grade"
    press(panel, Key.Key_Return, Key.Key_1, Key.Key_1)
    assert grades(town) == {4: "Destroyed"} and canvas.extent() == extent
    press(panel, Key.Key_Right, Key.Key_4)
    assert grades(town) == {4: "Destroyed", 1: "No visible damage"} and panel.session.current.id() == 2
    click_map(canvas, box(5, 5, 10))
    assert "the model said Damaged, reviewed by " in panel.controls.feature.text()


def test_skipping_passes_over_what_is_reviewed(panel, project):
    town = review(panel, buildings(project, STREET))
    town.selectByIds([2, 3])
    press(panel, Key.Key_1, Key.Key_Right, Key.Key_Right)
    assert panel.session.current.id() == 4


def test_saving_leaves_the_review_and_the_map_where_they_are(panel, project, canvas, tmp_path):
    review(panel, saved_as(project, buildings(project, STREET), tmp_path / "town.gpkg"))
    press(panel, Key.Key_1, *[Key.Key_Left] * 3)
    current, extent = panel.session.current.id(), canvas.extent()
    save(panel)
    assert (panel.session.current.id(), canvas.extent()) == (current, extent)


def test_one_key_grades_a_selection_and_one_undoes_it(panel, project):
    town = review(panel, buildings(project, STREET))
    town.selectByIds([5, 6, 7])
    assert panel.controls.feature.text().startswith("3 selected")
    press(panel, Key.Key_1)
    assert grades(town) == dict.fromkeys([5, 6, 7], "Destroyed") and not town.selectedFeatureCount()
    press(panel, Key.Key_Backspace)
    assert not grades(town)


def test_only_a_selection_a_district_or_the_view(panel, project, canvas, qgis_iface, tmp_path):
    town = review(panel, saved_as(project, buildings(project, STREET), tmp_path / "town.shp"))
    choose_mode(panel, Mode.SELECTION)
    assert "Nothing is selected" in qgis_iface.messageBar().get_messages(Qgis.MessageLevel.Critical)[0]
    assert panel.controls.mode.currentIndex() == Mode.ALL
    town.selectByIds([3, 10, 20])
    choose_mode(panel, Mode.SELECTION)
    press(panel, Key.Key_Delete)
    save(panel)  # This renumbers the features.
    assert [town.getFeature(each)["dmg_score"] for each in panel.session.order] == pytest.approx([0.6, 0.7])
    drawn(project, "Wards", "", [(box(100, 0, 80),), (box(300, 0, 200),)], "EPSG:4326").selectByIds([1])
    choose_mode(panel, Mode.SELECTION)
    assert panel.controls.progress.text() == "0 of 4 reviewed. 1 rejected."
    canvas.setExtent(box(500, 0, 20).boundingBox())
    choose_mode(panel, Mode.VIEW)
    assert 1 <= len(panel.session.order) <= 3 and 24 in panel.session.order


def test_reviewed_features_look_different_and_a_sample_hides_the_models_answer(panel, project, canvas):
    intact, damaged = (buildings(project, [(0.5, grade)] * 12) for grade in ("No visible damage", "Damaged"))
    for town in (intact, damaged):
        apply_style(town, "buildings")
    review(panel, damaged)
    unreviewed = picture(canvas, damaged)
    press(panel, Key.Key_Return)
    assert picture(canvas, damaged) != unreviewed
    press(panel, Key.Key_Backspace)
    assert picture(canvas, damaged) == unreviewed != picture(canvas, intact)
    blind = []
    for town in (intact, damaged):
        review(panel, town)
        choose_mode(panel, Mode.SAMPLE)
        panel.controls.draw.click()
        assert panel.controls.feature.text() == "Building, 100 m², give it a grade"
        press(panel, Key.Key_Return)
        assert not grades(town)
        canvas.setExtent(box(0, 0, 200).boundingBox())
        blind.append(picture(canvas, town))
    assert blind[0] == blind[1]
    choose_mode(panel, Mode.ALL)
    assert not canvas.layerStyleOverrides()


def test_a_note_and_a_type_go_with_the_verdict_and_rejections_are_counted_later(panel, project, tmp_path):
    rows = [(box(east, 0, 50), 2500.0, 200.0, 0.6 + east / 1000, "Automatic extraction", False) for east in (0, 100)]
    slides = review(panel, saved_as(project, drawn(project, "Slides", LANDSLIDE_FIELDS, rows), tmp_path / "s.gpkg"))
    press(panel, Key.Key_N)
    QTest.keyClicks(QApplication.focusWidget(), "Quarry no 1 <b>")
    press(panel, Key.Key_Return)
    assert panel.controls.progress.text() == "0 of 2 reviewed. Not saved yet."
    press(panel, Key.Key_Delete)
    assert panel.controls.note.text() == ""
    panel.controls.type.setCurrentText("Debris flow")
    panel.controls.type.activated.emit(panel.controls.type.currentIndex())
    save(panel)
    again = review(panel, project.addMapLayer(QgsVectorLayer(slides.source())))
    assert panel.controls.progress.text() == "1 of 1 reviewed. 1 rejected."
    assert [each["ls_type"] for each in again.getFeatures()] == ["Debris flow"]
    with open_store(store_place(again)) as store:
        assert [mark.note for mark in store.marks(REJECTED)] == ["Quarry no 1 <b>"]


@pytest.fixture
def by_hand(panel, project, tmp_path):
    """Three plain footprints in two groups, as a result to grade."""
    QgsSettings().setValue("aftermap/results_folder", str(tmp_path))
    rows = [(box(east, 20, 10), f"House {east}", "yes") for east in (20, 50, 620)]
    footprints = saved_as(project, drawn(project, "OSM", "name:string reviewed:string", rows), tmp_path / "osm.shp")
    panel.controls.by_hand.aboutToShow.emit()
    next(each for each in panel.controls.by_hand.actions() if each.text() == "osm").trigger()
    wait_until(lambda: panel.session.ready)
    yield panel.session.layer
    assert footprints.fields().names() == ["name", "reviewed"]
    QgsSettings().remove("aftermap/results_folder")


def test_plain_footprints_are_graded_in_a_copy(panel, project, by_hand):
    assert panel.controls.progress.text() == "0 of 3 reviewed."
    press(panel, Key.Key_Return, Key.Key_1, Key.Key_Delete)
    save(panel)
    again = project.addMapLayer(QgsVectorLayer(by_hand.source()))
    found = [(each["damage_gra"], each["reviewed"], each["src_reviewed"]) for each in again.getFeatures()]
    assert found == [("Destroyed", True, "yes"), ("Not Analysed", False, "yes")]
    first = next(again.getFeatures())
    assert first["det_method"] == "Photo-interpretation" and first["area_m2"] == pytest.approx(100, rel=0.01)
    assert again.renderer().classAttribute() == "damage_gra"
    assert sum(each["area_m2"] for each in find_analysed_area(again, project).getFeatures()) == pytest.approx(2e4, 0.01)


def test_the_sweep_remembers_its_cells_and_undoes_them(panel, project, canvas, by_hand):
    choose_mode(panel, Mode.SWEEP)
    first = panel.session.subject.boundingBox()
    assert panel.controls.progress.text() == "0 of 2 cells done." and canvas.extent().contains(first)
    press(panel, Key.Key_Return)
    second = panel.session.subject.boundingBox()
    assert second != first and canvas.extent().contains(second)
    press(panel, Key.Key_Return, Key.Key_Backspace)
    assert panel.controls.progress.text() == "1 of 2 cells done. Not saved yet."
    assert panel.session.subject.boundingBox() == second
    save(panel)
    press(panel, Key.Key_Return)
    by_hand.rollBack()
    review(panel, project.addMapLayer(QgsVectorLayer(by_hand.source())))
    choose_mode(panel, Mode.SWEEP)
    assert panel.controls.progress.text() == "1 of 2 cells done."
    assert panel.session.subject.boundingBox() == second and panel.map.swept.asGeometry().boundingBox() == first
