"""One situation report, from its parameters to its PDF. The engine counts; this draws what it counted."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsFeatureRequest,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeatureSource,
    QgsProcessingFeedback,
    QgsProcessingMultiStepFeedback,
    QgsProcessingUtils,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
)
from qgis.PyQt.QtXml import QDomDocument

from ...core.destinations import writing
from ...core.errors import Cancelled, InputError, OutputError
from ...core.jobs.deliver import SUMMARISE
from ...core.model_card import AFTER, BEFORE
from ...core.outputs.placing import Output, place_outputs
from ...core.outputs.rule import Destination
from ...core.summary import totals as t
from ...core.summary.totals import Totals
from ..algorithms.inputs import read_polygons
from ..algorithms.job_algorithm import JobAlgorithm
from ..main_thread import MainThread
from ..results.layers import find_analysed_area, find_imagery, product_of, provenance_of, sampled
from ..results.sample import SAMPLE_FIELD, Estimate, estimate_affected
from ..translation import tr
from .georeference import can_georeference, georeference
from .layout import LAYOUT_NAME, TEMPLATE, Template, as_template, read_template
from .map_image import Easel
from .maps import Maps, Sources
from .printing import print_briefing
from .text import Briefing

Parameters = dict[str, Any]
COUNTED_WITH = ("DISTRICTS", "DISTRICT_NAME", "ROADS", "BUILDINGS", "FACILITIES", "POPULATION", "REACH")


class _Count:
    """A run of "Summarise a result", prepared on the main thread."""

    def __init__(self, parameters: Parameters, context: QgsProcessingContext) -> None:
        # In QGIS's own temporary folder: it keeps a GeoPackage open, and Windows cannot then delete that.
        self._parameters = parameters | {"OUTPUT": QgsProcessingUtils.generateTempFilename("totals.gpkg")}
        self._algorithm = JobAlgorithm(SUMMARISE)
        self._algorithm.initAlgorithm()
        self._algorithm.prepare_or_raise(self._parameters, context)

    def run(self, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> tuple[Totals, Parameters]:
        """Return the totals, and the algorithm's outputs with its `warnings`."""
        outputs = self._algorithm.processAlgorithm(self._parameters, context, feedback)
        if feedback.isCanceled():
            raise Cancelled
        answer = self._algorithm.answer
        return Totals.from_json(answer["totals"]), outputs | {"warnings": answer["warnings"]}


