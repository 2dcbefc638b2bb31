"""The "Situation report" algorithm. It needs QGIS's layouts, so it is no job of the engine."""

from __future__ import annotations

import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterLayout,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
    QgsProcessingParameterVectorLayer,
)

from ...core.errors import Cancelled
from ...core.jobs.deliver import SUMMARISE
from ..translation import tr
from .base_algorithm import BaseAlgorithm, as_processing_errors
from .parameters import make_parameter, overwrite_parameter

Parameters = dict[str, Any]


def _whole_number(name: str, label: str, default: int, minimum: int) -> QgsProcessingParameterNumber:
    return QgsProcessingParameterNumber(name, label, defaultValue=default, minValue=minimum, maxValue=999)


class SituationReport(BaseAlgorithm):
    def name(self) -> str:
        return "situation_report"

    def displayName(self) -> str:
        return tr("Make a situation report")

    def help_text(self) -> str:
        return tr(
            "Makes a briefing of a result, as a georeferenced PDF: headline figures, a chart and the map; totals for "
            "each district; the worst cases before and after; and a closer map of each separate area and of the "
            "worst districts. It says what was not analysed, and how much a person has reviewed.\n\n"
            "To change the page or add a logo, choose 'Edit the report layout' in Aftermap's menu. "
            "The project's reports then use that layout."
        )

    def initAlgorithm(self, configuration: Parameters | None = None) -> None:
        polygons = [QgsProcessing.SourceType.TypeVectorPolygon]
        usual = {
            QgsProcessingParameterVectorLayer("INPUT", tr("Result"), polygons): tr(
                "A layer that Aftermap mapped. Unsaved reviews count."
            ),
            QgsProcessingParameterString("TITLE", tr("Title"), optional=True): tr("The event and the place."),
            _whole_number("VERSION", tr("Version"), 1, 1): tr("Raise it each time that you send the report again."),
            QgsProcessingParameterVectorLayer("PREVIOUS", tr("Last version"), polygons, optional=True): tr(
                "The result that the last report was made from, to show what changed."
            ),
            QgsProcessingParameterBoolean("WITH_IMAGERY", tr("Show the imagery"), True): tr(
                "Untick this if the imagery's terms do not let you share it."
            ),
            QgsProcessingParameterString("CREDIT", tr("Imagery credit"), optional=True): tr(
                "Who took the imagery, and when. Read from the imagery layer's metadata unless given."
            ),
            QgsProcessingParameterFeatureSource("DISTRICTS", tr("Districts"), polygons, optional=True): tr(
                "Boundaries to add up by. A feature on a border counts in one district."
            ),
            QgsProcessingParameterField(
                "DISTRICT_NAME", tr("District name"), parentLayerParameterName="DISTRICTS", optional=True
            ): tr("The field with the districts' names."),
        }
        advanced = {
            QgsProcessingParameterFeatureSource("ANALYSED_AREA", tr("Analysed area"), polygons, optional=True): tr(
                "The layer that was made with the result. Found beside it unless given."
            ),
            QgsProcessingParameterRasterLayer("IMAGERY", tr("Background imagery"), optional=True): tr(
                "The imagery that was mapped, if it is in the project, unless given."
            ),
            QgsProcessingParameterRasterLayer("BEFORE", tr("Imagery before"), optional=True): tr(
                "For the pictures of the worst cases. Found in the same way."
            ),
            _whole_number("DISTRICT_PAGES", tr("Districts with a map of their own"), 4, 0): tr(
                "The worst hit get one."
            ),
            QgsProcessingParameterLayout("LAYOUT", tr("Print layout"), optional=True): tr(
                "A layout of the project, with a map whose item ID is 'map'."
            ),
            QgsProcessingParameterFile("TEMPLATE", tr("Layout template"), extension="qpt", optional=True): tr(
                "The same, as a file."
            ),
        }
        for parameter, explanation in {**usual, **advanced}.items():
            parameter.setHelp(explanation)
            if parameter in advanced:
                parameter.setFlags(parameter.flags() | QgsProcessingParameterDefinition.Flag.FlagAdvanced)
            self.addParameter(parameter)
        for option in SUMMARISE.options.declared():
            if option.name in ("roads", "buildings", "facilities", "population", "reach"):
                self.addParameter(make_parameter(option))
        self.addParameter(overwrite_parameter())
        self.addParameter(QgsProcessingParameterFileDestination("OUTPUT", tr("Report"), tr("PDF files (*.pdf)")))
        self.addOutput(QgsProcessingOutputNumber("COUNT", tr("Number of features")))
        self.addOutput(QgsProcessingOutputNumber("REVIEWED", tr("Number reviewed")))

    def _prepare(self, parameters: Parameters, context: QgsProcessingContext) -> None:
        from ..report.run import ReportRun  # Not at QGIS's start.

        self._run = ReportRun(self, parameters, context)

    def processAlgorithm(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Parameters:
        with as_processing_errors(), suppress(Cancelled), tempfile.TemporaryDirectory(prefix="aftermap-") as scratch:
            if self._refusal:
                raise self._refusal
            return self._run.write(context, feedback, Path(scratch))
        return {}
