"""Delivering from the panel, and an inventory that follows QGIS's edits."""

import json
from pathlib import Path

import numpy as np
import processing
import pytest
from aftermap.core.summary.inventory import OUTLINE_FIELDS
from aftermap.processing_provider.results.layers import value_of
from aftermap.tests.support.in_qgis.drawn_layers import NORTH, UTM, WEST, box
from aftermap.tests.support.in_qgis.reviewing import pdf_pages, review
from aftermap.tests.support.in_qgis.waiting import wait_until
from osgeo import gdal, ogr, osr
from qgis.core import Qgis, QgsRasterLayer, QgsVectorLayer, QgsVectorLayerUtils
from qgis.gui import QgsProcessingAlgorithmDialogBase
from qgis.PyQt.QtWidgets import QApplication

MAKE = """
import sys
from pathlib import Path
from aftermap.tests.support.results import counted_results as made
folder = Path(sys.argv[1])
made.save_town(folder / "town.gpkg"), made.save_slides(folder / "slides.gpkg"), made.save_wards(folder / "wards.gpkg")
made.save_halves(folder / "after.tif", (170, 70, 60), (60, 70, 170))
"""
READ_IN_BROWSER = """
import json, sys
from pathlib import Path
from aftermap.tests.support.browser import chromium, opened
with chromium() as browser, opened(browser, Path(sys.argv[1])) as page:
    print(json.dumps([" ".join(page.inner_text(part).split()) for part in ("#totals", "#zones", "#shown")]))
"""


@pytest.fixture
def folder(in_engine, tmp_path):
    in_engine(MAKE, tmp_path)
    return tmp_path


def run_form(action, **parameters):
    """Choose an entry of the menu, fill in more of its form, and press Run."""
    action.trigger()
    (form,) = (
        w for w in QApplication.topLevelWidgets() if isinstance(w, QgsProcessingAlgorithmDialogBase) and w.isVisible()
    )
    form.setParameters(form.createProcessingParameters() | parameters)
    form.runButton().click()
    wait_until(lambda: form.results().get("OUTPUT") and form.runButton().isEnabled())
    results = form.results()
    form.close()
    return results


def test_the_same_totals_everywhere(review_panel, project, folder, qgis_iface, in_engine, monkeypatch):
    monkeypatch.setattr("processing.gui.ParametersPanel.iface", None)
    monkeypatch.setattr("processing.tools.general.iface", qgis_iface)
    town = review(review_panel, project.addMapLayer(QgsVectorLayer(f"{folder}/town.gpkg|layername=buildings")))
    wards = project.addMapLayer(QgsVectorLayer(str(folder / "wards.gpkg"), "wards"))
    town.startEditing()
    town.deleteFeature(1)  # Damaged
    town.changeAttributeValues(
        12, {town.fields().indexOf("damage_gra"): "Destroyed", town.fields().indexOf("reviewed"): True}
    )
    menu = review_panel.controls.report.menu()
    total = {
        "Buildings": 29,
        "Destroyed": 3,
        "Damaged": 2,
        "Possibly damaged": 1,
        "No visible damage": 13,
        "Not Analysed": 10,
    }
    rows = {"West": [9, 2, 2, 0, 5, 0, 0], "Middle": [10, 1, 0, 1, 8, 0, 1]}

    summary = run_form(menu.totals, DISTRICTS=wards.id())
    (said,) = qgis_iface.messageBar().get_messages(Qgis.MessageLevel.Success)
    assert " ".join(f"{name}: {count}." for name, count in total.items()) in " ".join(said.split())
    (layer,) = (each for each in project.mapLayers().values() if "seen_pc" in each.fields().names())
    assert summary["OUTPUT"] == layer.source() and layer.renderer().type() == "RuleRenderer"
    columns = ["count", "destroyed", "damaged", "possibly", "no_damage", "not_seen", "reviewed_n"]
    assert {row["zone"]: [row[name] for name in columns] for row in layer.getFeatures("seen_pc > 0")} == rows

    # The districts are remembered.
    overview, table, *_ = pdf_pages(run_form(menu.report, DISTRICT_PAGES=0)["OUTPUT"])
    assert " ".join(f"{count} {name}" for name, count in total.items()) in overview
    book = ogr.Open(run_form(menu.exports[".xlsx"])["OUTPUT"])
    sheet = {
        name: [list(row.items().values()) for row in book.GetLayerByName(name)] for name in ("Summary", "Districts")
    }
    del book
    assert {row[0]: int(float(row[1])) for row in sheet["Summary"] if row[0] in total} == total
    assert {
        row[0]: [int(row[at]) for at in (1, 2, 3, 4, 5, 6, 9)] for row in sheet["Districts"] if row[0] in rows
    } == rows
    legend, zones, shown = json.loads(in_engine(READ_IN_BROWSER, run_form(menu.exports[".html"])["OUTPUT"]))
    assert legend.startswith(" ".join(f"{name} {count}" for name, count in total.items())) and "29 of 29" in shown
    for name, figures in rows.items():
        assert all(" ".join(map(str, [name, *figures])) in text for text in (table, zones))
    town.rollBack()


