"""The Processing models that come with the plugin. Their files also open in the model designer."""

from __future__ import annotations

from typing import Any

from qgis.core import (
    QgsApplication,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingModelAlgorithm,
    QgsProcessingProvider,
)
from qgis.PyQt.QtGui import QIcon

from ...core.jobs.common import RESOURCES
from ..results.styling import style_on_load
from ..translation import tr
from .base_algorithm import icon_named

FOLDER = RESOURCES / "processing_models"
# The outputs that QGIS's own algorithms make. Aftermap's style themselves.
_STYLES = {
    "Roads cut": "roads_cut",
    "Buildings hit": "buildings_hit",
    "Roads not analysed": "roads_not_analysed",
    "District totals": "district_totals",
}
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

    def postProcessAlgorithm(self, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> dict[str, Any]:
        for source, details in context.layersToLoadOnCompletion().items():
            if details.name in _STYLES:
                style_on_load(context, source, _STYLES[details.name], "", self._title, 0)
            placing = context.layerToLoadOnCompletionDetails(source)
            placing.groupName, placing.layerSortKey = self._title, _HEIGHTS.get(details.name, 0)
        return {}
