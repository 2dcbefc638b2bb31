"""The object that QGIS loads and unloads."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from qgis.core import QgsApplication
from qgis.PyQt.QtCore import QLocale, QTranslator

from ..core.jobs.common import RESOURCES
from ..processing_provider.algorithms.shipped_models import complete_models
from ..processing_provider.provider import AftermapProvider

if TYPE_CHECKING:
    from .desktop import Desktop


class AftermapPlugin:
    def __init__(self, iface: Any) -> None:
        self._iface = iface
        self._provider: AftermapProvider | None = None
        self._translator = QTranslator()
        self.desktop: Desktop | None = None

    def initProcessing(self) -> None:
        """Register the algorithms. `qgis_process` calls only this."""
        if self._provider is None:
            if self._translator.load(QLocale(QgsApplication.locale()), "aftermap", "_", str(RESOURCES / "i18n")):
                QgsApplication.installTranslator(self._translator)
            self._provider = AftermapProvider()
            QgsApplication.processingRegistry().addProvider(self._provider)
            complete_models(self._provider)

    def initGui(self) -> None:
        from .desktop import Desktop

        self.initProcessing()
        self.desktop = Desktop(self._iface)

    def unload(self) -> None:
        if self.desktop is not None:
            self.desktop.remove()
            self.desktop = None
        if self._provider is not None:
            QgsApplication.processingRegistry().removeProvider(self._provider)
            QgsApplication.removeTranslator(self._translator)
            self._provider = None
