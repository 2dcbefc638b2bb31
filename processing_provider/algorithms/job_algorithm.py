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
)

from ...core.destinations import ANALYSED_AREA, DRIVERS, LayerPlace
from ...core.errors import AftermapError, Cancelled
from ...core.inputs.sources import file_name
from ...core.locks import clear_abandoned
from ...core.options import Job, Kind, Raster
from ...core.outputs.placing import place_outputs
from ...core.outputs.planning import find_destinations, named_for, reserve
from ..results.styling import style_on_load
from ..translation import tr
from ..web.layers import RemoteFile, WebLayer
from ..worker.client import WORKERS
from ..worker.interpreter import find_interpreter
from .base_algorithm import BaseAlgorithm, as_processing_errors
from .feature_files import layer_file, open_layer
from .inputs import checked_source, export_features, read_input, read_request
from .layer_outputs import LayerOutput, UnsavedEdits
from .parameters import make_parameter, web_options
from .rasters import ForeignFiles
from .result_inputs import read_results


class JobAlgorithm(BaseAlgorithm):
    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job
        self._options = job.options.declared()

    def createInstance(self) -> JobAlgorithm:
        return type(self)(self.job)

    def name(self) -> str:
        return self.job.name

    def displayName(self) -> str:
        return tr(self.job.title)

    def help_text(self) -> str:
        return tr(self.job.help)

    def initAlgorithm(self, configuration: dict[str, Any] | None = None) -> None:
        for option in sorted([*self._options, *web_options(self._options)], key=lambda option: option.is_output):
            self.addParameter(make_parameter(option))
        for name, label in self.job.figures.items():
            self.addOutput(QgsProcessingOutputNumber(name.upper(), tr(label)))

    def checkParameterValues(self, parameters: dict[str, Any], context: QgsProcessingContext) -> tuple[bool, str]:
        """Name a raster that does not open. QGIS would call it an "incorrect parameter value"."""
        try:
            for option in self._options:
                if option.kind is Kind.RASTER:
                    read_input(self, option, parameters, context)
        except AftermapError as error:
            return False, str(error)
        return super().checkParameterValues(parameters, context)

    def _prepare(self, parameters: dict[str, Any], context: QgsProcessingContext) -> None:
        find_interpreter()
        self._values = {
            option.name: read_input(self, option, parameters, context)
            for option in self._options
            if not option.is_output
        }
        self._results = read_results(self, self._options, parameters, context)
        for each in self._results["input"] if self._values.get("in_place") else ():
            each.take_itself()
        product = next((results[0].product.name for results in self._results.values()), "")
        self._options = named_for(product, self.job.options.declared())
        self._options = [each for each in self._options if not each.needs or self._values[each.needs] is not None]
        self._on_servers = [each for each in self._rasters(self._values) if not isinstance(each, Raster)]
        if self._on_servers:
            self._request = read_request(self, self._options, parameters, context)
        for each in self._on_servers:
            if isinstance(each, WebLayer):
                each.plan(self._request)  # So that one is refused before another is fetched.
        self._layers = {
            option.name: LayerOutput(option.name.upper(), parameters, context)
            for option in self._options
            if option.kind is Kind.NEW_LAYER
        }
        # The worker sees only copies of these, so it cannot tell that an output would replace one.
        vectors = (option.name.upper() for option in self._options if option.kind is Kind.POLYGONS)
        sources = [checked_source(self, parameters, name, context) for name in vectors]
        sources += [each.place for results in self._results.values() for each in results]
        paths = {name: str(layer.file or "") for name, layer in self._layers.items()}
        for option in self._options:
            if option.is_output and option.name not in paths:
                # Only the first of these has QGIS load the file when the run ends.
                resolve = self.parameterAsOutputLayer if option.kind is Kind.NEW_RASTER else self.parameterAsFileOutput
                path = resolve(parameters, option.name.upper(), context)
                paths[option.name] = path and str(Path(path).absolute())
        # A layer that is not asked for as a file is still written beside a result that is.
        destinations = find_destinations(self.job.options, self._values | paths, product)
        self._edits = UnsavedEdits(destinations.values(), context)
        self._destinations = reserve(destinations, filter(None, sources))
        for layer in () if self._values["overwrite"] else self._layers.values():
            layer.refuse_to_replace_table()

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
                self._edits.check()
                feedback.pushInfo(tr("Cancelled. Nothing was written."))
                return {}
            finally:
                self._edits.feedback = None
                for destination in self._destinations.values():  # What a killed worker left.
                    clear_abandoned(destination.folder)

    def postProcessAlgorithm(self, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> dict[str, Any]:
        for each in self._results["input"] if not self._refusal and self._values.get("in_place") else ():
            each.reload(context)
        return {}

    def _rasters(self, values: dict[str, Any]) -> list[Any]:
        given = [values[option.name] for option in self._options if option.kind in (Kind.RASTER, Kind.RASTERS)]
        return [each for value in filter(None, given) for each in (value if isinstance(value, list) else [value])]

    def _with_files(
        self, scratch: Path, context: QgsProcessingContext, steps: QgsProcessingMultiStepFeedback
    ) -> dict[str, Any]:
        """Return the inputs, with a file in the place of each polygon layer, and of each raster that is on a server."""
        # These go first: a fetch can take minutes, and reading a layer that has left the project crashes QGIS.
        copies: dict[str, Any] = {
            name: export_features(value, scratch / f"{name}.gpkg", context, steps)
            for name, value in self._values.items()
            if isinstance(value, QgsProcessingFeatureSource)
        }
        for option in (each for each in self._options if each.name in self._results):
            files = [each.as_file(scratch, context, steps) for each in self._results[option.name]]
            copies[option.name] = files if option.kind is Kind.RESULTS else files[0]
        fetched = itertools.count(1)

        def as_file(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(as_file, value))
            if isinstance(value, (WebLayer, RemoteFile, ForeignFiles)):
                value = value.as_file(self._request, scratch, steps)
                steps.setCurrentStep(next(fetched))
            return value

        return {name: as_file(value) for name, value in (self._values | copies).items()}

    def _run(
        self, parameters: dict[str, Any], context: QgsProcessingContext, feedback: QgsProcessingFeedback, scratch: Path
    ) -> dict[str, Any]:
        steps = QgsProcessingMultiStepFeedback(len(self._on_servers) + 1, feedback)
        self._edits.feedback = steps
        self._edits.check()
        values = self._with_files(scratch, context, steps)
        written = {name: each.place for name, each in self._destinations.items()}
        writes = any(layer.text for layer in self._layers.values())  # A job may only change its input.
        drafts = {
            # Not in the scratch folder: QGIS keeps a GeoPackage open, and Windows cannot then delete its folder.
            option.name: LayerPlace(Path(QgsProcessingUtils.generateTempFilename(f"{option.name}.gpkg")), option.layer)
            for option in self._options
            if option.name in self._layers
            and writes
            and not (option.name in written and written[option.name].path.suffix.lower() in DRIVERS)
        }
        values |= {name: str(place) for name, place in (written | drafts).items()}
        result = WORKERS.run({"job": self.job.name, "options": values, "scratch": str(scratch)}, steps)
        if ANALYSED_AREA in self._layers and "analysed_m2" not in result:  # The input had none to pass on.
            del self._layers[ANALYSED_AREA]
            written.pop(ANALYSED_AREA, None)

        self.answer = result  # For an algorithm that runs this one, and needs more than its outputs.
        outputs: dict[str, Any] = {name: str(place) for name, place in written.items() if place.path.exists()}
        if feedback.inherits("QgsProcessingBatchFeedback"):
            # QGIS's batch dialog raises a TypeError when it is handed a web page. The file is still there.
            for option in self._options:
                if option.kind is Kind.NEW_REPORT:
                    outputs.pop(option.name, None)
        if converted := [name for name in written if name in drafts]:
            self._edits.check()
            place_outputs(
                [layer_file(self._destinations[name], open_layer(drafts[name]), context) for name in converted]
            )
        for option in (each for each in self._options if each.name in self._layers):
            layer = self._layers[option.name]
            if layer.text and not layer.file:
                outputs[option.name] = layer.fill_sink(self, parameters, context, open_layer(values[option.name]))
            elif option.name in written:
                outputs[option.name] = layer.announce(written[option.name], tr(option.label), context)
        is_unsaved = writes and ANALYSED_AREA in self._layers and ANALYSED_AREA not in outputs
        if is_unsaved and not self._layers["output"].is_temporary:
            feedback.pushWarning(
                tr("The analysed area was not saved, since the result is not a file; give it a place.")
            )
        imagery = self._rasters(values)
        group = f"{self.displayName()}: {Path(file_name(imagery[0].path)).stem}" if imagery else ""
        for depth, option in enumerate(self._options):
            if option.layer and outputs.get(option.name):
                height = len(self._options) * (option.geometry != "polygon") - depth  # A polygon would hide a line.
                style_on_load(context, outputs[option.name], option.layer, result["provenance"], group, height)
        outputs.update({name: result.get(name) for name in self.job.figures})
        return {name.upper(): value for name, value in outputs.items() if value is not None}
