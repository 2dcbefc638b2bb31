"""Any job as a Processing algorithm."""

from __future__ import annotations

import itertools
import tempfile
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeatureSource,
    QgsProcessingFeedback,
    QgsProcessingMultiStepFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingUtils,
    QgsVectorLayer,
)

from ...core.destinations import LayerPlace, check_destinations
from ...core.errors import AftermapError, Cancelled, OutputError
from ...core.locks import clear_abandoned
from ...core.options import Job, Kind, Raster
from ...core.sources import file_name
from ..results.styling import style_on_load
from ..translation import tr
from ..web.layers import RemoteFile, WebLayer
from ..worker.client import WORKERS
from ..worker.interpreter import find_interpreter
from .base_algorithm import BaseAlgorithm, as_processing_errors
from .inputs import export_features, read_input, read_request
from .layer_outputs import LayerOutput
from .parameters import make_parameter, web_options


def _refuse_unsaved_edits(places: list[LayerPlace], context: QgsProcessingContext) -> None:
    """The worker sees only saved reviews, and edits saved later would land on the new features."""
    layers = context.project().mapLayers().values() if context.project() else ()
    for layer in layers:
        edited = isinstance(layer, QgsVectorLayer) and layer.providerType() == "ogr" and layer.isModified()
        if edited and any(LayerPlace.parse(layer.source()).overlaps(place) for place in places):
            raise OutputError(
                tr("{layer} has unsaved edits, which this run would replace; choose another output.").format(
                    layer=layer.name()
                )
            )


