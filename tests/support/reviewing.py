"""Using the review panel, and reading a report."""

import subprocess
import unicodedata

from aftermap.tests.support.waiting import wait_until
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


def read_pdf(path):
    text = subprocess.check_output(["pdftotext", "-layout", path, "-"], text=True)
    assert text.count("\f") == 1
    return " ".join(unicodedata.normalize("NFKC", text).split())  # "fl" is set as one glyph.
