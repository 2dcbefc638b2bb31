import subprocess

from aftermap.core.products import LANDSLIDES
from aftermap.plugin import main
from aftermap.processing_provider.results.styling import apply_style
from aftermap.processing_provider.worker.client import WORKERS
from aftermap.tests.support.in_qgis.drawn_layers import buildings
from aftermap.tests.support.in_qgis.waiting import wait_until
from qgis.core import QgsApplication, QgsExpression, QgsExpressionContext, QgsRasterLayer, QgsSettings
from qgis.PyQt.QtWidgets import QAction, QDockWidget, QToolBar


def parts(window):
    found = (part.objectName() for kind in (QDockWidget, QToolBar, QAction) for part in window.findChildren(kind))
    return sorted(name for name in found if name.startswith("aftermap"))


def test_unloading_in_a_run_leaves_no_panel_task_or_worker_and_keeps_reviews(
    plugin, qgis_iface, scenes, project, tmp_path
):
    window, town = qgis_iface.mainWindow(), buildings(project, [(0.5, "Possibly damaged")])
    plugin.unload()
    others = parts(window)
    plugin.initGui()
    loaded = parts(window)
    review, panel = plugin.desktop.review(town), plugin.desktop.show_drop_panel()
    wait_until(lambda: review.session.ready)
    review.controls.confirm.click()
    panel.form.show_images(
        [project.addMapLayer(QgsRasterLayer(str(scenes / "big.tif"), name)) for name in "ab"], LANDSLIDES.goals[0]
    )
    panel.form.folder.setFilePath(str(tmp_path))
    panel.form.run.click()
    wait_until(lambda: WORKERS.busy)
    (worker,) = WORKERS.busy
    plugin.unload()
    try:
        assert parts(window) == others != loaded
        assert not QgsApplication.taskManager().activeTasks()
        assert worker.process.poll() is not None
        assert not list(tmp_path.iterdir())
        assert next(town.getFeatures())["reviewed"]
    finally:
        QgsSettings().remove("aftermap")
        plugin.initGui()
    assert parts(window) == loaded


def test_a_translation_is_used(plugin, tmp_path, monkeypatch):
    (tmp_path / "i18n").mkdir()
    (tmp_path / "i18n" / "aftermap_es.ts").write_text(
        "<TS version='2.1' language='es'><context><name>Aftermap</name><message><source>Damage by district</source>"
        "<translation>Daños por distrito</translation></message></context></TS>",
        encoding="utf-8",
    )
    subprocess.run(["lrelease", tmp_path / "i18n" / "aftermap_es.ts"], check=True, capture_output=True)
    plugin.unload()
    with monkeypatch.context() as patch:
        patch.setattr(main, "RESOURCES", tmp_path)
        QgsSettings().setValue("locale/overrideFlag", True)
        QgsSettings().setValue("locale/userLocale", "es_CO")
        plugin.initGui()
        QgsSettings().remove("locale")
    title = QgsApplication.processingRegistry().algorithmById("aftermap:damage_by_district").displayName()
    plugin.unload()
    plugin.initGui()
    assert title == "Daños por distrito"


def test_a_grade_that_a_user_typed_stays_text_in_the_map_tip(project):
    town = buildings(project, [(None, "<img src=x> & co")])
    apply_style(town, "buildings")
    context = QgsExpressionContext()
    context.setFeature(next(town.getFeatures()))
    tip = QgsExpression.replaceExpressionText(town.mapTipTemplate(), context)
    assert tip == "<b>&lt;img src=x> &amp; co</b><br>100 m²<br>Automatic, not reviewed"
