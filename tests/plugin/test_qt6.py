"""Reads the code that loads in QGIS for what works on Qt 5 alone. QGIS itself says which names are enums."""

import ast
import enum
import importlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BINDINGS = {"PyQt5", "PyQt6", "PySide2", "PySide6", "sip"}
GONE = {
    *("exec_", "print_", "toTime_t", "fromTime_t", "setMargin", "setCodec", "globalPos", "MidButton"),
    *("QRegExp", "QRegExpValidator", "QDesktopWidget", "QTextCodec", "QMatrix", "QtWebKit", "QtWebKitWidgets"),
    *("FollowRedirectsAttribute", "qRegisterResourceData", "qApp", "QLinkedList", "setTabStopWidth"),
}


def is_enum(kind):
    return isinstance(kind, type) and (issubclass(kind, enum.Enum) or type(kind).__name__ == "enumtype")


def findings(source):
    nodes, imported = list(ast.walk(ast.parse(source))), {}
    for node in nodes:
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            names = [getattr(node, "module", None) or "", *(alias.name for alias in node.names)]
            if not getattr(node, "level", 0) and (names[0] or names[1]).partition(".")[0] in BINDINGS:
                yield node.lineno, "import through qgis.PyQt"
            yield from ((node.lineno, part) for name in names for part in name.split(".") if part in GONE)
            if names[0].startswith("qgis"):
                module = importlib.import_module(names[0])
                imported |= {alias.asname or alias.name: getattr(module, alias.name, None) for alias in node.names}

    def resolve(node):
        if isinstance(node, ast.Attribute):
            return getattr(resolve(node.value), node.attr, None)
        return imported.get(node.id) if isinstance(node, ast.Name) else None

    for node in nodes:
        if isinstance(node, ast.Attribute):
            short = is_enum(type(resolve(node))) and not is_enum(resolve(node.value))
            if short or node.attr in GONE:
                yield node.lineno, ast.unparse(node)


def test_nothing_works_on_qt_5_alone():
    files = [*(ROOT / "plugin").rglob("*.py"), *(ROOT / "processing_provider").rglob("*.py"), ROOT / "__init__.py"]
    assert not [(file.name, *found) for file in files for found in findings(file.read_text(encoding="utf-8"))]


@pytest.mark.parametrize(
    "source",
    [
        "from PyQt5.QtCore import Qt",
        "import sip",
        "from qgis.PyQt.QtCore import QRegExp",
        "dialog.exec_()",
        "from qgis.PyQt.QtCore import Qt; Qt.AlignLeft",
        "from qgis.PyQt import QtWidgets; QtWidgets.QDialogButtonBox.Ok",
        "from qgis.core import Qgis; Qgis.Warning",
    ],
)
def test_the_check_finds(source):
    assert list(findings(source))
