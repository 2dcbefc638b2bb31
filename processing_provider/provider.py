"""The "Aftermap" group of the Processing toolbox."""

from __future__ import annotations

from processing.core.ProcessingConfig import ProcessingConfig, Setting
from qgis.core import QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from ..core.jobs import JOBS
from . import settings
from .algorithms.base_algorithm import icon_named
from .algorithms.engine_algorithms import ExportEngine, SetUpEngine
from .algorithms.job_algorithm import JobAlgorithm
from .algorithms.shipped_models import shipped_models
from .algorithms.situation_report import SituationReport
from .worker.client import WORKERS


class AftermapProvider(QgsProcessingProvider):
    def id(self) -> str:
        return "aftermap"

    def name(self) -> str:
        return "Aftermap"

    def icon(self) -> QIcon:
        return icon_named("aftermap")

    def load(self) -> bool:
        ProcessingConfig.settingIcons[self.name()] = self.icon()
        types = {settings.PYTHON: Setting.FILE, settings.ENGINE_FOLDER: Setting.FOLDER}
        for each, label in settings.labels().items():
            setting = Setting(self.name(), each.name, label, each.default, valuetype=types.get(each, Setting.STRING))
            ProcessingConfig.addSetting(setting)
            setting.read()
        self.refreshAlgorithms()
        return True

    def unload(self) -> None:
        for each in settings.labels():
            ProcessingConfig.removeSetting(each.name)
        WORKERS.stop()

    def loadAlgorithms(self) -> None:
        for algorithm in (
            *map(JobAlgorithm, JOBS.values()),
            SituationReport(),
            SetUpEngine(),
            ExportEngine(),
            *shipped_models(),
        ):
            self.addAlgorithm(algorithm)

    def supportedOutputRasterLayerExtensions(self) -> list[str]:
        return ["tif", "tiff"]

    def supportedOutputRasterLayerFormatAndExtensions(self) -> list[tuple[str, str]]:
        """Return the same formats, in the form that QGIS 4 asks for."""
        return [("GTiff", extension) for extension in self.supportedOutputRasterLayerExtensions()]