class JobAlgorithm(BaseAlgorithm):
    def __init__(self, job: Job) -> None:
        super().__init__()
        self._job = job
        self._options = job.options.declared()

    def createInstance(self) -> JobAlgorithm:
        return type(self)(self._job)

    def name(self) -> str:
        return self._job.name

    def displayName(self) -> str:
        return tr(self._job.title)

    def help_text(self) -> str:
        return tr(self._job.help)

    def initAlgorithm(self, configuration: dict[str, Any] | None = None) -> None:
        for option in sorted([*self._options, *web_options(self._options)], key=lambda option: option.is_output):
            self.addParameter(make_parameter(option))
        for name, label in self._job.figures.items():
            self.addOutput(QgsProcessingOutputNumber(name.upper(), tr(label)))

    def checkParameterValues(self, parameters: dict[str, Any], context: QgsProcessingContext) -> tuple[bool, str]:
        """QGIS would call a missing file an "incorrect parameter value"."""
        try:
            for option in self._options:
                if option.kind is Kind.RASTER:
                    read_input(self, option, parameters, context)
        except AftermapError as error:
            return False, str(error)
        return super().checkParameterValues(parameters, context)

    def prepareAlgorithm(
        self, parameters: dict[str, Any], context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> bool:
        """An error raised here would reach `processing.run` without its words, so it waits for the run."""
        self._refusal: AftermapError | None = None
        try:
            self._prepare(parameters, context)
        except AftermapError as error:
            self._refusal = error
        return True

    def _prepare(self, parameters: dict[str, Any], context: QgsProcessingContext) -> None:
        find_interpreter()
        self._values = {
            option.name: read_input(self, option, parameters, context)
            for option in self._options
            if not option.is_output
        }
        self._on_servers = [each for each in self._rasters(self._values) if not isinstance(each, Raster)]
        if self._on_servers:
            self._request = read_request(self, self._options, parameters, context)
        for each in self._on_servers:
            if isinstance(each, WebLayer):
                each.plan(self._request)  # So that one is refused before another is fetched.
        self._layers = {
            option.name: LayerOutput(option, parameters, context)
            for option in self._options
            if option.kind is Kind.NEW_LAYER
        }
        for layer in self._layers.values():
            if layer.skipped and (main := self._layers["output"].file):
                layer.file = main.beside(layer.option.layer)
        # The worker sees only copies of these, so it cannot tell that an output would replace one.
        vectors = [
            self.parameterAsVectorLayer(parameters, option.name.upper(), context)
            for option in self._options
            if option.kind is Kind.POLYGONS
        ]
        sources = [LayerPlace.parse(vector.source()) for vector in vectors if vector and vector.providerType() == "ogr"]
        places = [layer.file for layer in self._layers.values() if layer.file]
        check_destinations(places, sources)
        _refuse_unsaved_edits(places, context)

    def processAlgorithm(
        self, parameters: dict[str, Any], context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        with as_processing_errors(), tempfile.TemporaryDirectory(prefix="aftermap-") as scratch:
            if self._refusal:
                raise self._refusal
            try:
                return self._run(parameters, context, feedback, Path(scratch))
            except Cancelled:
                context.setLayersToLoadOnCompletion({})
                feedback.pushInfo(tr("Cancelled. Nothing was written."))
                return {}
            finally:
                for layer in self._layers.values():  # What a killed worker left.
                    if layer.file:
                        clear_abandoned(layer.file.path.parent)

    def _rasters(self, values: dict[str, Any]) -> list[Any]:
        given = [values[option.name] for option in self._options if option.kind in (Kind.RASTER, Kind.RASTERS)]
        return [each for value in filter(None, given) for each in (value if isinstance(value, list) else [value])]

    def _with_files(
        self, scratch: Path, context: QgsProcessingContext, steps: QgsProcessingMultiStepFeedback
    ) -> dict[str, Any]:
        """The inputs, with a file in the place of each polygon layer, and of each raster that is on a server."""
        # These go first: a fetch can take minutes, and reading a layer that has left the project crashes QGIS.
        copies = {
            name: export_features(value, scratch / f"{name}.gpkg", context, steps)
            for name, value in self._values.items()
            if isinstance(value, QgsProcessingFeatureSource)
        }
        fetched = itertools.count(1)

        def as_file(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(as_file, value))
            if isinstance(value, (WebLayer, RemoteFile)):
                value = value.as_file(self._request, scratch, steps)
                steps.setCurrentStep(next(fetched))
            return value

        return {name: as_file(value) for name, value in (self._values | copies).items()}

    def _run(
        self, parameters: dict[str, Any], context: QgsProcessingContext, feedback: QgsProcessingFeedback, scratch: Path
    ) -> dict[str, Any]:
        steps = QgsProcessingMultiStepFeedback(len(self._on_servers) + 1, feedback)
        values = self._with_files(scratch, context, steps)
        outputs: dict[str, Any] = {}
        for option in self._options:
            if option.kind is Kind.NEW_LAYER:
                values[option.name] = str(self._layers[option.name].place(scratch))
            elif option.is_output:
                # Only the first of these has QGIS load the file when the run ends.
                resolve = self.parameterAsOutputLayer if option.kind is Kind.NEW_RASTER else self.parameterAsFileOutput
                path = resolve(parameters, option.name.upper(), context)
                if not path and values.get(option.made_by) and not self._layers["output"].file:
                    # Beside the result would be in the scratch folder, which is about to go.
                    path = QgsProcessingUtils.generateTempFilename(f"{option.name}.html")
                if path:
                    values[option.name], outputs[option.name] = str(Path(path).absolute()), path
        result = WORKERS.run({"job": self._job.name, "options": values, "scratch": str(scratch)}, steps)

        outputs = {name: path for name, path in outputs.items() if Path(path).exists()}
        if feedback.inherits("QgsProcessingBatchFeedback"):
            # QGIS's batch dialog raises a TypeError when it is handed a web page. The file is still there.
            for option in self._options:
                if option.kind is Kind.NEW_REPORT:
                    outputs.pop(option.name, None)
        outputs.update(
            {name: layer.deliver(self, parameters, context, scratch) for name, layer in self._layers.items()}
        )
        imagery = self._rasters(values)
        group = f"{self.displayName()}: {Path(file_name(imagery[0].path)).stem}" if imagery else ""
        for depth, option in enumerate(self._options):
            if option.layer and outputs.get(option.name):
                style_on_load(context, outputs[option.name], option.layer, result["provenance"], group, -depth)
        outputs.update({name: result.get(name) for name in self._job.figures})
        return {name.upper(): value for name, value in outputs.items() if value is not None}
