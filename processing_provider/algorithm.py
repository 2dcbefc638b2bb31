"""Any job as a Processing algorithm."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingUtils,
)

from ..engine.destinations import LayerPlace, check_destinations
from ..engine.options import Job, Kind, Raster
from ..models.errors import AftermapError, Cancelled
from .base_algorithm import BaseAlgorithm, as_processing_errors
from .inputs import export_features, read_input
from .interpreter import find_interpreter
from .layer_outputs import LayerOutput
from .parameters import make_parameter
from .styling import dress_on_load
from .translation import tr
from .worker_client import WORKERS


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
        for option in self._options:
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
        check_destinations([layer.file for layer in self._layers.values() if layer.file], sources)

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

    def _run(
        self, parameters: dict[str, Any], context: QgsProcessingContext, feedback: QgsProcessingFeedback, scratch: Path
    ) -> dict[str, Any]:
        values = dict(self._values)
        outputs: dict[str, Any] = {}
        for option in self._options:
            if option.kind is Kind.POLYGONS and values[option.name] is not None:
                values[option.name] = export_features(
                    values[option.name], scratch / f"{option.name}.gpkg", context, feedback
                )
            elif option.kind is Kind.NEW_LAYER:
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
        result = WORKERS.run({"job": self._job.name, "options": values, "scratch": str(scratch)}, feedback)

        outputs = {name: path for name, path in outputs.items() if Path(path).exists()}
        outputs.update(
            {name: layer.deliver(self, parameters, context, scratch) for name, layer in self._layers.items()}
        )
        imagery = [value for value in self._values.values() if isinstance(value, Raster)]
        group = f"{self.displayName()}: {Path(imagery[0].path).stem}" if imagery else ""
        for depth, option in enumerate(self._options):
            if option.layer and outputs.get(option.name):
                dress_on_load(context, outputs[option.name], option.layer, result["provenance"], group, -depth)
        outputs.update({name: result.get(name) for name in self._job.figures})
        return {name.upper(): value for name, value in outputs.items() if value is not None}
