"""One situation report, from its parameters to its PDF."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import (
    QgsFeatureRequest,
    QgsGeometry,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeatureSource,
    QgsProcessingFeedback,
    QgsProject,
    QgsRasterLayer,
    QgsReferencedRectangle,
    QgsVectorLayer,
    QgsVectorLayerFeatureSource,
)
from qgis.PyQt.QtXml import QDomDocument

from ...core.errors import Cancelled, InputError, OutputError
from ...core.outputs.placing import Output, place_outputs
from ...core.outputs.rule import Destination
from ..algorithms.inputs import read_polygons
from ..main_thread import MainThread
from ..results.layers import find_analysed_area, find_imagery, grade_of, product_of, provenance_of
from ..translation import tr
from .ground import Ground, box_around, frame_around
from .layout import LAYOUT_NAME, TEMPLATE, as_template, export_report, map_millimetres, read_template
from .map_image import district_layer, draw_map, result_layer, unseen_layer
from .text import report_texts
from .totals import count_result

Parameters = dict[str, Any]


class ReportRun:
    """Reads a report's inputs on the main thread, where layers live. `write` then makes the PDF on any thread.

    It keeps no reference to its algorithm: in a cycle, its layers would outlive QGIS and crash it.
    """

    def __init__(
        self, algorithm: QgsProcessingAlgorithm, parameters: Parameters, context: QgsProcessingContext
    ) -> None:
        self._main_thread = MainThread()
        self._project = context.project() or QgsProject()
        result = algorithm.parameterAsVectorLayer(parameters, "INPUT", context)
        product = product_of(result)
        if product is None:
            raise InputError(tr("The result is not a layer that Aftermap mapped; choose one."))
        _require_crs(result)
        self._product, self._result = product, QgsVectorLayerFeatureSource(result)
        self._record, self._filtered = provenance_of(result), bool(result.subsetString())
        self._area = parameters.get("ANALYSED_AREA") or _area_beside(result, self._project)  # Kept for its source.
        self._analysed = _polygons(algorithm, {"ANALYSED_AREA": self._area}, "ANALYSED_AREA", context)
        self._districts = _polygons(algorithm, parameters, "DISTRICTS", context)
        self._name_field = algorithm.parameterAsString(parameters, "DISTRICT_NAME", context) if self._districts else ""
        if self._districts and self._name_field and self._districts.fields().lookupField(self._name_field) < 0:
            raise InputError(tr("The districts have no field {name}; choose another.").format(name=self._name_field))
        imagery = algorithm.parameterAsRasterLayer(parameters, "IMAGERY", context)
        imagery = imagery or find_imagery(result, self._project, "after")
        self._imagery: QgsRasterLayer | None = imagery.clone() if imagery else None
        self._title = algorithm.parameterAsString(parameters, "TITLE", context)
        dates = [find_imagery(result, self._project, "before"), imagery]
        self._credit = algorithm.parameterAsString(parameters, "CREDIT", context) or _credit(dates, self._project)
        self._template = _chosen_template(
            algorithm.parameterAsFile(parameters, "TEMPLATE", context),
            algorithm.parameterAsString(parameters, "LAYOUT", context),
            self._project,
        )
        self._millimetres = map_millimetres(self._template, self._project, self._record.warnings)
        path = Path(algorithm.parameterAsFileOutput(parameters, "OUTPUT", context)).absolute()
        if path.suffix.lower() != ".pdf":
            raise OutputError(tr("The report is written as a PDF; end its name in .pdf."))
        overwrite = algorithm.parameterAsBoolean(parameters, "OVERWRITE", context)
        self._output = Destination(path, kind=algorithm.name(), overwrite=overwrite).reserved()

    def write(self, context: QgsProcessingContext, feedback: QgsProcessingFeedback, picture: Path) -> Parameters:
        ground = Ground.for_area(self._analysed, context.transformContext(), feedback)
        analysed = ground.union(self._analysed)
        features = list(ground.features(self._result))
        graded = [(feature, grade_of(feature, self._product)) for feature in features]
        # Footprints far beyond the imagery are counted, but must not shrink the map.
        found = [feature for feature, grade in graded if not grade or grade.analysed]
        if found and not any(analysed.boundingBoxIntersects(feature.geometry()) for feature in found):
            raise InputError(tr("The result lies outside the analysed area; choose the layer that was made with it."))
        shape = self._millimetres.width() / self._millimetres.height()
        frame = frame_around(box_around(analysed.boundingBox(), found), shape)
        reach = box_around(frame, features)
        districts = ground.districts(self._districts, self._name_field, reach) if self._districts else []
        totals = count_result(self._product, features, ground, analysed, frame, districts)
        feedback.setProgress(40)

        shapes = ((feature.geometry(), grade.name if grade else "") for feature, grade in graded)
        page = QgsGeometry.fromRect(frame.buffered(frame.width() / 100))
        layers = [
            district_layer((district.shape, district.name) for district in districts),
            result_layer(self._product, totals.grades, shapes),
            unseen_layer([(page.difference(analysed), "")]),
        ]
        draw_map(layers + ([self._imagery] if self._imagery else []), ground, frame, self._millimetres, picture)
        feedback.setProgress(80)
        if feedback.isCanceled():
            raise Cancelled

        texts = report_texts(totals, self._title, self._credit, self._record, self._filtered)
        placed = QgsReferencedRectangle(frame, ground.crs)
        draft = picture.with_name("report.pdf")
        contents = picture, placed, totals, texts, self._record.warnings
        self._main_thread.call(lambda: export_report(self._template, self._project, *contents, draft), feedback)
        place_outputs([Output(self._output, draft)])
        return {"OUTPUT": str(self._output), "COUNT": totals.whole.count, "REVIEWED": totals.whole.reviewed}


def _polygons(
    algorithm: QgsProcessingAlgorithm, parameters: Parameters, name: str, context: QgsProcessingContext
) -> QgsProcessingFeatureSource | None:
    if not parameters.get(name):
        return None
    source = read_polygons(algorithm, parameters, name, context)
    _require_crs(source)
    return source


def _area_beside(result: QgsVectorLayer, project: QgsProject) -> QgsVectorLayer:
    """Return a copy of the analysed area, because the layer may leave the project during the run."""
    found = find_analysed_area(result, project)
    if found is None:
        raise InputError(
            tr(
                "The analysed area of {layer} was not found, and a report must show where nothing was looked at; "
                "give it as 'Analysed area', under the advanced parameters."
            ).format(layer=result.name())
        )
    return found.materialize(QgsFeatureRequest())


def _chosen_template(path: str, name: str, project: QgsProject) -> QDomDocument:
    if path:
        return read_template(Path(path))
    if layout := project.layoutManager().layoutByName(name or LAYOUT_NAME):
        return as_template(layout)
    if name:
        raise InputError(tr("The project has no layout named {name}; choose another.").format(name=name))
    return read_template(TEMPLATE)


def _require_crs(layer: QgsVectorLayer | QgsProcessingFeatureSource) -> None:
    if not layer.sourceCrs().isValid():
        raise InputError(tr("{layer} has no CRS; assign one to the layer.").format(layer=layer.sourceName()))


def _credit(imagery: list[QgsRasterLayer | None], project: QgsProject) -> str:
    """Credit imagery by its rights or its name, but not a layer that Processing loaded: its name can hold a key."""
    credits = [
        "; ".join(layer.metadata().rights()) or (layer.name() if project.mapLayer(layer.id()) else "")
        for layer in filter(None, imagery)
    ]
    return "; ".join(dict.fromkeys(filter(None, credits)))
