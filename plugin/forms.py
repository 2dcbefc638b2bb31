"""Processing's own forms, opened with a result already filled in."""

from __future__ import annotations

import html
from pathlib import Path
from typing import Any

import processing
from qgis.core import Qgis, QgsProject, QgsVectorLayer
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QUrl
from qgis.PyQt.QtWidgets import QDialog

from ..processing_provider.results.layers import ResultKind, find_after, find_analysed_area, find_before, result_kind
from ..processing_provider.translation import tr
from .run.result_files import results_folder, unused_path
from .widgets.notices import show_error


def training_inputs(result: QgsVectorLayer, project: QgsProject) -> tuple[str, dict[str, Any]]:
    before, after = find_before(result, project), find_after(result, project)
    if result_kind(result) is ResultKind.BUILDINGS:
        algorithm, inputs = "aftermap:train_damage_model", {"PRE": before, "POST": after, "FOOTPRINTS": result}
    else:
        area = find_analysed_area(result, project)
        algorithm, inputs = "aftermap:train_landslide_model", {"IMAGES": after and [after], "LANDSLIDES": result}
        inputs["AREA"] = area and (area if project.mapLayer(area.id()) else area.source())
    return algorithm, {name: value for name, value in inputs.items() if value is not None}


class Forms:
    def __init__(self, iface: Any) -> None:
        self._iface = iface
        self._open: list[QDialog] = []

    def current_result(self) -> QgsVectorLayer | None:
        """The active layer, or else the topmost result."""
        layers = [self._iface.activeLayer(), *QgsProject.instance().layerTreeRoot().layerOrder()]
        return next((layer for layer in layers if result_kind(layer)), None)

    def report(self, result: QgsVectorLayer | None = None) -> None:
        result = result or self.current_result()
        if result is None:
            show_error(self._iface, tr("There is no result to report on; map landslides or damage first."))
            return
        file = Path(result.source().partition("|")[0])
        saved = result.providerType() == "ogr" and file.is_file()
        folder = file.parent if saved else results_folder(QgsProject.instance())
        path = unused_path(folder, f"{file.stem if saved else result.name()}_report", ".pdf")
        parameters = {"INPUT": result, "OUTPUT": str(path) if folder.is_dir() else "TEMPORARY_OUTPUT"}
        form = self._show("aftermap:situation_report", parameters)
        form.algorithmFinished.connect(lambda _, results: self._link_to_report(form, results))

    def _link_to_report(self, form: QDialog, results: dict[str, Any]) -> None:
        if path := results.get("OUTPUT"):
            address = html.escape(bytes(QUrl.fromLocalFile(path).toEncoded()).decode())
            text = tr("The report is ready: {link}").format(
                link=f'<a href="{address}">{html.escape(Path(path).name)}</a>'
            )
            for bar in (form.messageBar(), self._iface.messageBar()):
                bar.pushMessage("Aftermap", text, Qgis.MessageLevel.Success, 0)

    def train(self, result: QgsVectorLayer) -> None:
        self._show(*training_inputs(result, QgsProject.instance()))

    def edit_layout(self) -> None:
        from ..processing_provider.report.layout import editable_layout

        self._iface.openLayoutDesigner(editable_layout(QgsProject.instance()))

    def _show(self, algorithm: str, parameters: dict[str, Any]) -> QDialog:
        form = processing.createAlgorithmDialog(algorithm, parameters)
        self._open = [*(each for each in self._open if not sip.isdeleted(each)), form]
        form.show()
        return form

    def close(self) -> None:
        for form in self._open:
            if not sip.isdeleted(form):
                form.cancelButton().click()
                form.close()
