"""Setting up the engine, and exporting it for a computer with no network, as algorithms."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingMultiStepFeedback,
    QgsProcessingOutputString,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFile,
    QgsProcessingParameterFolderDestination,
)
from qgis.PyQt.QtGui import QIcon

from ...core.destinations import writing
from ...core.errors import AftermapError, Cancelled
from .. import settings
from ..install.engine_files import check_space, fetch_files, size_already_in
from ..install.engine_install import install_engine
from ..install.engine_models import export_models
from ..install.engine_pins import BUILDS, builds_here, disk_size, download_size, pins_for, size_text
from ..translation import tr
from ..worker.interpreter import engine_home, find_interpreter
from .base_algorithm import BaseAlgorithm, as_processing_errors, icon_named


def _sizes() -> str:
    sizes = ", ".join(f"{build} {size_text(download_size(pins_for(build)))}" for build in BUILDS)
    return tr("The download is about: {sizes}. The cuda builds are for a recent NVIDIA card.").format(sizes=sizes)


class _EngineAlgorithm(BaseAlgorithm):
    def group(self) -> str:
        return tr("Set-up")

    def groupId(self) -> str:
        return "setup"

    def icon(self) -> QIcon:
        return icon_named("set_up_engine")

    def processAlgorithm(
        self, parameters: dict[str, Any], context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        with as_processing_errors():
            try:
                return self._run(parameters, context, feedback)
            except Cancelled:
                feedback.pushInfo(tr("Cancelled."))
                return {}

    def _run(
        self, parameters: dict[str, Any], context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        raise NotImplementedError


class SetUpEngine(_EngineAlgorithm):
    def name(self) -> str:
        return "set_up_engine"

    def displayName(self) -> str:
        return tr("Set up the engine")

    def help_text(self) -> str:
        text = tr(
            "Installs the private Python that Aftermap's algorithms run in. It is needed once, needs no "
            "administrator, and changes nothing in QGIS.\n\n"
            "With no network, give a folder that 'Export the engine for offline use' filled on another computer."
        )
        return f"{text}\n\n{_sizes()}"

    def initAlgorithm(self, configuration: dict[str, Any] | None = None) -> None:
        folder = QgsProcessingParameterFile.Behavior.Folder
        self.addParameter(QgsProcessingParameterFile("FOLDER", tr("Install from this folder"), folder, optional=True))
        self.addParameter(
            QgsProcessingParameterEnum("BUILD", tr("Build"), ["auto", "cpu"], False, "auto", usesStaticStrings=True)
        )
        self.parameterDefinition("BUILD").setHelp(tr("auto takes the larger CUDA build if there is a card for it."))
        self.addOutput(QgsProcessingOutputString("PYTHON", tr("The engine's Python")))

    def _run(
        self, parameters: dict[str, Any], context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        given = self.parameterAsFile(parameters, "FOLDER", context)
        folder = Path(given).absolute() if given else None
        builds = builds_here()[-1 if self.parameterAsEnumString(parameters, "BUILD", context) == "cpu" else 0 :]
        if folder:
            builds = [_exported_build(builds, folder)]
        pins = pins_for(builds[0])
        feedback.pushInfo(
            tr("Build {build}: about {size} of files, and {disk} of free space in {folder}.").format(
                build=builds[0],
                size=size_text(download_size(pins)),
                disk=size_text(disk_size(pins)),
                folder=engine_home(),
            )
        )
        python = install_engine(builds[0], folder, feedback)
        feedback.setProgress(100)
        feedback.pushInfo(tr("The engine is ready."))
        if settings.PYTHON.read():
            feedback.pushWarning(
                tr("Another Python is named under {where}, or in {name}. Clear that to use this engine.").format(
                    where=settings.where(), name=settings.PYTHON.name
                )
            )
        return {"PYTHON": str(python)}


def _exported_build(runnable: list[str], folder: Path) -> str:
    """Return the best build for this computer that the folder holds. A CUDA build also runs with no card."""
    candidates = [*runnable, runnable[-1].replace("-cpu", "-cuda")]
    whole = [build for build in BUILDS if all((folder / pin.file).is_file() for pin in pins_for(build))]
    if whole and not set(whole) & set(candidates):
        raise AftermapError(
            tr("{folder} holds the engine for {found}, and this computer needs {needed}; export it again.").format(
                folder=folder, found=whole[0], needed=runnable[-1]
            )
        )
    return next((build for build in candidates if build in whole), runnable[-1])


class ExportEngine(_EngineAlgorithm):
    def name(self) -> str:
        return "export_engine"

    def displayName(self) -> str:
        return tr("Export the engine for offline use")

    def help_text(self) -> str:
        text = tr(
            "Downloads the engine into a folder, such as one on a USB stick. On the computer with no network, "
            "give that folder to 'Set up the engine'. Both computers need the same version of Aftermap.\n\n"
            "One folder can hold several builds: export each into it."
        )
        return f"{text}\n\n{_sizes()}"

    def initAlgorithm(self, configuration: dict[str, Any] | None = None) -> None:
        label = tr("Computer that it is for")
        self.addParameter(QgsProcessingParameterEnum("BUILD", label, BUILDS, False, BUILDS[0], usesStaticStrings=True))
        self.addParameter(QgsProcessingParameterBoolean("MODELS", tr("Also the public models"), False))
        self.parameterDefinition("MODELS").setHelp(
            tr("Those that its defaults need. This computer needs the engine to fetch them.")
        )
        self.addParameter(QgsProcessingParameterFolderDestination("OUTPUT", tr("Folder")))

    def _run(
        self, parameters: dict[str, Any], context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        pins = pins_for(self.parameterAsEnumString(parameters, "BUILD", context))
        folder = Path(self.parameterAsFileOutput(parameters, "OUTPUT", context)).absolute()
        if with_models := self.parameterAsBoolean(parameters, "MODELS", context):
            find_interpreter()  # Before the long download.
        steps = QgsProcessingMultiStepFeedback(1 + with_models, feedback)
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            needed = download_size(pins) - size_already_in(folder, pins)
            check_space(folder, needed)
            feedback.pushInfo(tr("About {size} to download.").format(size=size_text(needed)))
            fetch_files(pins, folder, steps)
            if with_models:
                steps.setCurrentStep(1)
                export_models(folder, steps)
        return {"OUTPUT": str(folder)}
