"""What every algorithm of the provider shares."""

from __future__ import annotations

import html
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from qgis.core import QgsProcessingAlgorithm, QgsProcessingContext, QgsProcessingException, QgsProcessingFeedback
from qgis.PyQt.QtGui import QIcon

from ...core.errors import AftermapError
from ...core.jobs.common import RESOURCES


def icon_named(name: str) -> QIcon:
    """Return an icon of resources/icons, or else the plugin's own."""
    file = RESOURCES / "icons" / f"{name}.svg"
    return QIcon(str(file if file.exists() else file.with_stem("aftermap")))


@contextmanager
def as_processing_errors() -> Iterator[None]:
    try:
        yield
    except AftermapError as error:
        raise QgsProcessingException(str(error)) from None


class BaseAlgorithm(QgsProcessingAlgorithm):
    _refusal: AftermapError | None

    def createInstance(self) -> BaseAlgorithm:
        return type(self)()

    def prepareAlgorithm(
        self, parameters: dict[str, Any], context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> bool:
        """Call `_prepare`, and keep its error for the run: raised here, it would lose its words in `processing.run`."""
        try:
            self.prepare_or_raise(parameters, context)
        except AftermapError as error:
            self._refusal = error
        return True

    def prepare_or_raise(self, parameters: dict[str, Any], context: QgsProcessingContext) -> None:
        self._refusal = None
        self._prepare(parameters, context)

    def _prepare(self, parameters: dict[str, Any], context: QgsProcessingContext) -> None:
        """Read, on the main thread, whatever the run needs from layers."""

    def help_text(self) -> str:
        """Return the help as plain text, with an empty line between paragraphs."""
        raise NotImplementedError

    def shortHelpString(self) -> str:
        return "".join(f"<p>{html.escape(paragraph, quote=False)}</p>" for paragraph in self.help_text().split("\n\n"))

    def icon(self) -> QIcon:
        return icon_named(self.name())
