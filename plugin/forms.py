"""Processing's own forms, opened with a result already filled in."""

from __future__ import annotations

import html
from pathlib import Path
from typing import Any

import processing
from qgis.core import Qgis, QgsProcessingOutputLayerDefinition, QgsProcessingUtils, QgsProject, QgsVectorLayer
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QUrl
from qgis.PyQt.QtWidgets import QDialog

from ..core.jobs import JOBS
from ..core.options import Kind
from ..core.products import Product
from ..core.summary.totals import Tally, Totals
from ..processing_provider.results.layers import find_analysed_area, find_imagery, product_of
from ..processing_provider.results.wording import PHRASES
from ..processing_provider.translation import tr
from .run.result_files import results_folder, unused_path
from .widgets.notices import show_error

_KEPT = ("TITLE", "CREDIT", "DISTRICTS", "DISTRICT_NAME", "ROADS", "BUILDINGS", "FACILITIES", "POPULATION", "REACH")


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
        self._chosen: dict[str, dict[str, Any]] = {}  # by the results' ids

    def current_result(self) -> QgsVectorLayer | None:
        """Return the active layer if it is a result, or else the topmost result."""
        layers = [self._iface.activeLayer(), *QgsProject.instance().layerTreeRoot().layerOrder()]
        return next((layer for layer in layers if product_of(layer)), None)

    def report(self, result: QgsVectorLayer | None = None) -> None:
        self._deliver("situation_report", result, "report", ".pdf")

    def summarise(self, result: QgsVectorLayer | None = None) -> None:
        self._deliver("summarise_result", result, "totals", ".gpkg")

    def export(self, result: QgsVectorLayer | None, suffix: str, with_imagery: bool) -> None:
        result, project = result or self.current_result(), QgsProject.instance()
        dates = ("before", "after") if with_imagery and result is not None else ()
        self._deliver(
            "export_result", result, "map", suffix, {d.upper(): find_imagery(result, project, d) for d in dates}
        )

    def _deliver(
        self, name: str, result: QgsVectorLayer | None, ending: str, suffix: str, more: dict[str, Any] | None = None
    ) -> None:
        """Open a form for a result, with its output beside the result's file."""
        result = result or self.current_result()
        if result is None or (product := product_of(result)) is None:
            show_error(self._iface, tr("There is no result to report on; map landslides or damage first."))
            return
        file = Path(result.source().partition("|")[0])
        saved = result.providerType() == "ogr" and file.is_file()
        folder = file.parent if saved else results_folder(QgsProject.instance())
        path = unused_path(folder, f"{file.stem if saved else result.name()}_{ending}", suffix)
        output: Any = str(path) if folder.is_dir() else QgsProcessingUtils.generateTempFilename(path.name)
        if suffix == ".gpkg":
            output = QgsProcessingOutputLayerDefinition(output, QgsProject.instance())
        chosen = self._chosen.setdefault(result.id(), {})
        form = self._show(f"aftermap:{name}", chosen | {"INPUT": result, "OUTPUT": output} | (more or {}))
        form.algorithmFinished.connect(lambda _, results: self._announce(form, product, chosen, results))

    def _announce(self, form: QDialog, product: Product, chosen: dict[str, Any], results: dict[str, Any]) -> None:
        """Link to the new file or state the totals, and keep the form's choices for the result's next form."""
        if not (path := results.get("OUTPUT")):
            return
        chosen |= {name: value for name, value in form.createProcessingParameters().items() if name in _KEPT}
        if form.algorithm().name() == "summarise_result":
            whole = Tally("", {name.lower(): value for name, value in results.items()})
            text = html.escape(PHRASES.sentence(Totals(product.name, whole)))
        else:
            address = html.escape(bytes(QUrl.fromLocalFile(path).toEncoded()).decode())
            link = f'<a href="{address}">{html.escape(Path(path).name)}</a>'
            text = tr("The file is ready: {link}").format(link=link)
        for bar in (form.messageBar(), self._iface.messageBar()):
            bar.pushMessage("Aftermap", text, Qgis.MessageLevel.Success, 0)

    def train(self, result: QgsVectorLayer, product: Product) -> None:
        self._show(f"aftermap:{product.trainer}", training_inputs(result, product, QgsProject.instance()))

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