def test_imagery_goes_into_an_export_only_when_it_is_ticked(review_panel, project, folder, monkeypatch):
    monkeypatch.setattr("processing.gui.ParametersPanel.iface", None)
    town = review(review_panel, project.addMapLayer(QgsVectorLayer(f"{folder}/town.gpkg|layername=buildings")))
    town.setCustomProperty("aftermap/after", project.addMapLayer(QgsRasterLayer(str(folder / "after.tif"))).id())
    menu = review_panel.controls.report.menu()
    for is_ticked in (False, True):
        menu.with_imagery.setChecked(is_ticked)
        with Path(run_form(menu.exports[".html"])["OUTPUT"]).open(encoding="utf-8") as page:
            assert ("data:image/webp" in page.read()) == is_ticked


def save_slope(path):
    """Write a slope of 45 degrees that falls to the east."""
    dem = gdal.GetDriverByName("GTiff").Create(str(path), 100, 100, 1, gdal.GDT_Float32)
    dem.SetGeoTransform((WEST, 5, 0, NORTH + 500, 0, -5))
    dem.SetProjection(osr.GetUserInputAsWKT(UTM))
    dem.GetRasterBand(1).WriteArray(np.tile(1000 - 5 * np.arange(100.0), (100, 1)))
    return str(path)


def test_an_inventory_follows_edits_and_is_measured_on_its_dem_when_it_is_saved(project, folder):
    dem = project.addMapLayer(QgsRasterLayer(save_slope(folder / "dem.tif")))
    given = {"INPUT": str(folder / "slides.gpkg"), "DEM": dem, "OUTPUT": str(folder / "measured.gpkg")}
    slides = project.addMapLayer(QgsVectorLayer(processing.run("aftermap:measure_landslides", given)["OUTPUT"]))
    turned = box(200, -400, 120, 30)
    turned.rotate(25, turned.centroid().asPoint())
    slides.startEditing()
    slides.beginEditCommand("Draw")
    slides.changeGeometry(1, box(0, -320, 70, 20))
    slides.addFeature(QgsVectorLayerUtils.createFeature(slides, turned))
    slides.endEditCommand()

    def values(*names):
        rows = sorted(slides.getFeatures(), key=lambda row: row.geometry().area())
        return [value_of(row, name) for row in rows for name in names]

    assert values("length_m", "width_m") == pytest.approx([70, 20, 120, 30, 100, 100], abs=0.15)
    assert (values("at_edge"), values("fall_m")) == ([True, False, False], [None, None, pytest.approx(100, abs=0.2)])
    in_qgis = values(*OUTLINE_FIELDS)
    assert slides.commitChanges()
    wait_until(lambda: None not in values("fall_m"))
    assert values("fall_m") == pytest.approx([70, turned.boundingBox().width(), 100], abs=2.6)
    assert values("aspect_deg") == pytest.approx([90] * 3, abs=0.3) and not slides.isModified()
    again = processing.run("aftermap:measure_landslides", given | {"INPUT": slides, "OUTPUT": "TEMPORARY_OUTPUT"})
    slides = again["OUTPUT"]
    assert values(*OUTLINE_FIELDS) == pytest.approx(in_qgis, rel=2e-8, abs=2e-6)
