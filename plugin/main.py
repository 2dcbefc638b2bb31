"""The object that QGIS loads and unloads."""

from __future__ import annotations

from typing import Any

from qgis.core import QgsApplication

from ..processing_provider.provider import AftermapProvider


class AftermapPlugin:
    def __init__(self, iface: Any) -> None:
        self._iface = iface
        self._provider: AftermapProvider | None = None

    def initProcessing(self) -> None:
        """All that `qgis_process` calls."""
        if self._provider is None:
            self._provider = AftermapProvider()
            QgsApplication.processingRegistry().addProvider(self._provider)
            # The shipped models can find the provider's algorithms only now.
            self._provider.refreshAlgorithms()

    def initGui(self) -> None:
        self.initProcessing()

    def unload(self) -> None:
        if self._provider is not None:
            QgsApplication.processingRegistry().removeProvider(self._provider)
            self._provider = None
