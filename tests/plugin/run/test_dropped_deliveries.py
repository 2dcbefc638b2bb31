"""Tiles, folders, products and downloads on the drop panel."""

import gzip
import shutil

import pytest
from aftermap.processing_provider.results.layers import find_imagery
from aftermap.tests.support.in_qgis.dropping import drop, files, finish
from osgeo import gdal
from qgis.core import QgsCoordinateReferenceSystem, QgsCoordinateTransform, QgsGeometry, QgsRectangle

LOCAL = 'LOCAL_CS["Site grid",UNIT["metre",1]]'


def cut(source, path, left, top, width, height, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    gdal.Translate(str(path), str(source), srcWin=[left, top, width, height], **options)
    return path


@pytest.fixture(scope="module")
def town(in_engine, tmp_path_factory):
    folder = tmp_path_factory.mktemp("town")
    in_engine("import runpy; runpy.run_module('aftermap.tests.support.town', run_name='__main__')", folder)
    return folder


def test_neighbouring_tiles_make_one_map_unless_they_are_wanted_apart(panel, scenes, project, tmp_path):
    west, east = (cut(scenes / "hills.tif", tmp_path / f"hill_{left}.tif", left, 0, 400, 400) for left in (0, 350))
    gdal.Warp(str(other := tmp_path / "hill_east.tif"), str(east), dstSRS="EPSG:4326")
    drop(panel, files(west, other))
    assert panel.form.summary.text().startswith("hill (2 tiles): 0.80 m pixels, 19 ha")
    panel.form.apart.setChecked(True)
    assert len(panel.form.plan().runs) == 2
    panel.form.apart.setChecked(False)
    panel.form.run.click()
    (run,) = finish(panel)
    assert run.figures["ANALYSED_M2"] == pytest.approx(750 * 400 * 0.64, rel=0.02), run.error
    assert find_imagery(project.mapLayer(run.result_id), project, "after").extent().width() == pytest.approx(600, abs=5)


@pytest.mark.parametrize(("names", "as_folder"), [(("pre", "post"), False), (("20220726", "20230207"), True)])
def test_tiles_of_two_dates_are_sorted_and_make_one_product(panel, town, tmp_path, names, as_folder):
    tiles = [
        cut(town / f"{date}.tif", tmp_path / "town" / f"{left}_{name}.tif", left, 0, 128, 256)
        for left in (0, 128)
        for date, name in zip(("pre", "post"), names)
    ]
    drop(panel, files(tmp_path / "town") if as_folder else files(*tiles[::-1]))
    shown = [panel.form.goal.currentText(), panel.form.before.currentText(), panel.form.after.currentText()]
    dates = ["town 2022-07-26", "town 2023-02-07"] if as_folder else ["pre (2 tiles)", "post (2 tiles)"]
    assert shown == ["Building damage", *dates]
    panel.form.run.click()
    (run,) = finish(panel)
    assert run.figures["ANALYSED_M2"] == pytest.approx(128**2, rel=0.03), run.error
    assert run.figures["COUNT"] > 5


@pytest.mark.parametrize("entry", ["folder", "metadata", "zip", "bands"])
def test_sentinel_2_by_any_entry_point(panel, scenes, tmp_path, entry):
    safe = tmp_path / "S2A_MSIL2A_20230207T081111.SAFE"
    bands = [
        cut(scenes / "hills.tif", safe / f"GRANULE/R10m/T48RVQ_B0{5 - band}_10m.tif", 0, 0, 200, 200, bandList=[band])
        for band in (3, 2, 1)
    ]
    (safe / "MTD_MSIL2A.xml").write_text("<Level-2A_User_Product/>")
    archive = shutil.make_archive(str(tmp_path / "S2A"), "zip", tmp_path, safe.name)
    drop(
        panel,
        files(*{"folder": [safe], "metadata": [safe / "MTD_MSIL2A.xml"], "zip": [archive], "bands": bands}[entry]),
    )
    (image,) = panel.form.images
    assert image.bandCount() == 3
    panel.form.run.click()
    assert finish(panel)[0].figures["ANALYSED_M2"] == pytest.approx(160**2, rel=0.01)


def test_a_question_about_bands_is_answered_in_the_panel(panel, scenes):
    drop(panel, files(scenes / "bgrn.tif"))
    assert panel.form.bands.isHidden()
    panel.form.run.click()
    panel.rows[finish(panel)[0]].again.click()
    assert not panel.form.bands.isHidden()
    panel.form.bands.setText("3,2,1")
    panel.form.run.click()
    assert finish(panel)[0].figures["COUNT"] > 0


def test_an_orthophoto_in_a_local_crs_runs(panel, scenes, tmp_path):
    drop(panel, files(cut(scenes / "hills.tif", tmp_path / "site.tif", 0, 0, 250, 250, outputSRS=LOCAL)))
    assert panel.form.summary.text().startswith("site: 0.80 m pixels, 4.0 ha")
    panel.form.run.click()
    assert finish(panel)[0].figures["ANALYSED_M2"] == pytest.approx(40_000, rel=0.01)


def test_a_download_of_footprints_that_qgis_cannot_show_is_used(panel, town, project, tmp_path):
    house = QgsGeometry.fromRect(QgsRectangle(480_040, 2_999_940, 480_052, 2_999_952))
    house.transform(QgsCoordinateTransform(*map(QgsCoordinateReferenceSystem, ("EPSG:32648", "EPSG:4326")), project))
    (download := tmp_path / "31f_buildings.csv.gz").write_bytes(
        gzip.compress(f'confidence,geometry\n0.8,"{house.asWkt().upper()}"\n'.encode())
    )
    drop(panel, files(town / "pre.tif", town / "post.tif", download))
    assert panel.form.footprints.currentText() == download.name
    panel.form.run.click()
    (run,) = finish(panel)
    assert [each["origin"] for each in project.mapLayer(run.result_id).getFeatures()].count("footprint") == 1
