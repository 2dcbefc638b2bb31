"""Which Python runs the worker, and the environment that it gets."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from qgis.core import QgsSettings

from ..models.errors import AftermapError

PYTHON_SETTING = "AFTERMAP_PYTHON"
# Each of these would point the worker at QGIS's own Python, PROJ, GDAL or Qt.
_INHERITED = (
    "PYTHON",
    "__PYVENV",
    "PROJ_",
    "GDAL_",
    "GEOTIFF_",
    "CPL_",
    "QT_",
    "QGIS_",
    "CONDA_",
    "VIRTUAL_ENV",
    "DYLD_",
    "LD_PRELOAD",
)


def find_interpreter() -> Path:
    named = os.environ.get(PYTHON_SETTING) or QgsSettings().value(f"Processing/Configuration/{PYTHON_SETTING}")
    where = "Settings > Options > Processing > Providers > Aftermap"
    if not named:
        raise AftermapError(f"Aftermap's engine is not set up; name a Python that has its dependencies in {where}.")
    if not Path(named).is_file():
        raise AftermapError(
            f"The engine's Python, {named}, does not exist; correct it in {where}, or in the variable {PYTHON_SETTING}."
        )
    return Path(named)


def scrubbed_environment(
    interpreter: Path, inherited: Mapping[str, str], platform: str = sys.platform
) -> dict[str, str]:
    clean = {
        name: value
        for name, value in inherited.items()
        if name.upper().startswith("GDAL_HTTP_") or not name.upper().startswith(_INHERITED)
    }
    if platform == "win32":
        system = Path(inherited.get("SYSTEMROOT", r"C:\Windows"))
        clean["PATH"] = ";".join(map(str, (interpreter.parent, system / "System32", system)))
    else:
        clean["PATH"] = f"{interpreter.parent}:/usr/bin:/bin"
    # The graphics driver may be found through this, so only QGIS's own entries go.
    libraries = [
        entry
        for entry in clean.pop("LD_LIBRARY_PATH", "").split(":")
        if entry and not (sys.prefix != "/usr" and entry.startswith(sys.prefix))
    ]
    if libraries:
        clean["LD_LIBRARY_PATH"] = ":".join(libraries)
    return clean
