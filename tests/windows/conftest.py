"""The plugin's set-up and worker client, in a Windows Python. No QGIS runs under Wine, so its classes are faked."""

import os
import sys
import tempfile
from pathlib import Path
from unittest.mock import MagicMock

import pytest

# As under a user name with such letters. The cache and every test's files are in there too.
(temporary := Path(tempfile.gettempdir(), "Иван 王")).mkdir(exist_ok=True)
tempfile.tempdir = os.environ["TEMP"] = os.environ["TMP"] = str(temporary)

qgis = MagicMock()
for name in ("", ".core", ".PyQt", ".PyQt.QtCore", ".PyQt.QtNetwork"):
    sys.modules[f"qgis{name}"] = qgis
sys.modules["processing.core.ProcessingConfig"] = qgis
qgis.QObject = object
qgis.QCoreApplication.translate = lambda _, text: text
qgis.QgsSettings().value.return_value = None
qgis.QgsApplication.prefixPath.return_value = sys.prefix
qgis.QStandardPaths.writableLocation.return_value = ""
qgis.QgsProcessingMultiStepFeedback = lambda _, feedback: feedback


class Feedback:
    def __init__(self, cancels_at=101):
        self.percent, self.log, self._cancels_at = 0, [], cancels_at
        self.pushInfo = self.pushWarning = self.pushConsoleInfo = self._push
        self.setCurrentStep = lambda _: None

    def _push(self, text):
        self.log.append(text)
        print(text)

    def setProgress(self, percent):
        self.percent = percent

    def isCanceled(self):
        return self.percent >= self._cancels_at


@pytest.fixture(scope="session")
def engine(tmp_path_factory):
    """The Python of an engine that was set up from a stick."""
    from aftermap.processing_provider.install.engine_install import install_engine
    from aftermap.processing_provider.worker.client import WORKERS
    from aftermap.processing_provider.worker.interpreter import existing_interpreter

    os.environ.setdefault("AFTERMAP_ENGINE_FOLDER", str(tmp_path_factory.mktemp("движок 王")))
    yield existing_interpreter() or install_engine("windows-cpu", Path(os.environ["AFTERMAP_TEST_STICK"]), Feedback())
    WORKERS.stop()


@pytest.fixture
def run(engine):
    """Runs a job in the worker, and deletes its scratch folder as an algorithm does."""
    from aftermap.processing_provider.worker.client import WORKERS

    def run(job, cancels_at=101, **options):
        feedback = Feedback(cancels_at)
        with tempfile.TemporaryDirectory(prefix="aftermap-") as scratch:
            return WORKERS.run({"job": job, "options": options, "scratch": scratch}, feedback) | {"log": feedback.log}

    return run
