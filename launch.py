"""Runs one of this package's modules, whatever the folder is called: `python launch.py engine.worker`.

QGIS's plugins folder must stay off `sys.path`, where any plugin's name could hide a library.
"""

import importlib.util
import runpy
import sys
from pathlib import Path


def load_package() -> None:
    folder = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != folder]
    spec = importlib.util.spec_from_file_location(
        "aftermap", folder / "__init__.py", submodule_search_locations=[str(folder)]
    )
    if spec is None or spec.loader is None:
        raise ImportError(f"{folder} is not a package")
    sys.modules["aftermap"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["aftermap"])


if __name__ == "__main__":
    load_package()
    runpy.run_module(f"aftermap.{sys.argv.pop(1)}", run_name="__main__")
