"""The drop panel's lists, which also offer what is no single layer: a group of tiles, or a downloaded file."""

from __future__ import annotations

from typing import Any

from qgis.core import Qgis

from ..widgets.layer_picker import LayerPicker


class InputPicker(LayerPicker):
    def __init__(self, kind: Qgis.LayerFilter, nothing: str) -> None:
        super().__init__(kind, nothing)
        self._offered: dict[str, Any] = {}

    def offer(self, values: dict[str, Any]) -> None:
        """List these values too, by their labels."""
        if self.other() is not None:
            self.setLayer(None)
        self._offered = values
        self.setAdditionalItems(list(values))

    def choose(self, value: Any) -> None:
        """Choose one of the offered values. QGIS lists them after the layers, sorted by label."""
        self.setCurrentIndex(max(row for row in range(self.count()) if self._offered.get(self.itemText(row)) == value))

    def other(self) -> Any:
        """Return the offered value that is chosen, if one is."""
        return None if self.currentLayer() else self._offered.get(self.currentText())
