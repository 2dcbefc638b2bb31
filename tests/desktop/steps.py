"""Inside the QGIS desktop: a mapper's first hour, from the zip to the report."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import QgsApplication, QgsMapLayer, QgsProject, QgsVectorLayer
from qgis.gui import QgsProcessingAlgorithmDialogBase
from qgis.PyQt.QtCore import QMetaObject, QPoint, QTimer
from qgis.PyQt.QtWidgets import QAction, QApplication, QDialog, QDockWidget, QFileDialog, QToolBar, QWidget
from qgis.utils import iface, plugins, reloadPlugin, unloadPlugin

from .hands import (
    Steps,
    child_processes,
    click,
    drag,
    drop_files,
    expect,
    install,
    named,
    pause,
    picture,
    press,
    shown,
    until,
)


def first_hour(given: dict[str, str], noted: dict[str, Any]) -> Steps:
    pictures, imagery = Path(given["pictures"]), Path(given["home"]) / "imagery"
    named(QDockWidget, "Browser").hide()
    yield from install(given["zip"])
    yield from click(named(QToolBar, "aftermapToolbar").widgetForAction(named(QAction, "aftermapMap")))
    panel = named(QDockWidget, "aftermapDropPanel")

    drop_files(panel, imagery / "hills.tif")
    yield from until(panel.form.isVisible, "the dropped image's form")
    yield from _look(pictures / "1_dropped.png")
    yield from click(panel.form.run)
    yield from _set_up_engine(given["engine"], pictures)
    row, landslides = yield from _result(panel)
    expect(landslides.featureCount() > 5, "landslides")
    expect(landslides.renderer().symbol().color().getRgb() == (255, 110, 0, 70), "the landslides' style")
    yield from _look(pictures / "3_landslides.png")
    yield from _review_landslides(row, landslides, pictures)
    yield from _report(row, pictures, "5_landslide_report")
    noted["landslides"] = landslides.featureCount()

    iface.newProject(False)
    named(QDockWidget, "aftermapReviewPanel").hide()
    yield from _damage(panel, imagery, pictures, noted)
    yield from _reload(imagery)


def _look(path: Path) -> Steps:
    iface.messageBar().clearWidgets()
    yield from pause(1.5)
    picture(path)


def _set_up_engine(engine: str, pictures: Path) -> Steps:
    dialog = yield from until(lambda: named(QDialog, "aftermapSetupDialog"), "the offer to set up the engine")
    yield from _look(pictures / "2_set_up.png")
    if engine == "download":
        yield from click(dialog.download)
        return

    def choose() -> None:
        """From a timer, because a file dialog blocks its caller."""
        if (chooser := shown(QFileDialog)) is None:
            QTimer.singleShot(100, choose)
        else:
            chooser.findChild(QWidget, "fileNameEdit").setText(engine)
            QMetaObject.invokeMethod(chooser, "accept")

    QTimer.singleShot(100, choose)
    yield from click(dialog.from_folder if Path(engine).is_dir() else dialog.existing)


def _result(panel: Any) -> Steps:
    yield from until(lambda: any(run.result_id for run in panel.rows), "a result", 3000)
    ((run, row),) = panel.rows.items()
    return row, QgsProject.instance().mapLayer(run.result_id)


def _open_review(row: Any) -> Steps:
    yield from click(row.review)
    review = yield from until(lambda: named(QDockWidget, "aftermapReviewPanel"), "the review panel")
    yield from until(lambda: review.session.current is not None, "a feature to review")
    return review


def _review_landslides(row: Any, landslides: QgsVectorLayer, pictures: Path) -> Steps:
    review, count = (yield from _open_review(row)), landslides.featureCount()
    yield from press("Return")
    yield from press("Delete")
    expect(landslides.featureCount() == count - 1, "Delete to reject")
    yield from press("BackSpace")
    expect(landslides.featureCount() == count, "Backspace to undo")
    yield from _look(pictures / "4_review.png")
    yield from click(review.controls.save)
    saved = QgsVectorLayer(landslides.source())
    expect(sum(feature["reviewed"] for feature in saved.getFeatures()) == 1, "one saved review")


def _report(row: Any, pictures: Path, name: str) -> Steps:
    yield from click(row.report)
    form = yield from until(lambda: shown(QgsProcessingAlgorithmDialogBase), "the report's form")
    yield from _look(pictures / f"{name}_form.png")
    yield from click(form.runButton())
    yield from until(lambda: form.results().get("OUTPUT"), "the report")
    (pictures / f"{name}.pdf").write_bytes(Path(form.results()["OUTPUT"]).read_bytes())
    yield from pause()
    picture(pictures / f"{name}_done.png")
    form.close()


def _place_in_tree(layer: QgsMapLayer) -> QPoint:
    view = iface.layerTreeView()
    return view.visualRect(view.node2index(QgsProject.instance().layerTreeRoot().findLayer(layer.id()))).center()


def _damage(panel: Any, imagery: Path, pictures: Path, noted: dict[str, Any]) -> Steps:
    before, after = (iface.addRasterLayer(str(imagery / f"{name}.tif"), name) for name in ("town_before", "town_after"))
    tree = iface.layerTreeView().viewport()
    yield from pause(1)
    iface.mapCanvas().zoomToFullExtent()
    yield from _context_menu(tree, after, pictures)
    expect(panel.form.after.currentLayer() is after, "the context menu to fill the panel")
    yield from drag(tree, _place_in_tree(before), panel.target)
    expect(len(QgsProject.instance().layerTreeRoot().findLayers()) == 2, "a dragged layer to stay in the project")
    expect(panel.form.before.currentLayer() is before, "the dates to be told apart")
    yield from _look(pictures / "7_pair.png")
    yield from click(panel.form.run)
    row, buildings = yield from _result(panel)
    expect(buildings.renderer().classAttribute() == "damage_gra", "the buildings' style")
    yield from _look(pictures / "8_damage.png")

    review = yield from _open_review(row)
    first = review.session.current.id()
    iface.mapCanvas().zoomToFullExtent()
    yield from _look(pictures / "9_review_damage.png")
    yield from press("2")
    expect(buildings.getFeature(first)["damage_gra"] == "Damaged", "the key 2 to regrade")
    review.controls.mode.setCurrentIndex(1)
    review.controls.mode.activated.emit(1)
    review.controls.sample_size.setValue(10)
    yield from click(review.controls.draw)
    for _ in range(review.session.left):
        yield from press("4")
    expect("95% interval" in review.controls.progress.text() and review.session.estimate(), "an estimate")
    yield from _look(pictures / "10_sample.png")
    yield from click(review.controls.save)
    yield from _report(row, pictures, "11_damage_report")
    noted["buildings"] = buildings.featureCount()


def _context_menu(tree: QWidget, layer: QgsMapLayer, pictures: Path) -> Steps:
    """The menu blocks its caller, but QGIS's event loop, and so this script, goes on inside it."""
    yield from click(tree, _place_in_tree(layer), button=3)
    menu = yield from until(QApplication.activePopupWidget, "the layer's menu")
    ours = next(action for action in menu.actions() if action.text() == "Aftermap")
    yield from click(menu, menu.actionGeometry(ours).center())
    yield from pause()
    picture(pictures / "6_context_menu.png")
    yield from click(ours.menu(), ours.menu().actionGeometry(named(QAction, "aftermap_assess_damage")).center())


