"""A list of the project's layers of one kind, which never chooses one by itself."""

from __future__ import annotations

from qgis.core import Qgis, QgsMapLayer
from qgis.gui import QgsMapLayerComboBox
from qgis.PyQt.QtCore import QModelIndex


class LayerPicker(QgsMapLayerComboBox):
    def __init__(self, kind: Qgis.LayerFilter, nothing: str) -> None:
        super().__init__()
        self.setFilters(kind)
        self.setAllowEmptyLayer(True, nothing)
        self.setLayer(None)
        # A long name must not widen the panel.
        self.setSizeAdjustPolicy(QgsMapLayerComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(6)
        self.model().rowsAboutToBeRemoved.connect(self._clear_if_removed)

    def setLayer(self, layer: QgsMapLayer | None) -> None:
        """Choose a layer, or the entry for none, where QGIS would show a blank."""
        if layer is None:
            self.setCurrentIndex(0)
            self.layerChanged.emit(None)
        else:
            super().setLayer(layer)

    def _clear_if_removed(self, parent: QModelIndex, first: int, last: int) -> None:
        """Choose nothing when the chosen layer goes. Qt would slide to the next layer in the list."""
        if first <= self.currentIndex() <= last:
            self.setLayer(None)
