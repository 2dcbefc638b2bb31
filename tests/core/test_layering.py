import ast
import importlib.util
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
GIS = {"rasterio", "shapely", "pyproj", "pyogrio", "geopandas", "affine", "osgeo"}
QGIS = {"qgis", "processing"}


def source_of(module):
    path = ROOT.joinpath(*module.split(".")[1:])
    return next((file for file in (path / "__init__.py", path.with_suffix(".py")) if file.is_file()), None)


def imports(file, lazy):
    package = ".".join(("aftermap", *file.relative_to(ROOT).parts[:-1]))
    tree = ast.parse(file.read_text(encoding="utf-8"))
    for node in ast.walk(tree) if lazy else tree.body:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def reachable(folder, lazy_beyond):
    """Files and outside packages that a folder's modules import, however indirectly."""
    files, packages = set(), set()
    waiting = list((ROOT / folder).rglob("*.py"))
    while waiting:
        files.add(file := waiting.pop())
        for name in imports(file, lazy_beyond or file.is_relative_to(ROOT / folder)):
            if not name.startswith("aftermap"):
                packages.add(name.partition(".")[0])
            elif (source := source_of(name)) and source not in files and source.parent != ROOT:
                waiting.append(source)
    return files, packages - sys.stdlib_module_names


@pytest.mark.parametrize(
    ("folder", "layers", "banned"),
    [("models", {"models", "core"}, GIS | QGIS), ("engine", {"engine", "models", "core"}, QGIS)],
)
def test_imports_run_one_way(folder, layers, banned):
    files, packages = reachable(folder, lazy_beyond=True)
    assert {file.relative_to(ROOT).parts[0] for file in files} == layers
    assert not packages & banned


def test_qgis_loads_only_the_standard_library_and_itself_in_python_3_9():
    files, packages = reachable("plugin", lazy_beyond=False)
    core_files, core_packages = reachable("core", lazy_beyond=False)  # Its jobs are found, not imported by name.
    assert (packages, core_packages) == (QGIS, set())
    for file in files | core_files:
        ast.parse(file.read_text(encoding="utf-8"), feature_version=(3, 9))
    assert not any(
        file.is_relative_to(ROOT / "plugin") for file in reachable("processing_provider", lazy_beyond=False)[0]
    )
