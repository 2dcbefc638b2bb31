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

from ..core.jobs import JOBS
from ..core.options import Kind
from ..core.products import Product
from ..processing_provider.results.layers import find_analysed_area, find_imagery, product_of
from ..processing_provider.translation import tr
from .review.new_results import path_beside
from .run.result_files import results_folder, unused_path
from .widgets.notices import show_error


def training_inputs(result: QgsVectorLayer, product: Product, project: QgsProject) -> dict[str, Any]:
    """Fill in the parameters of the product's training algorithm from a reviewed result."""
    area = find_analysed_area(result, project)
    layers = {date: find_imagery(result, project, date) for date in ("before", "after")}
    layers |= {"result": result, "analysed": area and (area if project.mapLayer(area.id()) else area.source())}
    return {
        option.name.upper(): [layer] if option.kind is Kind.RASTERS else layer
        for option in JOBS[product.trainer].options.declared()
        if (layer := layers.get(product.trainer_inputs.get(option.name, ""))) is not None
    }


class Forms:
    def __init__(self, iface: Any) -> None:
        self._iface = iface
        self._open: list[QDialog] = []

    def current_result(self) -> QgsVectorLayer | None:
        """Return the active layer if it is a result, or else the topmost result."""
        layers = [self._iface.activeLayer(), *QgsProject.instance().layerTreeRoot().layerOrder()]
        return next((layer for layer in layers if product_of(layer)), None)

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

    def train(self, result: QgsVectorLayer, product: Product) -> None:
        self._show(f"aftermap:{product.trainer}", training_inputs(result, product, QgsProject.instance()))

    def merge(self, result: QgsVectorLayer) -> None:
        """Open the form for merging, with the project's visible results of this kind ticked."""
        shown = QgsProject.instance().layerTreeRoot().checkedLayers()
        others = [layer for layer in shown if layer is not result and product_of(layer) is product_of(result)]
        output = path_beside(result, "merged", QgsProject.instance())
        self._show("aftermap:merge_results", {"INPUTS": [result, *others], "OUTPUT": str(output)})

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
