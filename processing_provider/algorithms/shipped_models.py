"""The Processing models that come with the plugin. Their files also open in the model designer."""

from __future__ import annotations

from typing import Any

from qgis.core import (
    QgsApplication,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildParameterSource,
    QgsProcessingModelParameter,
    QgsProcessingProvider,
)
from qgis.PyQt.QtGui import QIcon

from ...core.errors import AftermapError
from ...core.jobs.common import RESOURCES
from ...core.outputs.planning import find_destinations, reserve
from ...core.outputs.rule import Destination
from ..translation import tr
from .base_algorithm import as_processing_errors, icon_named
from .inputs import checked_source
from .layer_outputs import LayerOutput, UnsavedEdits
from .parameters import overwrite_parameter

FOLDER = RESOURCES / "processing_models"
_HEIGHTS = {"Landslides": 1, "Buildings": 1, "Roads not analysed": 2, "Buildings hit": 3, "Roads cut": 4}


def shipped_models() -> list[QgsProcessingAlgorithm]:
    """Make the models. Add them after the algorithms that they run."""
    return [
        ShippedModel("adapt_then_map", tr("Adapt, then map"), "adapt_landslide_model"),
        ShippedModel("damage_by_district", tr("Damage by district"), "assess_damage"),
        ShippedModel("landslide_impact", tr("Roads cut and buildings hit by landslides"), "map_landslides"),
    ]


def complete_models(provider: QgsProcessingProvider) -> None:
    """Load the models' files, once the provider is in the registry: until then, they cannot find its algorithms."""
    for algorithm in provider.algorithms():
        if isinstance(algorithm, ShippedModel):
            algorithm.initAlgorithm()


class ShippedModel(QgsProcessingModelAlgorithm):
    def __init__(self, name: str, title: str, icon: str) -> None:
        super().__init__()
        self._name, self._title, self._icon = name, title, icon

    def createInstance(self) -> ShippedModel:
        return type(self)(self._name, self._title, self._icon)

    def initAlgorithm(self, configuration: dict[str, Any] | None = None) -> None:
        if QgsApplication.processingRegistry().providerById("aftermap"):
            self.fromFile(str(FOLDER / f"{self._name}.model3"))
            self.addModelParameter(overwrite_parameter(), QgsProcessingModelParameter("OVERWRITE"))
            for name in self.childAlgorithms():
                source = QgsProcessingModelChildParameterSource.fromModelParameter("OVERWRITE")
                self.childAlgorithm(name).addParameterSources("OVERWRITE", [source])
            self.updateDestinationParameters()

    def name(self) -> str:
        return self._name

    def displayName(self) -> str:
        return self._title

    def group(self) -> str:
        return tr("Workflows")

    def groupId(self) -> str:
        return "workflows"

    def icon(self) -> QIcon:
        return icon_named(self._icon)

    def prepareAlgorithm(
        self, parameters: dict[str, Any], context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> bool:
        """Check on the main thread. An error waits for the run: raised here, `processing.run` would lose its words."""
        self._refusal: AftermapError | None = None
        try:
            self._reserve_outputs(parameters, context)
        except AftermapError as error:
            self._refusal = error
        return True

    def _reserve_outputs(self, parameters: dict[str, Any], context: QgsProcessingContext) -> None:
        """Reserve every step's outputs before the first step, so that a long run is not refused at its end."""
        overwrite = self.parameterAsBoolean(parameters, "OVERWRITE", context)
        asked: dict[str, dict[str, Any]] = {}
        for parameter in self.destinationParameterDefinitions():
            name, about = parameter.name(), parameter.metadata()
            step = about["_modelChildId"]
            layer = LayerOutput(name, parameters, context) if parameter.type() == "sink" else None
            if layer and not overwrite:
                layer.refuse_to_replace_table()
            option = self.childAlgorithm(step).modelOutput(about["_modelChildOutputName"]).childOutputName().lower()
            path = str(layer.file or "") if layer else self.parameterAsString(parameters, name, context)
            asked.setdefault(step, {"overwrite": overwrite})[option] = path
        destinations: dict[str, Destination] = {}
        for step, values in asked.items():
            found = find_destinations(self.childAlgorithm(step).algorithm().job.options, values)
            destinations |= {f"{step}:{option}": each for option, each in found.items()}
        inputs = [each.name() for each in self.parameterDefinitions() if each.type() in ("source", "vector")]
        sources = filter(None, (checked_source(self, parameters, name, context) for name in inputs))
        UnsavedEdits(destinations.values(), context)
        reserve(destinations, sources)

    def processAlgorithm(
        self, parameters: dict[str, Any], context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        with as_processing_errors():
            if self._refusal:
                raise self._refusal
        return super().processAlgorithm(parameters, context, feedback)

    def postProcessAlgorithm(self, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> dict[str, Any]:
        for source, details in context.layersToLoadOnCompletion().items():
            placing = context.layerToLoadOnCompletionDetails(source)
            placing.groupName, placing.layerSortKey = self._title, _HEIGHTS.get(details.name, 0)
        return {}
