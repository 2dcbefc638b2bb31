"""The real QGIS desktop under Xvfb, in a clean profile, with a script of steps running inside it."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
# Without these, the desktop reaches for the internet.
_PROFILE = """[fonts]
downloadMissingFonts=false
[core]
NewsFeed\\httpsfeedqgisorg\\disabled=true
[app]
news-feed\\items\\httpsfeedqgisorg\\disabled=true
[plugin-manager]
automatically-check-for-updates=false
"""
# The checkout takes another name, because "aftermap" is to be the plugin that the zip installs.
_START = """import importlib, importlib.util, sys
spec = importlib.util.spec_from_file_location("checkout", {root!r} + "/__init__.py")
sys.modules["checkout"] = importlib.util.module_from_spec(spec)
importlib.import_module("checkout.tests.support.windows_rules.sitecustomize")
steps = importlib.import_module("checkout." + {module!r})
importlib.import_module("checkout.tests.desktop.hands").perform(getattr(steps, {function!r}), {given!r})
"""
_LONGEST_SECONDS = 3600


def desktop_arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--qgis", type=Path, default=ROOT / ".qgis", help="a conda environment with QGIS")
    parser.add_argument("--zip", type=Path, default=ROOT / "dist" / "aftermap.zip")
    return parser


def run_desktop(qgis: Path, home: Path, steps: str, **given: Any) -> dict[str, Any]:
    """Runs "module:function" and gives what it noted. A second run with the same home keeps the profile."""
    settings = home / "profiles" / "default" / "QGIS" / "QGIS3.ini"
    if not settings.exists():
        settings.parent.mkdir(parents=True)
        settings.write_text(_PROFILE, encoding="utf-8")
    outcome, script = home / "outcome.json", home / "start.py"
    outcome.unlink(missing_ok=True)
    module, _, function = steps.partition(":")
    given = {name: str(value) for name, value in {**given, "home": home, "outcome": outcome}.items()}
    script.write_text(_START.format(root=str(ROOT), module=module, function=function, given=given), encoding="utf-8")
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("AFTERMAP_", "QGIS_", "PYTHON", "XDG_"))
    }
    command = [
        *("xvfb-run", "-a", "-s", "-screen 0 1400x900x24 -dpi 96", "micromamba", "run", "-p", str(qgis.absolute())),
        *("env", f"HOME={home}", "QT_QPA_PLATFORM=xcb", "PROJ_NETWORK=OFF", "timeout", str(_LONGEST_SECONDS)),
        *("qgis", "--nologo", "--noversioncheck", "--profiles-path", str(home), "--code", str(script)),
    ]
    done = subprocess.run(command, env=inherited, cwd=home, capture_output=True, text=True, errors="replace")
    noted = json.loads(outcome.read_text(encoding="utf-8")) if outcome.exists() else {"failure": "It noted nothing."}
    if noted.get("failure") or done.returncode:
        sys.exit(f"{done.stderr[-2000:]}\nQGIS ended with code {done.returncode}. {noted.get('failure', '')}")
    return noted
