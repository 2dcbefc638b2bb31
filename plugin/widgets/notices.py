"""Messages and labels in which a user's words stay text."""

from __future__ import annotations

import html
from typing import Any

from qgis.core import Qgis
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QLabel


def plain_label(text: str = "") -> QLabel:
    return QLabel(text, wordWrap=True, textFormat=Qt.TextFormat.PlainText)


def show_error(iface: Any, text: str) -> None:
    iface.messageBar().pushMessage("Aftermap", html.escape(text, quote=False), Qgis.MessageLevel.Critical, 0)
