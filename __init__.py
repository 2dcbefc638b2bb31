"""Aftermap: landslide maps from post-disaster imagery."""

from __future__ import annotations

from typing import Any


def classFactory(iface: Any) -> Any:
    """Return the plugin object for QGIS. The import is inside, so that the package also loads without QGIS."""
    from .plugin.main import AftermapPlugin

    return AftermapPlugin(iface)
