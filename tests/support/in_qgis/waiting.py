import time

from qgis.PyQt.QtTest import QTest


def wait_until(condition):
    """The limit only keeps a fault from hanging the suite."""
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        QTest.qWait(5)
