"""Text in the user's language."""

from __future__ import annotations

from qgis.PyQt.QtCore import QCoreApplication

CONTEXT = "Aftermap"


def tr(text: str) -> str:
    return QCoreApplication.translate(CONTEXT, text)
