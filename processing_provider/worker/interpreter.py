"""Which Python runs the worker, and the environment that it gets."""

from __future__ import annotations

import json
import sys
from collections.abc import Mapping
from pathlib import Path

from qgis.core import QgsApplication
from qgis.PyQt.QtCore import QObject, QStandardPaths, pyqtSignal

from ...core.errors import AftermapError
from .. import settings
from ..install.engine_pins import fingerprint
from ..translation import tr

LAUNCHER = Path(__file__).parents[2] / "launch.py"
RECORD = "aftermap-engine.json"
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


class _Signals(QObject):
    engine_wanted = pyqtSignal()  # A run found no engine. The desktop answers by offering the set-up.


SIGNALS = _Signals()


def engine_home() -> Path:
    """Return the engine's folder: outside the plugin's, which an upgrade deletes, and outside a roaming profile."""
    usual = Path(QStandardPaths.writableLocation(QStandardPaths.StandardLocation.GenericDataLocation)) / "aftermap"
    return Path(settings.ENGINE_FOLDER.read() or usual).expanduser().absolute()


def python_in(place: Path, platform: str = sys.platform) -> Path:
    return place / "venv" / ("Scripts/python.exe" if platform == "win32" else "bin/python")


def read_record() -> dict[str, str]:
    """Return the private engine's folder, build and pins, or nothing if no set-up has succeeded."""
    try:
        return json.loads((engine_home() / RECORD).read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return {}


def is_outdated() -> bool:
    """Tell whether another version of the plugin set up the engine. It stays in use: its user may be offline."""
    record = read_record()
    return bool(record) and not settings.PYTHON.read() and record["pins"] != fingerprint(record["build"])


def existing_interpreter() -> Path | None:
    named, record = settings.PYTHON.read(), read_record()
    if not named and not record:
        return None
    python = Path(named).expanduser() if named else python_in(engine_home() / record["folder"])
    return python if python.is_file() else None


def find_interpreter() -> Path:
    if python := existing_interpreter():
        return python
    SIGNALS.engine_wanted.emit()
    if named := settings.PYTHON.read():
        raise AftermapError(
            tr(
                "The engine's Python, {python}, does not exist; correct it under {where}, or in the variable {name}."
            ).format(python=named, where=settings.where(), name=settings.PYTHON.name)
        )
    raise AftermapError(
        tr(
            "Aftermap's engine is not set up; run 'Set up the engine' (aftermap:set_up_engine) once, "
            "and then this again."
        )
    )


def engine_environment(interpreter: Path, inherited: Mapping[str, str], platform: str = sys.platform) -> dict[str, str]:
    """Return the environment for the engine's processes, with nothing in it that points at QGIS's own files."""
    # A QGIS that is part of the system has no files of its own.
    qgis = tuple(
        {sys.prefix, QgsApplication.prefixPath(), inherited.get("OSGEO4W_ROOT", "")} - {"", "/usr", "/usr/local"}
    )
    clean = {
        name: value
        for name, value in inherited.items()
        if name.upper().startswith("GDAL_HTTP_") or not name.upper().startswith(_INHERITED)
    }
    # QGIS's own list of authorities would hide those that an organisation has put in the system's store.
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"):
        if name in clean and any(Path(clean[name]).is_relative_to(folder) for folder in qgis):
            del clean[name]
    if platform == "win32":
        system = Path(inherited.get("SYSTEMROOT", r"C:\Windows"))
        clean["PATH"] = ";".join(map(str, (interpreter.parent, system / "System32", system)))
    else:
        clean["PATH"] = f"{interpreter.parent}:/usr/bin:/bin"
    # The graphics driver may be found through this, so only QGIS's own entries go.
    libraries = [entry for entry in clean.pop("LD_LIBRARY_PATH", "").split(":") if entry and not entry.startswith(qgis)]
    if libraries:
        clean["LD_LIBRARY_PATH"] = ":".join(libraries)
    return clean