def _leftovers() -> list[str]:
    window = iface.mainWindow()
    parts = [part for kind in (QDockWidget, QToolBar, QAction) for part in window.findChildren(kind)]
    return [
        *(part.objectName() for part in parts if part.objectName().startswith("aftermap")),
        *(action.text() for action in iface.rasterMenu().actions() if action.text() == "Aftermap"),
        *(task.description() for task in QgsApplication.taskManager().activeTasks()),
        *(command for command in child_processes() if "engine.worker" in command),
    ]


def _reload(imagery: Path) -> Steps:
    """Each time in the middle of a run."""
    for leave in (reloadPlugin, unloadPlugin):
        panel = plugins["aftermap"].desktop.show_drop_panel()
        drop_files(panel, imagery / "province.tif")
        yield from until(panel.form.isVisible, "the dropped image's form")
        panel.form.run.click()
        yield from until(lambda: sum("engine.worker" in each for each in _leftovers()) == 1, "a worker")
        yield from pause()
        expect(_leftovers().count("aftermapToolbar") == 1 and "Map landslides" in str(_leftovers()), "a running task")
        leave("aftermap")
        yield from pause()
        expect(not {"aftermapDropPanel", "aftermapReviewPanel"} & set(_leftovers()), "no panel")
    expect(not _leftovers(), f"nothing left, but there is {_leftovers()}")
