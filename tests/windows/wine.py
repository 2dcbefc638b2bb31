"""Runs this folder's tests under Wine, with the pinned Windows wheels: `python -m aftermap.tests.windows.wine FOLDER`.

FOLDER keeps the downloads and Wine's C: drive. Further arguments go to pytest.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import tarfile
from importlib.metadata import version
from pathlib import Path

from ...tools.package_plugin import ROOT, members

FOR_WINDOWS = ["--platform", "win_amd64", "--python-version", "3.11", "--only-binary", ":all:", "--quiet"]
# Wine's own versions of these are incomplete. Refusing them also makes this a computer with no Visual C++ runtime.
NATIVE_ONLY = "msvcp140,msvcp140_1,msvcp140_2,msvcp140_atomic_wait,vcruntime140,vcruntime140_1,concrt140,vcomp140"


def run(*command, **settings):
    subprocess.run(command, check=True, **settings)


def fetch_python(folder):
    """conda-forge's Python, with pytest, stands for the one inside QGIS."""
    python = folder / "python"
    if not (python / "Lib/site-packages/pytest").exists():
        conda = ["--platform", "win-64", "--override-channels", "-c", "conda-forge", "python=3.11"]
        run("micromamba", "create", "-qy", "-p", python, *conda, env=os.environ | {"CONDA_OVERRIDE_WIN": "10"})
        for library in python.glob("Library/bin/lib*.dll"), python.glob("Library/bin/[fsz]*.dll"):
            for file in library:
                shutil.copy(file, python / "DLLs")
        tools = [f"{name}=={version(name)}" for name in ("pytest", "hypothesis")]
        run(
            sys.executable, "-m", "pip", "install", *FOR_WINDOWS, "-t", python / "Lib/site-packages", *tools, "colorama"
        )
    return python


def fill_stick(stick, python):
    """Write what 'Export the engine' would, and return its pins. The same Python stands for the standalone one."""
    lines = (ROOT / "processing_provider/install/engine_pins.txt").read_text().splitlines()
    rows = [row for row in map(str.split, lines) if "windows-cpu" in row[0] and row[1] == "packages"]
    if missing := ["==".join(row[2].split("-")[:2]) for row in rows if not (stick / row[2]).exists()]:
        run(sys.executable, "-m", "pip", "download", *FOR_WINDOWS, "--no-deps", "-d", stick, *missing)
    archive = stick / f"cpython-{next(python.glob('conda-meta/python-3*')).name.split('-')[1]}+1-test.tar.gz"
    if not archive.exists():
        with tarfile.open(archive, "w:gz", compresslevel=0, dereference=True) as packed:
            # Of the Visual C++ runtime, the standalone Python has only vcruntime140.
            for pattern in ("python*.exe", "python*.dll", "vcruntime140.dll", "zlib.dll", "DLLs", "Lib/*"):
                for path in python.glob(pattern):
                    recursive = path.name not in ("site-packages", "test")
                    packed.add(path, "python" / path.relative_to(python), recursive)
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    return "".join(" ".join(row) + "\n" for row in [["windows-cpu", "python/1", archive.name, "1", digest], *rows])


def make_drive(prefix, python):
    system = prefix / "drive_c/windows/system32"
    if not (system / "bcryptprimitives.dll").exists():
        run("wine", "wineboot", "--init")
        run("wine", "winecfg", "-v", "win10")
        run("wineserver", "--wait")
        shutil.copy(python / "ucrtbase.dll", system)
        # Rust programs such as uv need this library, which Wine 8 lacks.
        exports = prefix / "bcryptprimitives.def"
        exports.write_text("EXPORTS\nProcessPrng = advapi32.SystemFunction036\n")
        run("ld", "-m", "i386pep", "--shared", "-e", "0", exports, "-o", system / "bcryptprimitives.dll")
    return prefix / "drive_c"


def main(folder, arguments):
    os.environ.update(WINEPREFIX=str(folder / "prefix"), WINEDEBUG="-all", LC_ALL="C.UTF-8")
    python = fetch_python(folder)
    pins = fill_stick(folder / "stick", python)
    home = make_drive(folder / "prefix", python) / "Иван 王"
    plugin = home / "plugins/aftermap"
    shutil.rmtree(plugin, ignore_errors=True)
    shutil.copytree(ROOT / "tests", plugin / "tests", ignore=shutil.ignore_patterns("__pycache__"))
    for file in [*members(), Path("pyproject.toml")]:
        (plugin / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / file, plugin / file)
    (plugin / "processing_provider/install/engine_pins.txt").write_text(pins)
    settings = {
        "WINEDLLOVERRIDES": f"ucrtbase,bcryptprimitives=n,b;{NATIVE_ONLY}=n",
        "PYTHONPATH": rf"C:\{home.name}\plugins",
        "PYTHONUTF8": "1",
        "KMP_AFFINITY": "disabled",  # Wine lacks a function that torch's OpenMP asks about the processors.
        "AFTERMAP_TEST_STICK": f"Z:{folder / 'stick'}",
    }
    command = ["wine", python / "python.exe", "-m", "pytest", "tests/windows/test_engine.py", *arguments]
    # Through a pipe, since Python under Wine cannot start with a file or no terminal for its streams.
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=plugin, env=os.environ | settings, stderr=subprocess.STDOUT, **pipes) as tests:
        for line in tests.stdout:
            print(line.decode(errors="replace").rstrip(), flush=True)
    return tests.returncode


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).absolute(), sys.argv[2:]))
