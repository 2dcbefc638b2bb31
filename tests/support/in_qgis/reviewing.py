"""Using the review panel, and reading a report."""

import subprocess
import unicodedata

from aftermap.tests.support.in_qgis.waiting import wait_until
from qgis.core import QgsVectorFileWriter, QgsVectorLayer
from qgis.PyQt.QtCore import QPoint, Qt
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QApplication


def review(panel, layer):
    panel.review(layer)
    wait_until(lambda: panel.session.ready)
    return layer


def press(panel, *keys):
    for key in keys:
        QTest.keyClick(QApplication.focusWidget(), key)
        wait_until(lambda: panel.session.ready)


def choose_mode(panel, mode):
    panel.controls.mode.setCurrentIndex(mode)
    panel.controls.mode.activated.emit(mode)
    wait_until(lambda: panel.session.ready)


def save(panel):
    panel.controls.save.click()
    wait_until(lambda: panel.session.ready)


def click_map(canvas, shape, button=Qt.MouseButton.LeftButton):
    """Click in the middle of a shape that is in the map's CRS."""
    pixel = canvas.getCoordinateTransform().transform(shape.centroid().asPoint())
    QTest.mouseClick(canvas.viewport(), button, pos=QPoint(round(pixel.x()), round(pixel.y())))


def saved_as(project, layer, path):
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.driverName = QgsVectorFileWriter.driverForExtension(path.suffix)
    QgsVectorFileWriter.writeAsVectorFormatV3(layer, str(path), project.transformContext(), options)
    return project.addMapLayer(QgsVectorLayer(str(path), path.stem))


def pdf_pages(path):
    """Return each page's words, in the order in which they were drawn."""
    text = unicodedata.normalize("NFKC", subprocess.check_output(["pdftotext", "-raw", path, "-"], text=True))
    return [" ".join(page.split()) for page in text.split("\f")[:-1]]  # Unnormalised, "fl" is one glyph.


def read_pdf(path):
    return " ".join(pdf_pages(path))
