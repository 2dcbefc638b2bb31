import random

import processing
import pytest
from aftermap.plugin.forms import training_inputs
from aftermap.plugin.review.controls import Mode
from aftermap.tests.support.in_qgis.drawn_layers import buildings
from aftermap.tests.support.in_qgis.reviewing import choose_mode, press, review, saved_as
from aftermap.tests.support.in_qgis.waiting import wait_until
from qgis.core import Qgis, QgsProcessingException, QgsRasterLayer, QgsVectorLayer
from qgis.PyQt.QtCore import QEvent, Qt
from qgis.PyQt.QtGui import QKeyEvent
from qgis.PyQt.QtWidgets import QApplication

Key = Qt.Key
TOWN = [
    (0.95, "Destroyed"),
    (0.52, "Possibly damaged"),
    (None, "Not Analysed"),
    (0.2, "No visible damage"),
    (0.7, "Damaged"),
]


@pytest.fixture
def panel(review_panel):
    return review_panel


def verdicts(layer):
    return {each["dmg_score"]: each["damage_gra"] for each in layer.getFeatures() if each["reviewed"]}


@pytest.mark.parametrize("name", ["town.gpkg", "town.shp"])
def test_one_key_each_from_the_least_sure_and_saving_midway(panel, project, tmp_path, name):
    town = review(panel, saved_as(project, buildings(project, TOWN), tmp_path / name))
    assert panel.controls.feature.text() == "Possibly damaged, 100 m², damage score 0.52"
    assert panel.controls.comparison.after.extent().contains(panel.session.current.geometry().boundingBox())
    press(panel, Key.Key_Delete, Key.Key_1)
    assert panel.controls.progress.text() == "1 of 3 reviewed. 1 rejected. Not saved yet."
    panel.controls.save.click()
    wait_until(lambda: panel.session.ready)
    press(panel, Key.Key_Right, Key.Key_Enter, Key.Key_Return, Key.Key_Delete)
    panel.controls.save.click()
    reopened = project.addMapLayer(QgsVectorLayer(town.source()))
    assert verdicts(reopened) == {0.7: "Destroyed", 0.2: "No visible damage", 0.95: "Destroyed"}
    assert sorted(each["det_method"][:4] for each in reopened.getFeatures()) == ["Auto", "Semi", "Semi", "Semi"]


def test_undo_brings_back_the_feature_also_from_qgiss_own_menu(panel, project):
    town = review(panel, buildings(project, TOWN))
    press(panel, Key.Key_4, Key.Key_Delete, Key.Key_Backspace)
    assert (town.featureCount(), panel.session.current["dmg_score"]) == (5, 0.7)
    town.undoStack().undo()
    wait_until(lambda: panel.session.ready)
    assert (verdicts(town), panel.session.current["damage_gra"]) == ({}, "Possibly damaged")
    assert panel.controls.progress.text() == "0 of 4 reviewed."


def test_a_held_key_passes_no_verdict(panel, project):
    town = review(panel, buildings(project, TOWN))
    held = QKeyEvent(QEvent.Type.KeyPress, Key.Key_Delete, Qt.KeyboardModifier.NoModifier, "", True)
    QApplication.sendEvent(panel.controls, held)
    assert town.featureCount() == 5


def test_a_read_only_layer_is_refused_by_name(panel, project, qgis_iface):
    town = review(panel, buildings(project, TOWN))
    town.setReadOnly(True)
    press(panel, Key.Key_Delete)
    assert town.featureCount() == 5
    assert "Buildings cannot be edited" in qgis_iface.messageBar().get_messages(Qgis.MessageLevel.Critical)[0]


def test_removing_the_layer_ends_its_review(panel, project):
    buildings(project, TOWN)
    town = review(panel, buildings(project, TOWN))
    press(panel, Key.Key_Return)
    project.removeMapLayer(town)
    assert panel.session is None
    assert not panel.controls.confirm.isEnabled()


@pytest.mark.parametrize("name", ["town.gpkg", "town.shp"])
def test_a_sample_gives_a_total_and_is_still_there_when_the_file_is_opened_again(panel, project, tmp_path, name):
    rows = [(0.1, "No visible damage")] * 200 + [(None, "Not Analysed")] * 50
    town = review(panel, saved_as(project, buildings(project, rows), tmp_path / name))
    choose_mode(panel, Mode.SAMPLE)
    panel.session.draw(20, random.Random(1))
    panel.session.draw(10, random.Random(0))
    press(panel, Key.Key_1, Key.Key_2, Key.Key_Delete, *[Key.Key_4] * 6)
    assert "interval" not in panel.controls.progress.text()
    press(panel, Key.Key_4)
    sentence = panel.controls.progress.text()
    assert "sample of 10: about 40 of 200 analysed buildings" in sentence
    assert sentence.endswith("counted as not affected: 1 of the 10. Not saved yet.")
    panel.controls.save.click()
    reopened = review(panel, project.addMapLayer(QgsVectorLayer(town.source())))
    choose_mode(panel, Mode.SAMPLE)
    assert panel.controls.progress.text() == sentence.removesuffix(" Not saved yet.")
    reopened.setSubsetString("damage_gra <> 'Destroyed'")
    wait_until(lambda: panel.session.ready)
    assert panel.controls.progress.text() == "8 of 8 reviewed. A filtered layer gives no total."


def test_a_rejected_landslide_is_in_neither_the_scores_nor_the_training(panel, scenes, project, tmp_path):
    image = project.addMapLayer(QgsRasterLayer(str(scenes / "hills.tif"), "hills"))
    mapped = processing.run("aftermap:map_landslides", {"INPUT": image, "OUTPUT": str(tmp_path / "out.gpkg")})
    untouched = saved_as(project, QgsVectorLayer(mapped["OUTPUT"]), tmp_path / "untouched.gpkg")
    slides = review(panel, project.addMapLayer(QgsVectorLayer(mapped["OUTPUT"])))
    assert panel.controls.comparison.after.layers() == [image]
    rejected = panel.session.current
    assert rejected["confidence"] == slides.minimumValue(slides.fields().indexOf("confidence"))
    press(panel, Key.Key_Delete, *[Key.Key_Return] * (mapped["COUNT"] - 1))
    recall = processing.run("aftermap:evaluate", {"RESULT": slides, "REFERENCE": untouched})["RECALL"]
    assert recall == pytest.approx(1 - rejected["area_m2"] / mapped["LANDSLIDE_M2"], abs=0.01)

    algorithm, inputs = "aftermap:train_landslide_model", training_inputs(slides, panel.session.product, project)
    processing.run(algorithm, inputs | {"STEPS": 1, "BATCH": 2, "CROP": 64, "OUTPUT": str(tmp_path / "model")})
    assert (tmp_path / "model" / "weights.safetensors").is_file()
    slides.deleteFeatures(slides.allFeatureIds())
    with pytest.raises(QgsProcessingException, match="No mapped landslide"):
        processing.run(algorithm, inputs | {"STEPS": 1, "OUTPUT": str(tmp_path / "other")})
    slides.rollBack()
