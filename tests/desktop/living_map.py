"""Inside the QGIS desktop: a map that lives on. Map, grade, improve, outline, split, update and merge."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import Any

from qgis.core import QgsFeature, QgsPointXY, QgsVectorLayer
from qgis.PyQt.QtCore import QPoint
from qgis.PyQt.QtWidgets import (
    QAction,
    QApplication,
    QComboBox,
    QDialogButtonBox,
    QDockWidget,
    QFileDialog,
    QLineEdit,
    QToolBar,
)
from qgis.utils import iface

from .hands import Steps, click, drop_files, expect, install, named, pause, picture, press, shown, until, xdotool

_PATIENCE = 900  # seconds, for a job


def living_map(given: dict[str, str], noted: dict[str, Any]) -> Steps:
    """Work on the image `hills`, and on `before`, `after` and `later`. Either may be left out."""
    pictures = Path(given["pictures"])
    named(QDockWidget, "Browser").hide()
    os.environ["AFTERMAP_PYTHON"] = given["engine"]
    yield from install(given["zip"])
    if "hills" in given:
        yield from _landslides(Path(given["hills"]), pictures)
        iface.newProject(False)
    if "after" in given:
        review = yield from _map_and_review(Path(given["before"]), Path(given["after"]))
        yield from _grade_and_improve(review, pictures)
        yield from _outline_again(review, "2", pictures / "25_outline_building.png")
        yield from _update_and_merge(review, Path(given["later"]), pictures)


def _look(path: Path) -> Steps:
    yield from pause(1.5)
    picture(path)


def _pixel(place: QgsPointXY, layer: QgsVectorLayer) -> QPoint:
    canvas = iface.mapCanvas()
    pixel = canvas.getCoordinateTransform().transform(canvas.mapSettings().layerToMapCoordinates(layer, place))
    return QPoint(round(pixel.x()), round(pixel.y()))


def _click_map(place: QgsPointXY, layer: QgsVectorLayer, button: int = 1) -> Steps:
    yield from click(iface.mapCanvas().viewport(), _pixel(place, layer), button)


def _middle(feature: QgsFeature) -> QgsPointXY:
    return feature.geometry().poleOfInaccessibility(feature.geometry().length() / 1000)[0].asPoint()


def _choose(box: QComboBox, text: str) -> Steps:
    yield from click(box)
    view, row = box.view(), box.findText(text)
    yield from click(view.viewport(), view.visualRect(box.model().index(row, 0)).center())
    expect(box.currentText() == text, f"{text} to be chosen")


def _ready(review: Any) -> Steps:
    yield from until(lambda: review.revisions.run is None and review.session.ready, "the panel", _PATIENCE)
    return review.session


def _key(review: Any, *keys: str) -> Steps:
    for key in keys:
        yield from press(key)
        yield from _ready(review)


def _verdicts(layer: QgsVectorLayer) -> dict[str, object]:
    return {each["aft_id"]: each["damage_gra"] for each in layer.getFeatures() if each["reviewed"]}


def _map_and_review(*images: Path) -> Steps:
    yield from click(named(QToolBar, "aftermapToolbar").widgetForAction(named(QAction, "aftermapMap")))
    panel = named(QDockWidget, "aftermapDropPanel")
    drop_files(panel, *images)
    yield from until(panel.form.isVisible, "the dropped images' form")
    yield from click(panel.form.run)
    row = yield from until(
        lambda: next((row for run, row in panel.rows.items() if run.result_id), None), "a map", _PATIENCE
    )
    yield from click(row.review)
    expect(iface.mainWindow().width() <= QApplication.primaryScreen().size().width(), "both panels to fit the screen")
    panel.hide()
    review = named(QDockWidget, "aftermapReviewPanel")
    yield from until(lambda: review.session and review.session.current is not None, "a feature to review")
    return review


def _bring_up(review: Any, feature: QgsFeature) -> Steps:
    """Show a feature, and open it with a click."""
    layer, canvas = review.session.layer, iface.mapCanvas()
    canvas.setExtent(canvas.mapSettings().layerExtentToOutputExtent(layer, feature.geometry().boundingBox().scaled(2)))
    canvas.refresh()
    yield from _click_map(_middle(feature), layer)
    expect(review.session.current.id() == feature.id(), "a click to open the feature")


def _outline_again(review: Any, key: str, path: Path) -> Steps:
    """Make the surest large feature a missed one, and outline it with a click."""
    layer, product = review.session.layer, review.session.product
    features = sorted((each for each in layer.getFeatures() if not each["reviewed"]), key=lambda each: each["area_m2"])
    missed = min(
        features[len(features) * 2 // 3 :],
        key=lambda each: (each[product.score_field] or 0) * (1 if product.grades else -1),
    )
    yield from _bring_up(review, missed)
    yield from _key(review, "Delete", "o")
    yield from _click_map(_middle(missed), layer)
    yield from until(lambda: review.outliner.has_outline, "an outline", _PATIENCE)
    yield from _look(path)
    yield from _key(review, key, "Escape")
    drawn = next(each for each in layer.getFeatures() if each.geometry().contains(_middle(missed)))
    expect(drawn["det_method"] == "Photo-interpretation" and drawn["area_m2"] > 0, "the outline to be kept")
    return drawn


def _landslides(image: Path, pictures: Path) -> Steps:
    review = yield from _map_and_review(image)
    layer, controls = review.session.layer, review.controls
    yield from _choose(controls.type, "Debris flow")
    yield from press("n")
    yield from xdotool("type", "Road cut at 2 km")
    yield from _key(review, "Return")
    expect(review.session.current["rev_note"] == "Road cut at 2 km", "a note, and no step to the next feature")
    yield from _look(pictures / "20_landslide_verdict.png")
    drawn = yield from _outline_again(review, "Return", pictures / "21_outline_landslide.png")

    count, middle, box = layer.featureCount(), _middle(drawn), drawn.geometry().boundingBox().scaled(1.1)
    yield from _bring_up(review, drawn)
    iface.actionSplitFeatures().trigger()
    for y, button in ((box.yMinimum(), 1), (box.yMaximum(), 1), (box.yMaximum(), 3)):
        yield from _click_map(QgsPointXY(middle.x(), y), layer, button)
    parts = [each for each in layer.getFeatures() if drawn.geometry().contains(_middle(each))]
    expect(len({each["aft_id"] for each in parts}) == len(parts) > 1, "parts with IDs of their own")
    expect(abs(sum(each["area_m2"] for each in parts) - drawn["area_m2"]) < 1, "the parts' areas to add up")
    yield from press("ctrl+z")
    expect(layer.featureCount() == count, "one undo to take back the split")

    yield from _choose(controls.mode, "Sweep the area")
    yield from _key(review, "Return")
    expect(controls.progress.text().startswith("1 of "), "a swept cell")
    yield from _look(pictures / "22_sweep.png")
    yield from click(controls.save)


def _grade_and_improve(review: Any, pictures: Path) -> Steps:
    """Play a mapper who is stricter than the model: whatever it did not call destroyed is intact."""
    layer, controls, canvas = review.session.layer, review.controls, iface.mapCanvas()
    for _ in range(20):
        feature = review.session.current
        expect(
            canvas.extent().contains(canvas.mapSettings().layerToMapCoordinates(layer, _middle(feature))),
            "the map to follow",
        )
        yield from _key(review, "1" if feature["model_gra"] == "Destroyed" else "4")
    iface.actionSelect().trigger()
    corners = [canvas.mapToGlobal(canvas.rect().center() + QPoint(step, step)) for step in (-60, 0, 60)]
    moves = [("mousemove", corner.x(), corner.y(), "sleep", 0.2) for corner in corners]
    yield from xdotool(*moves[0], "mousedown", 1, *moves[1], *moves[2], "mouseup", 1)
    selected = layer.selectedFeatureIds()
    yield from _look(pictures / "23_selection.png")
    yield from _key(review, "Return", "p")
    expect(selected and all(layer.getFeature(each)["reviewed"] for each in selected), "one key to confirm a selection")

    verdicts = _verdicts(layer)
    yield from click(controls.improve)
    yield from _ready(review)
    yield from _look(pictures / "24_improved.png")
    expect(controls.status.text() and _verdicts(layer) == verdicts, "an answer, and the same verdicts")


def _update_and_merge(review: Any, later: Path, pictures: Path) -> Steps:
    controls, first = review.controls, review.session.layer
    verdicts = _verdicts(first)
    image = iface.addRasterLayer(str(later), "next day")
    yield from _choose(controls.comparison.after.picker, image.name())
    yield from click(controls.comparison.update_result)
    updated = (yield from _ready(review)).layer
    expect(updated is not first and _verdicts(updated) == verdicts, "a new result with the same verdicts")
    yield from _look(pictures / "26_updated.png")

    file = Path(updated.source().partition("|")[0])
    copy = iface.addVectorLayer(f"{shutil.copy(file, file.with_stem('colleague'))}|layername=buildings", "", "ogr")
    given: dict[str, object] = {}
    for layer, keys in ((copy, ("Right", "3")), (updated, ("2",))):
        yield from _choose(controls.result, layer.name())
        yield from _ready(review)
        yield from _key(review, *keys)
        yield from click(controls.save)
        given |= _verdicts(layer).items() - verdicts.items()
    yield from click(controls.more)
    menu = yield from until(QApplication.activePopupWidget, "the menu")
    yield from click(menu, menu.actionGeometry(controls.merge).center())
    chooser = yield from until(lambda: shown(QFileDialog), "the choice of files")
    chooser.findChild(QLineEdit, "fileNameEdit").setText("colleague.gpkg")
    yield from click(chooser.findChild(QDialogButtonBox).button(QDialogButtonBox.StandardButton.Open))
    expect(shown(QFileDialog) is None, "the file to be taken")
    yield from until(lambda: review.session.layer is not updated, "the merged result", _PATIENCE)
    merged = (yield from _ready(review)).layer
    expect(len(given) == 2 and _verdicts(merged) == verdicts | given, "everyone's verdicts")
    expect(merged.featureCount() == updated.featureCount(), "no building twice")
    yield from _look(pictures / "27_merged.png")
