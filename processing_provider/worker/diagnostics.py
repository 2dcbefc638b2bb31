"""What a bug report needs, with no password, key or user name in it."""

from __future__ import annotations

import platform
from pathlib import Path

from qgis.core import Qgis, QgsSettings
from qgis.PyQt.QtCore import qVersion
from qgis.PyQt.QtNetwork import QSslSocket

from ...core.provenance import version
from .. import settings
from ..install.downloads import server_of
from .interpreter import engine_home, existing_interpreter, is_outdated, read_record


def diagnostics(last_failure: str = "") -> str:
    """Return the text for a bug report. It is not translated, since the maintainers read it."""
    python, record, stored = existing_interpreter(), read_record(), QgsSettings()
    proxied = stored.value("proxy/proxyEnabled", False, bool)
    facts = {
        "Aftermap": version(),
        "QGIS": f"{Qgis.version()}, Python {platform.python_version()}, Qt {qVersion()}",
        "Computer": f"{platform.system()} {platform.release()} {platform.machine()}",
        "TLS": QSslSocket.sslLibraryVersionString(),
        "Proxy": stored.value("proxy/proxyType", "on") if proxied else "off",
        "Python in the settings": settings.PYTHON.read(),
        "Engine folder": engine_home(),
        "Private engine": record and record["build"] + (", outdated" if is_outdated() else ""),
        "Python in use": python,
        **{
            mirror.name: server_of(mirror.read())
            for mirror in (settings.PACKAGE_MIRROR, settings.TORCH_MIRROR, settings.PYTHON_MIRROR)
        },
        "Packages": python and ", ".join(_packages(python)),
        "Last set-up failure": last_failure,
    }
    text = "\n".join(f"{name}: {value or 'none'}" for name, value in facts.items())
    return text.replace(Path.home().as_uri(), "~").replace(str(Path.home()), "~").replace(Path.home().as_posix(), "~")


def _packages(python: Path) -> list[str]:
    """List a Python's packages from its folders, which works even if it cannot start."""
    patterns = (
        "../lib/python3*/site-packages/*.dist-info",
        "../Lib/site-packages/*.dist-info",
        "Lib/site-packages/*.dist-info",
    )
    return sorted({folder.stem for pattern in patterns for folder in python.parent.glob(pattern)})