class ReportRun:
    """Reads a report's inputs on the main thread, where layers live. `write` then makes the PDF on any thread.

    It keeps no reference to its algorithm: in a cycle, its layers would outlive QGIS and crash it.
    """

    def __init__(
        self, algorithm: QgsProcessingAlgorithm, parameters: Parameters, context: QgsProcessingContext
    ) -> None:
        def read(reader: Any, name: str) -> Any:
            return reader(parameters, name, context)

        self._main_thread = MainThread()
        project = self._project = context.project() or QgsProject()
        result, previous = (read(algorithm.parameterAsVectorLayer, name) for name in ("INPUT", "PREVIOUS"))
        if (product := product_of(result)) is None:
            raise InputError(tr("The result is not a layer that Aftermap mapped; choose one."))
        if not (result.crs().isValid() and result.crs().ellipsoidAcronym()):
            raise InputError(
                tr("{layer} has no CRS on the Earth; assign one to the layer.").format(layer=result.name())
            )
        if parameters.get("PREVIOUS") and product_of(previous) is not product:
            raise InputError(tr("The last version is not a result of the same kind; choose another layer."))
        self._product, self._record = product, provenance_of(result)
        area = {"ANALYSED_AREA": parameters.get("ANALYSED_AREA") or _area_beside(result, project)}
        shared = {name: parameters[name] for name in COUNTED_WITH if name in parameters}
        self._count = _Count(shared | area | {"INPUT": result}, context)
        self._previous = None
        if previous is not None:
            if find_analysed_area(previous, project) is None:
                raise InputError(
                    tr("The last version's analysed area was not found; use the GeoPackage that has both.")
                )
            self._previous = _Count(shared | {"INPUT": previous}, context)

        imagery = {BEFORE: "BEFORE", AFTER: "IMAGERY"}
        dates = {side: read(algorithm.parameterAsRasterLayer, name) for side, name in imagery.items()}
        dates = {
            side: found for side, given in dates.items() if (found := given or find_imagery(result, project, side))
        }
        self._credit = read(algorithm.parameterAsString, "CREDIT") or _credit(list(dates.values()), project)
        shown = {
            side: each.clone() for side, each in dates.items() if read(algorithm.parameterAsBoolean, "WITH_IMAGERY")
        }
        features = QgsProcessingFeatureSource(result, context)
        features.setInvalidGeometryCheck(QgsFeatureRequest.InvalidGeometryCheck.GeometryNoCheck)
        analysed = read_polygons(algorithm, area, "ANALYSED_AREA", context)
        self._sources = Sources(features, analysed, shown if AFTER in shown else {}, shown.get(AFTER))
        self._event, self._version = (
            read(algorithm.parameterAsString, "TITLE"),
            read(algorithm.parameterAsInt, "VERSION"),
        )
        self._district_pages = read(algorithm.parameterAsInt, "DISTRICT_PAGES")
        files = read(algorithm.parameterAsFile, "TEMPLATE"), read(algorithm.parameterAsString, "LAYOUT")
        self._template = _chosen_template(*files, project)
        path = Path(read(algorithm.parameterAsFileOutput, "OUTPUT")).absolute()
        if path.suffix.lower() != ".pdf":
            raise OutputError(tr("The report is written as a PDF; end its name in .pdf."))
        overwrite = read(algorithm.parameterAsBoolean, "OVERWRITE")
        self._output = Destination(path, kind=algorithm.name(), overwrite=overwrite).reserved()

    def _estimate(self) -> Estimate | None:
        source = self._sources.result
        if not self._product.wording.estimate or source.fields().lookupField(SAMPLE_FIELD) < 0:
            return None
        rows = source.getFeatures(QgsFeatureRequest().setFlags(QgsFeatureRequest.Flag.NoGeometry))
        return estimate_affected(filter(None, (sampled(each, self._product) for each in rows)))

    def _count_previous(self, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> Totals | None:
        if self._previous is None:
            return None
        feedback.pushInfo(tr("The last version:"))
        return self._previous.run(context, feedback)[0]

    def write(self, context: QgsProcessingContext, feedback: QgsProcessingFeedback, scratch: Path) -> Parameters:
        steps, estimate = QgsProcessingMultiStepFeedback(3, feedback), self._estimate()
        sources = self._sources.copied(self._product, feedback)
        totals, outputs = self._count.run(context, steps)
        steps.setCurrentStep(1)
        previous = self._count_previous(context, steps)
        steps.setCurrentStep(2)
        briefing = Briefing(
            totals, previous, self._record, estimate, self._event, self._version, self._credit, outputs["warnings"]
        )
        on_main = partial(self._main_thread.call, feedback=feedback)
        template = on_main(lambda: Template(self._template, self._project, briefing.warnings))
        maps = Maps(sources, totals, outputs, Easel(context.transformContext(), feedback))
        content, placed = print_briefing(briefing, maps, template, self._district_pages, scratch, on_main, steps)
        draft = scratch / "report.pdf"
        with writing(draft):
            draft.write_bytes(content)
        if can_georeference():
            georeference(draft, placed)
        else:
            feedback.pushWarning(tr("This QGIS has no PDF driver in its GDAL, so the report is not georeferenced."))
        place_outputs([Output(self._output, draft)])
        whole = totals.whole
        return {
            "OUTPUT": str(self._output),
            "COUNT": whole[t.count_figure(self._product)],
            "REVIEWED": whole[t.REVIEWED],
        }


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


def _credit(imagery: list[QgsRasterLayer | None], project: QgsProject) -> str:
    """Credit imagery by its rights or its name, but not a layer that Processing loaded: its name can hold a key."""
    credits = [
        "; ".join(layer.metadata().rights()) or (layer.name() if project.mapLayer(layer.id()) else "")
        for layer in filter(None, imagery)
    ]
    return "; ".join(dict.fromkeys(filter(None, credits)))
