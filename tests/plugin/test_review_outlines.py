"""Click to outline, with the real model in the real worker."""

import pytest
from aftermap.processing_provider.results.layers import remember_imagery
from aftermap.tests.support.in_qgis.drawn_layers import LANDSLIDE_FIELDS, box, buildings, drawn
from aftermap.tests.support.in_qgis.reviewing import click_map, press, review, saved_as
from aftermap.tests.support.in_qgis.waiting import wait_until
from qgis.core import Qgis, QgsRasterLayer
from qgis.PyQt.QtCore import Qt

Key = Qt.Key
CLEARINGS = """
import sys
from aftermap.tests.support.scenery import landslide_scene
from aftermap.tests.support.synthetic import placed, write_raster
rgb = landslide_scene(256, scars=0)[0]
rgb[30:70, 40:100] = rgb[120:160, 130:170] = 200, 180, 150
write_raster(sys.argv[1], rgb, placed(1))
"""
WIDE, SQUARE = box(40, 30, 60, 40), box(130, 120, 40)


@pytest.fixture(scope="module")
def image_file(in_engine, tmp_path_factory):
    in_engine(CLEARINGS, path := tmp_path_factory.mktemp("outlines") / "clearings.tif")
    return path


@pytest.fixture
def outlining(review_panel, project, image_file):
    def begin(layer):
        remember_imagery(layer, None, project.addMapLayer(QgsRasterLayer(str(image_file), "clearings")))
        review_panel.controls.follow.setChecked(False)
        review(review_panel, layer)
        press(review_panel, Key.Key_O)
        return layer

    return begin


def click(panel, canvas, shape, button=Qt.MouseButton.LeftButton):
    click_map(canvas, shape, button)
    wait_until(lambda: panel.outliner.is_answered or not panel.outliner.isActive())


def iou(first, second):
    return first.intersection(second).area() / first.combine(second).area()


def test_enter_keeps_an_outline_which_takes_the_place_of_a_fragment(review_panel, outlining, project, canvas, tmp_path):
    panel, fragment = review_panel, (box(135, 125, 10), 100.0, 40.0, 0.6, "Automatic extraction", False)
    slides = outlining(saved_as(project, drawn(project, "S", LANDSLIDE_FIELDS, [fragment]), tmp_path / "slides.gpkg"))
    click_map(canvas, WIDE)
    press(panel, Key.Key_Return)  # Before there is an outline, it must not confirm the feature under review.
    assert not slides.isModified()
    click(panel, canvas, box(70, 150, 2), Qt.MouseButton.RightButton)
    assert [inside for _, inside in panel.outliner.clicks] == [True, False]
    press(panel, Key.Key_Backspace)
    wait_until(lambda: panel.outliner.has_outline)
    press(panel, Key.Key_Return)
    name = slides.getFeature(1)["aft_id"]
    click(panel, canvas, SQUARE)
    press(panel, Key.Key_Return)
    grown, added = sorted(slides.getFeatures(), key=lambda each: each["area_m2"])
    assert iou(added.geometry(), WIDE) > 0.85 and iou(grown.geometry(), SQUARE) > 0.85
    assert added["area_m2"] == pytest.approx(added.geometry().area(), rel=0.01)
    assert grown["aft_id"] == name != added["aft_id"] and added["det_method"] == "Photo-interpretation"
    assert panel.controls.progress.text() == "2 of 2 reviewed. Not saved yet."
    press(panel, Key.Key_Backspace, Key.Key_Backspace, Key.Key_Escape)
    assert [each["area_m2"] for each in slides.getFeatures()] == [100] and canvas.mapTool() is panel.map.pick


def test_a_building_is_kept_with_a_grade_or_asks_for_one(review_panel, outlining, project, canvas, qgis_iface):
    panel, town = review_panel, outlining(buildings(project, [(0.9, "Damaged")], "EPSG:4326"))
    click(panel, canvas, WIDE)
    press(panel, Key.Key_1)
    click(panel, canvas, SQUARE)
    press(panel, Key.Key_Return)
    assert "give it a grade" in panel.controls.feature.text()
    press(panel, Key.Key_4)
    click(panel, canvas, WIDE)
    press(panel, Key.Key_2)
    assert "on the map already" in qgis_iface.messageBar().get_messages(Qgis.MessageLevel.Critical)[0]
    found = sorted((each["area_m2"], each["damage_gra"]) for each in town.getFeatures() if each["reviewed"])
    assert found == [(pytest.approx(1600, rel=0.15), "No visible damage"), (pytest.approx(2400, rel=0.15), "Destroyed")]
