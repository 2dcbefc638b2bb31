"""Where the panel's results are saved."""

from __future__ import annotations

import itertools
import re
from pathlib import Path

from qgis.core import QgsProject, QgsSettings
from qgis.PyQt.QtCore import QStandardPaths

_SETTING = "aftermap/results_folder"


def results_folder(project: QgsProject) -> Path:
    """Return where to save: not the temporary folder, which QGIS empties, nor the imagery's, which may be borrowed."""
    documents = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.DocumentsLocation)
    return Path(QgsSettings().value(_SETTING) or project.homePath() or Path(documents) / "Aftermap")


def choose_results_folder(folder: str) -> None:
    QgsSettings().setValue(_SETTING, folder)


def file_stem(name: str) -> str:
    return re.sub(r'[\x00-\x20<>:"/\\|?*.]+', "_", name)[-70:]


def unused_path(folder: Path, name: str, suffix: str) -> Path:
    stem = file_stem(name)
    paths = (folder / f"{stem}{f'_{count}' if count > 1 else ''}{suffix}" for count in itertools.count(1))
    return next(path for path in paths if not path.exists())
