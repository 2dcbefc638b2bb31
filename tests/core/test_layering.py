"""Imports run one way, in every module, and inside functions too."""

import ast
import importlib.util
import sys
from pathlib import Path

import pytest
import tomllib
import vermin

ROOT = Path(__file__).parents[2]
GIS = {"affine", "geopandas", "pyogrio", "pyproj", "rasterio", "shapely"}
QGIS = {"processing", "qgis", "osgeo"}
# The libraries whose module has another name than their distribution.
MODULES = {"opencv_python_headless": "cv2", "scikit_learn": "sklearn"}
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
DECLARED = {
    MODULES.get(name := line.partition(">")[0].replace("-", "_"), name) for line in PROJECT["project"]["dependencies"]
}
# Each layer, and all that it may import besides itself and the standard library.
LAYERS = {
    "core": set(),
    "processing_provider": {"aftermap.core", *QGIS},
    "plugin": {"aftermap.core", "aftermap.processing_provider", *QGIS},
    "models": {"aftermap.core", *DECLARED - GIS},
    "engine": {"aftermap.core", "aftermap.models", *DECLARED, "distributed", "cloudpickle"},
}


def imports(source, package):
    """Yield the library or the layer of each import."""
    for node in ast.walk(ast.parse(source)):
        names = [alias.name for alias in node.names] if isinstance(node, (ast.Import, ast.ImportFrom)) else []
        if isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{base}.{name}" for name in names]
        for parts in (name.split(".") for name in names):
            yield ".".join(parts[: 2 if parts[0] == "aftermap" else 1])


def modules(layer):
    return {file.relative_to(ROOT): file.read_text(encoding="utf-8") for file in (ROOT / layer).rglob("*.py")}


def package_of(file):
    return ".".join(("aftermap", *file.parts[:-1]))


def test_an_import_inside_a_function_is_seen():
    source = "def late():\n    import torch.nn\n    from ... import engine\n    from ..jobs import JOBS"
    assert set(imports(source, "aftermap.core.outputs")) == {"torch", "aftermap.engine", "aftermap.core"}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_what_is_below_it_and_declared(layer):
    allowed = {f"aftermap.{layer}", *LAYERS[layer], *sys.stdlib_module_names}
    found = {(str(file), name) for file, source in modules(layer).items() for name in imports(source, package_of(file))}
    assert found
    assert not {(file, name) for file, name in found if name not in allowed}


def test_every_package_is_in_a_layer_and_is_installed():
    packages = {package_of(file) for layer in LAYERS for file in modules(layer)}
    assert packages | {"aftermap"} == set(PROJECT["tool"]["setuptools"]["packages"])


@pytest.mark.parametrize("layer", ["core", "processing_provider", "plugin"])
def test_what_loads_in_qgis_runs_on_python_3_9(layer):
    for file, source in modules(layer).items():
        tree = ast.parse(source, str(file), feature_version=(3, 9))
        assert max(filter(None, vermin.detect(source)), default=(3,)) <= (3, 9), file
        # `X | None` works there only as an annotation that is never evaluated.
        unions = {node for node in ast.walk(tree) if isinstance(getattr(node, "op", None), ast.BitOr)}
        if "from __future__ import annotations" in source:
            hints = (getattr(node, name, None) for node in ast.walk(tree) for name in ("annotation", "returns"))
            unions -= {part for hint in filter(None, hints) for part in ast.walk(hint)}
        assert not [text for text in map(ast.unparse, unions) if text.endswith("| None")], file
