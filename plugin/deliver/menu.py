"""The menu from which a result is reported, summarised and exported."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from qgis.core import QgsVectorLayer
from qgis.PyQt.QtWidgets import QMenu, QWidget

from ...processing_provider.algorithms.base_algorithm import icon_named
from ...processing_provider.translation import tr
from ..forms import Forms


class DeliverMenu(QMenu):
    def __init__(self, forms: Forms, result: Callable[[], QgsVectorLayer | None], parent: QWidget) -> None:
        super().__init__(tr("Deliver a result"), parent)
        self.report = self.addAction(icon_named("situation_report"), tr("Situation report (PDF)…"))
        self.report.triggered.connect(lambda: forms.report(result()))
        self.totals = self.addAction(icon_named("summarise_result"), tr("Totals and impact…"))
        self.totals.triggered.connect(lambda: forms.summarise(result()))
        self.addSeparator()
        labels = {
            ".html": tr("Web map, for a phone or a USB stick…"),
            ".xlsx": tr("Spreadsheet (XLSX)…"),
            ".kmz": tr("Google Earth (KMZ)…"),
            ".gpx": tr("GPS waypoints (GPX)…"),
        }
        self.exports = {suffix: self.addAction(icon_named("export_result"), label) for suffix, label in labels.items()}
        self.with_imagery = self.addAction(tr("Put the imagery in the web map and the KMZ"))
        self.with_imagery.setCheckable(True)

        def export(suffix: str, *_: object) -> None:
            forms.export(result(), suffix, self.with_imagery.isChecked())

        for suffix, action in self.exports.items():
            action.triggered.connect(partial(export, suffix))
