"""What the user can set under Processing's provider options."""

from __future__ import annotations

import os
from typing import NamedTuple

from processing.core.ProcessingConfig import ProcessingConfig
from qgis.core import QgsSettings

from .translation import tr


class Setting(NamedTuple):
    name: str  # also the environment variable, which goes first
    default: str = ""

    def read(self) -> str:
        stored = QgsSettings().value(f"Processing/Configuration/{self.name}")
        # Windows' "Copy as path" adds the quotes.
        return str(os.environ.get(self.name) or stored or "").strip().strip('"') or self.default

    def write(self, value: str) -> None:
        """Store a value through Processing, which saves its own copy whenever QGIS's options are closed."""
        ProcessingConfig.setSettingValue(self.name, value)


PYTHON = Setting("AFTERMAP_PYTHON")
ENGINE_FOLDER = Setting("AFTERMAP_ENGINE_FOLDER")
PACKAGE_MIRROR = Setting("AFTERMAP_PACKAGE_MIRROR", "https://pypi.org/simple")
TORCH_MIRROR = Setting("AFTERMAP_TORCH_MIRROR", "https://download.pytorch.org/whl")
PYTHON_MIRROR = Setting(
    "AFTERMAP_PYTHON_MIRROR", "https://github.com/astral-sh/python-build-standalone/releases/download"
)


def labels() -> dict[Setting, str]:
    return {
        PYTHON: tr("Existing Python for the engine (optional)"),
        ENGINE_FOLDER: tr("Folder for the engine (optional)"),
        PACKAGE_MIRROR: tr("Mirror of Python packages"),
        TORCH_MIRROR: tr("Mirror of PyTorch's builds"),
        PYTHON_MIRROR: tr("Mirror of standalone Python"),
    }


def where() -> str:
    return tr("Settings > Options > Processing > Providers > Aftermap")
