import re
import shutil

import pytest
from aftermap.core.products import goals
from aftermap.plugin.run.imagery import measure
from aftermap.plugin.run.row import RunRow
from aftermap.plugin.run.runs import Run, State
from aftermap.plugin.run.sorting import by_date
from aftermap.plugin.run.time_estimate import learn_pace
from aftermap.processing_provider.results.layers import find_imagery, provenance_of
from aftermap.tests.support.in_qgis.drawn_layers import NORTH, WEST, analysed, box, drawn
from aftermap.tests.support.in_qgis.dropping import drop, files, finish, layers
from aftermap.tests.support.in_qgis.waiting import wait_until
from osgeo import gdal
from qgis.core import (
    Qgis,
    QgsMimeDataUtils,
    QgsRasterLayer,
    QgsRectangle,
    QgsVectorFileWriter,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import Qt

LANDSLIDES, NEW_LANDSLIDES, DAMAGE = goals()


@pytest.fixture
def errors(qgis_iface):
    return lambda: qgis_iface.messageBar().get_messages(Qgis.MessageLevel.Critical)


def look_at(canvas, layer, west, south, side):
    canvas.setDestinationCrs(layer.crs())
    canvas.setExtent(QgsRectangle(west, south, west + side, south + side))
    return canvas.extent()


def test_a_dropped_file_becomes_a_styled_group_and_never_replaces_an_earlier_result(panel, scenes, project, tmp_path):
    for _ in range(2):
        drop(panel, files(scenes / "hills.tif", scenes / "hills.tif.aux.xml"))
        assert panel.form.summary.text() == "hills: 0.80 m pixels, 38 ha\nTime: about 5 s"
        panel.form.run.click()
    first, second = finish(panel)
    assert len(project.mapLayersByName("hills")) == 1
    for run, name in ((first, "hills_landslides"), (second, "hills_landslides_2")):
        result, area = (node.layer() for node in project.layerTreeRoot().findGroup(name).findLayers())
        assert (result.id(), result.name(), area.name()) == (run.result_id, "Landslides: hills", "Analysed area: hills")
        assert panel.rows[run].status.text() == f"Landslides: {result.featureCount()}.\nGround analysed: 38 ha."
        assert panel.rows[run].warnings.isHidden()
        assert find_imagery(result, project, "after").name() == "hills"
        reopened = QgsVectorLayer(f"{tmp_path}/results/{name}.gpkg|layername=landslides")
        assert reopened.renderer().symbol().color().getRgb() == (255, 110, 0, 70)
    project.removeMapLayer(first.result_id)
    assert list(panel.rows) == [second]


def test_a_queue_goes_on_after_a_failure_and_a_cancel(panel, scenes, project, tmp_path, errors):
    names = ("big.tif", "bgrn.tif", "hills.tif", "hills.tif", "hills.tif")
    images = [project.addMapLayer(QgsRasterLayer(str(scenes / name), f"<b>{n}")) for n, name in enumerate(names)]
    assert drop(panel, layers(*images)).dropAction() == Qt.DropAction.CopyAction
    panel.form.apart.setChecked(True)  # One run for each, and not a mosaic.
    panel.form.run.click()
    running, _, waiting, _, _ = panel.rows.values()
    waiting.cancel.click()
    project.removeMapLayer(images[3])
    wait_until(lambda: running.run.percent > 0)
    running.cancel.click()
    runs = finish(panel)
    assert [run.state.name for run in runs] == ["CANCELLED", "FAILED", "CANCELLED", "FAILED", "DONE"]
    assert "which is red" in panel.rows[runs[1]].status.text()
    assert "has left the project" in errors()[1]
    assert "&lt;b&gt;1" in errors()[0]
    assert [path.name for path in (tmp_path / "results").glob("*.gpkg")] == ["_b_4_landslides.gpkg"]
    panel.rows[runs[1]].again.click()
    assert panel.form.images == [images[1]]


def test_the_map_extent_limits_the_estimate_and_the_run(panel, scenes, project, qgis_canvas):
    drop(panel, files(scenes / "hills.tif"))
    image = panel.form.images[0]
    look_at(qgis_canvas, image, WEST - 5000, NORTH, 100)
    panel.form.in_view.setChecked(True)
    assert (panel.form.summary.text(), panel.form.run.isEnabled()) == ("hills: outside the map extent.", False)
    seen = look_at(qgis_canvas, image, WEST + 200, NORTH - 400, 160).intersect(image.extent()).area()
    wait_until(panel.form.run.isEnabled)
    assert f"{seen / 1e4:.1f} ha" in panel.form.summary.text()
    panel.form.run.click()
    assert finish(panel)[0].figures["ANALYSED_M2"] == pytest.approx(seen, rel=0.02)


def test_a_web_layer_from_the_browser_is_held_to_the_map_extent(panel, scenes, serve, tmp_path, qgis_canvas):
    """One tile at zoom 16, near 60° north, where a map metre is half a metre."""
    column, row, side = 2**15, 19_031, 40_075_016.686 / 2**16
    (tmp_path / f"16/{column}").mkdir(parents=True)
    gdal.Translate(str(tmp_path / f"16/{column}/{row}.png"), str(scenes / "hills.tif"), width=256, height=256)
    uri = QgsMimeDataUtils.Uri()
    uri.layerType, uri.providerKey, uri.name = "raster", "wms", "Tiles"
    uri.uri = f"type=xyz&zmax=19&url={serve(tmp_path).url}/{{z}}/{{x}}/{{y}}.png"
    drop(panel, QgsMimeDataUtils.encodeUriList([uri]))
    view = look_at(qgis_canvas, panel.form.images[0], 0, (2**15 - row - 1) * side, side)
    panel.form.metres.setValue(1.2)
    assert panel.form.in_view.isChecked() and not panel.form.in_view.isEnabled()
    assert re.fullmatch(r"Tiles: 1.2 m pixels, (.+) ha\nTime: .+ plus the download", panel.form.summary.text())
    assert float(panel.form.summary.text().split()[4]) == pytest.approx(view.area() / 4e4, rel=0.05)
    panel.form.run.click()
    (run,) = finish(panel)
    assert run.figures["ANALYSED_M2"] == pytest.approx(side**2 / 4, rel=0.02), run.error


@pytest.mark.parametrize(("goal", "held"), [(DAMAGE, False), (NEW_LANDSLIDES, True)])
def test_a_file_from_before_bounds_a_web_layer_for_damage_only(panel, scenes, project, closed_port, goal, held):
    tiles = QgsRasterLayer(f"type=xyz&url=http://127.0.0.1:{closed_port}/{{z}}/{{x}}/{{y}}.png", "after", "wms")
    images = [QgsRasterLayer(str(scenes / "hills.tif"), "before"), tiles]
    panel.form.show_images(project.addMapLayers(images, False), DAMAGE)
    panel.form.goal.setCurrentText(goal.label)
    assert panel.form.in_view.isChecked() == held


def test_of_a_file_with_several_layers_none_is_guessed_to_be_the_footprints(panel, project, tmp_path, errors):
    path, options = str(tmp_path / "osm.gpkg"), QgsVectorFileWriter.SaveVectorOptions()
    for options.layerName in ("land_use", "buildings"):
        polygons = analysed(project, box(0, 0, 10))
        QgsVectorFileWriter.writeAsVectorFormatV3(polygons, path, project.transformContext(), options)
        options.actionOnExistingFile = QgsVectorFileWriter.ActionOnExistingFile.CreateOrOverwriteLayer
        project.removeAllMapLayers()
        drop(panel, files(path))
        assert (panel.form.footprints.currentLayer() is None) == (options.layerName == "buildings")
    assert "osm cannot be opened" in errors()[0]


def test_a_damage_run_tells_what_was_not_analysed_and_hides_the_footprints(panel, scenes, project):
    dates = {"pre": "earlier.tif", "post": "hills.tif"}
    images = [project.addMapLayer(QgsRasterLayer(str(scenes / file), name)) for name, file in dates.items()]
    houses = drawn(project, "Houses", "", [(box(*at, 12),) for at in ((50, 50), (-10, 50), (-10, 90), (5000, 50))])
    drop(panel, layers(*images, houses))
    panel.form.run.click()
    row = panel.rows[finish(panel)[0]]
    assert re.match(r"Buildings: 3\..* Not\sAnalysed:\s2\.\nGround analysed:", row.status.text())
    assert not project.layerTreeRoot().findLayer(houses).isVisible()


def test_a_warning_about_the_map_is_in_its_row_and_its_record(panel, scenes, project):
    drop(panel, files(scenes / "cloudy.tif"))
    panel.form.run.click()
    row = panel.rows[finish(panel)[0]]
    (warning,) = provenance_of(project.mapLayer(row.run.result_id)).warnings
    assert "thick cloud" in warning
    assert (row.warnings.text(), row.warnings.isHidden()) == (f"Warning: {warning}", False)


def test_what_cannot_be_opened_is_named_and_the_rest_is_kept(panel, scenes, tmp_path, errors):
    (tmp_path / "notes.tif").write_text("hello")
    drop(panel, files(tmp_path / "notes.tif", scenes / "picture.png", scenes / "hills.tif"))
    assert "notes cannot be opened" in errors()[0]
    assert "picture: its place is unknown" in panel.form.summary.text()
    assert [run.name for run in panel.form.plan().runs] == ["hills"]


def test_two_dates_are_offered_for_damage_but_their_order_is_never_guessed(panel, scenes, project, tmp_path):
    one, other = (shutil.copy(scenes / "hills.tif", tmp_path / name) for name in ("a.tif", "b.tif"))
    footprints = analysed(project, box(0, 0, 10))
    drop(panel, files(one, other))
    assert panel.form.goal.currentText() == "Building damage"
    assert not panel.form.run.isEnabled()
    drop(panel, layers(footprints))
    after, before = panel.form.images
    panel.form.before.setLayer(before)
    panel.form.after.setLayer(after)
    assert panel.form.plan().runs[0].layers == {"PRE": before.id(), "POST": after.id(), "FOOTPRINTS": footprints.id()}
    project.addMapLayer(QgsRasterLayer(str(scenes / "hills.tif"), "c"))
    project.removeMapLayer(before)
    assert panel.form.before.currentLayer() is None


def test_damage_can_be_mapped_from_one_image_and_the_panel_says_what_that_misses(panel, scenes):
    drop(panel, files(scenes / "hills.tif"))
    panel.form.goal.setCurrentText(NEW_LANDSLIDES.label)
    assert not panel.form.run.isEnabled()
    panel.form.goal.setCurrentText(DAMAGE.label)
    assert [run.layers for run in panel.form.plan().runs] == [{"POST": panel.form.images[0].id()}]
    assert "no image from before" in panel.form.summary.text()


@pytest.mark.parametrize(
    ("before", "after", "known"),
    [
        ("town_PRE.tif", "town-post2.tif", True),
        ("z_2023-12-30.tif", "a_20240102.tif", True),
        ("before/image.tif", "after/image.tif", True),
        ("preview.tif", "poster.tif", False),
        ("03-04-2024.tif", "04-03-2024.tif", False),
    ],
)
def test_the_order_of_two_dates(project, scenes, tmp_path, before, after, known):
    pair = []
    for path in (tmp_path / before, tmp_path / after):
        path.parent.mkdir(exist_ok=True)
        pair.append(project.addMapLayer(QgsRasterLayer(str(shutil.copy(scenes / "hills.tif", path)), path.stem)))
    assert by_date(pair) == by_date(pair[::-1]) == ((pair[:1], pair[1:]) if known else None)


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857"])
def test_resolution_and_area_are_on_the_ground(scenes, project, tmp_path, crs):
    gdal.Warp(str(tmp_path / "warped.tif"), str(scenes / "hills.tif"), dstSRS=crs)
    measures = measure(project.addMapLayer(QgsRasterLayer(str(tmp_path / "warped.tif"))), [], 1)
    assert measures == pytest.approx((0.8, 614.4**2), rel=0.02)


@pytest.mark.parametrize(
    ("marks", "text"),
    [
        ([(0, 1), (30, 5), (31, 10)], "Running"),
        ([(0, 1), (30, 10), (90, 20)], "Running: about 8 min left"),
    ],
)
def test_a_long_run_says_how_much_is_left_whatever_its_start_took(marks, text, tmp_path):
    row = RunRow(Run(LANDSLIDES, "hills", {}, {}, tmp_path, state=State.RUNNING, marks=marks))
    row.refresh()
    assert (row.status.text(), row.progress.value()) == (text, marks[-1][1])


def test_the_estimate_follows_this_computers_pace(panel, scenes):
    drop(panel, files(scenes / "big.tif"))
    assert panel.form.summary.text().endswith("about 10 s")
    learn_pace(LANDSLIDES, 29, 600)
    panel.form.refresh()
    assert panel.form.summary.text().endswith("about 10 min")


def test_each_goal_adapts_if_its_job_does_by_default(panel, scenes):
    drop(panel, files(scenes / "hills.tif"))
    assert panel.form.plan().runs[0].options["ADAPT"] is True
    panel.form.goal.setCurrentIndex(panel.form.goal.count() - 1)
    assert not panel.form.adapt.isChecked()
