"""Folders, and formats that only QGIS reads, in the toolbox."""

import processing
import pytest
from osgeo import gdal
from qgis.core import QgsApplication, QgsProcessingContext, QgsRasterLayer
from qgis.gui import QgsGui, QgsProcessingGui, QgsProcessingParameterWidgetContext


def analysed(source, **more):
    parameters = {"INPUT": source, "OUTPUT": "TEMPORARY_OUTPUT", **more}
    return processing.run("aftermap:map_landslides", parameters)["ANALYSED_M2"]


def test_a_folder_stands_for_its_tiles(scenes, tmp_path):
    for left in (0, 200):
        gdal.Translate(str(tmp_path / f"{left}.tif"), str(scenes / "hills.tif"), srcWin=[left, 0, 200, 200])
    assert analysed(str(tmp_path)) == pytest.approx(400 * 200 * 0.64, rel=0.01)


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.jxl", {"format": "JPEGXL"}), ("a.pdf", {"format": "PDF"}), ("a.tif", {"creationOptions": ["COMPRESS=JXL"]})],
)
def test_qgis_copies_what_the_engine_has_no_driver_for(scenes, tmp_path, name, options):
    driver = gdal.GetDriverByName(options.get("format", "GTiff"))
    if not driver or (name == "a.tif" and "JXL" not in driver.GetMetadataItem("DMD_CREATIONOPTIONLIST")):
        pytest.skip("This QGIS cannot write that format")
    gdal.Translate(str(tmp_path / name), str(scenes / "hills.tif"), srcWin=[0, 0, 250, 250], **options)
    assert analysed(str(tmp_path / name)) == pytest.approx(40_000, rel=0.02)
    assert analysed(str(tmp_path / name), EXTENT="480000,480100,2999900,3000000") == pytest.approx(10_000, rel=0.02)


@pytest.mark.parametrize("form", ["Standard", "Batch"])
@pytest.mark.parametrize("name", ["assess_damage", "detect_damage_ubdd", "train_damage_model"])
def test_no_form_starts_with_one_layer_as_both_dates(scenes, project, name, form):
    project.addMapLayer(QgsRasterLayer(str(scenes / "hills.tif"), "hills"))
    algorithm = QgsApplication.processingRegistry().algorithmById(f"aftermap:{name}")
    context, widgets, values = QgsProcessingContext(), QgsProcessingParameterWidgetContext(), []
    context.setProject(project)
    widgets.setProject(project)
    for date in ("PRE", "POST"):
        wrapper = QgsGui.processingGuiRegistry().createParameterWidgetWrapper(
            algorithm.parameterDefinition(date), getattr(QgsProcessingGui.WidgetType, form)
        )
        wrapper.setWidgetContext(widgets)
        widget = wrapper.createWrappedWidget(context)
        values.append(wrapper.parameterValue())
        widget.deleteLater()
    assert not values[0] and values[1]
