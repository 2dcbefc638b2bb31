"""The "Aftermap" group of the Processing toolbox."""

from __future__ import annotations

from processing.core.ProcessingConfig import ProcessingConfig, Setting
from qgis.core import QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from ..engine.jobs import JOBS
from ..engine.jobs.common import RESOURCES
from .algorithm import JobAlgorithm
from .interpreter import PYTHON_SETTING
from .worker_client import WORKERS


class AftermapProvider(QgsProcessingProvider):
    def id(self) -> str:
        return "aftermap"

    def name(self) -> str:
        return "Aftermap"

    def icon(self) -> QIcon:
        return QIcon(str(RESOURCES / "icons" / "aftermap.svg"))

    def load(self) -> bool:
        ProcessingConfig.settingIcons[self.name()] = self.icon()
        setting = Setting(self.name(), PYTHON_SETTING, "Python that runs the engine", "", valuetype=Setting.FILE)
        ProcessingConfig.addSetting(setting)
        setting.read()
        self.refreshAlgorithms()
        return True

    def unload(self) -> None:
        ProcessingConfig.removeSetting(PYTHON_SETTING)
        WORKERS.stop()

    def loadAlgorithms(self) -> None:
        for job in JOBS.values():
            self.addAlgorithm(JobAlgorithm(job))

    def supportedOutputRasterLayerExtensions(self) -> list[str]:
        return ["tif", "tiff"]

    def supportedOutputRasterLayerFormatAndExtensions(self) -> list[tuple[str, str]]:
        """What QGIS 4 asks instead."""
        return [("GTiff", extension) for extension in self.supportedOutputRasterLayerExtensions()]
