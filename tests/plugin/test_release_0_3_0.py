"""Results that release 0.3.0 wrote still open, review and report."""

import processing
import pytest
from aftermap.tests.support.in_qgis.reviewing import press, read_pdf, review
from qgis.core import QgsRasterLayer, QgsVectorLayer
from qgis.PyQt.QtCore import Qt


@pytest.mark.parametrize(
    ("source", "image", "count", "reviewed", "words"),
    [
        ("landslides.gpkg|layername=landslides", "hills", 5, 2, "Analysed: 38 ha"),
        ("landslides.geojson", "hills", 5, 0, "Analysed: 38 ha"),
        ("landslides.shp", None, 5, 0, "Analysed: 38 ha"),  # A Shapefile has no record.
        ("buildings.gpkg|layername=buildings", "after", 40, 2, "14 Destroyed"),
    ],
)
def test_a_result_is_reviewed_and_reported(review_panel, project, release_0_3_0, source, image, count, reviewed, words):
    names = ("hills", "before", "after")
    images = {name: project.addMapLayer(QgsRasterLayer(f"{release_0_3_0}/{name}.tif", name)) for name in names}
    result = review(review_panel, project.addMapLayer(QgsVectorLayer(f"{release_0_3_0}/{source}")))
    assert review_panel.controls.progress.text() == f"{reviewed} of {count} reviewed."
    assert review_panel.controls.comparison.after.picker.currentLayer() is images.get(image)
    assert review_panel.controls.comparison.before.picker.currentLayer() is (
        images["before"] if image == "after" else None
    )
    press(review_panel, Qt.Key.Key_Return)
    review_panel.controls.save.click()
    parameters = {"INPUT": result.source(), "OUTPUT": f"{release_0_3_0}/report.pdf"}
    text = read_pdf(processing.run("aftermap:situation_report", parameters)["OUTPUT"])
    assert words in text and f"reviewed {reviewed + 1} of the {count}" in text
    for fact in ("Automatic extraction by Aftermap 0.3.0 on 20", f"{image}.tif", "Model: Aftermap", "CC BY-NC-SA"):
        assert (fact in text) == bool(image)
