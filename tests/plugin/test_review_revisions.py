"""The panel's "Improve from my verdicts" and "Update with this image", with the real jobs."""

import processing
import pytest
from aftermap.core.errors import InputError
from aftermap.core.products import BUILDINGS
from aftermap.processing_provider.results.layers import find_analysed_area
from aftermap.tests.support.in_qgis.drawn_layers import buildings
from aftermap.tests.support.in_qgis.reviewing import press, review
from aftermap.tests.support.in_qgis.waiting import wait_until
from qgis.core import Qgis, QgsApplication, QgsRasterLayer, QgsVectorLayer
from qgis.PyQt.QtCore import Qt

Key = Qt.Key
# The model calls every house intact, and one of its features tells the flooded from the dry.
FLOOD = """
import sys, numpy
from pathlib import Path
from aftermap.core.products import BUILDINGS
from aftermap.tests.support.results.made_results import save_result, square
rng, row = numpy.random.default_rng(0), numpy.arange(200)
features = rng.normal(size=(200, 8)) + 4 * (row % 2)[:, None]
shapes = square(20 * (row % 20), 20 * (row // 20))
save_result(Path(sys.argv[1]), BUILDINGS, shapes, rng.uniform(0.1, 0.4, 200), square(0, 0, 400), features=features)
"""


def finish(panel, button):
    button.click()
    assert panel.revisions.run is not None
    wait_until(lambda: panel.revisions.run is None and panel.session.ready)


def grades(layer, reviewed):
    return {each["aft_id"]: each["damage_gra"] for each in layer.getFeatures() if each["reviewed"] == reviewed}


def errors(iface):
    return iface.messageBar().get_messages(Qgis.MessageLevel.Critical)


def test_improving_regrades_the_rest_keeps_every_verdict_and_can_be_undone(review_panel, project, in_engine, tmp_path):
    panel, controls = review_panel, review_panel.controls
    in_engine(FLOOD, tmp_path / "flood.gpkg")
    town = review(panel, project.addMapLayer(QgsVectorLayer(f"{tmp_path}/flood.gpkg|layername=buildings")))
    flooded = {each["aft_id"] for each in town.getFeatures() if each.id() % 2 == 0}

    def grade():
        press(panel, Key.Key_2 if panel.session.current["aft_id"] in flooded else Key.Key_4)

    for _ in range(30):
        grade()
    controls.improve.click()
    wait_until(lambda: panel.session.ready)
    grade()  # while it runs
    verdicts = grades(town, True)
    wait_until(lambda: panel.revisions.run is None and panel.session.ready)
    assert controls.status.text().startswith("Improved from 30 verdicts")
    flagged = {name for name, text in grades(town, False).items() if text != "No visible damage"}
    assert len(flagged ^ (flooded - set(verdicts))) < 10 and grades(town, True) == verdicts and len(verdicts) == 31
    finish(panel, controls.take_back)
    assert set(grades(town, False).values()) == {"No visible damage"} and controls.take_back.isHidden()
    assert grades(QgsVectorLayer(town.source()), True) == verdicts and not town.readOnly()


@pytest.fixture
def slides(review_panel, project, scenes, tmp_path):
    image = project.addMapLayer(QgsRasterLayer(str(scenes / "hills.tif"), "hills"))
    mapped = processing.run("aftermap:map_landslides", {"INPUT": image, "OUTPUT": str(tmp_path / "day1.gpkg")})
    return review(review_panel, project.addMapLayer(QgsVectorLayer(mapped["OUTPUT"])))


def test_landslides_cannot_be_judged_while_they_are_mapped_again_and_a_cancel_frees_them(review_panel, slides):
    press(review_panel, Key.Key_Return)
    count = slides.featureCount()
    review_panel.controls.improve.click()
    press(review_panel, Key.Key_Delete)
    assert slides.featureCount() == count and not slides.startEditing()
    finish(review_panel, review_panel.controls.cancel)
    assert review_panel.controls.reject.isEnabled() and not slides.readOnly()
    review_panel.controls.improve.click()
    review_panel.revisions.stop()  # as when the plugin is unloaded
    wait_until(lambda: not QgsApplication.taskManager().countActiveTasks())
    assert not slides.readOnly()


def test_an_update_keeps_verdicts_and_what_cloud_now_hides(review_panel, slides, project, scenes, qgis_iface):
    panel, comparison = review_panel, review_panel.controls.comparison
    comparison.update_result.click()
    assert "choose it under After" in errors(qgis_iface)[0]
    rejected = panel.session.current.geometry()
    press(panel, Key.Key_Delete, Key.Key_Return)
    confirmed = [each["aft_id"] for each in slides.getFeatures() if each["reviewed"]]
    cloudy = project.addMapLayer(QgsRasterLayer(str(scenes / "cloudy.tif"), "cloudy"))
    comparison.after.picker.setLayer(cloudy)
    finish(panel, comparison.update_result)
    updated = panel.session.layer
    assert "day1_updated.gpkg" in updated.source() and len(errors(qgis_iface)) == 1
    assert [each["aft_id"] for each in updated.getFeatures() if each["reviewed"]] == confirmed
    assert not any(each.geometry().contains(rejected.pointOnSurface()) for each in updated.getFeatures())
    for old in slides.getFeatures():
        assert any(each.geometry().intersects(old.geometry()) for each in updated.getFeatures())
    assert panel.controls.progress.text().endswith("1 rejected.") and "cloud" in panel.controls.status.text()
    assert [each.name() for each in comparison.after.layers()] == ["cloudy", "hills"] and find_analysed_area(
        updated, project
    )
    assert not project.layerTreeRoot().findLayer(slides.id()).isVisible() and not slides.readOnly()


def test_a_damaged_file_is_not_left_out_of_a_merge_in_silence(review_panel, project, tmp_path):
    (tmp_path / "cut.gpkg").write_bytes(b"SQLite")
    town = buildings(project, [(0.9, "Damaged")])
    with pytest.raises(InputError, match=r"cut\.gpkg is damaged"):
        review_panel.revisions.merge([str(tmp_path / "cut.gpkg")], town, BUILDINGS, {"before": None, "after": None})
