"""Writes the zip that QGIS installs: `package_plugin ZIP [MOST_BYTES]`. The same files give the same bytes."""

from __future__ import annotations

import sys
import zipfile
from pathlib import Path

from ..core.destinations import staged

ROOT = Path(__file__).parents[1]
FILES = ("__init__.py", "launch.py", "metadata.txt", "requirements.txt", "LICENSE", "README.md", "CHANGELOG.md")
FOLDERS = ("core", "plugin", "processing_provider", "engine", "models", "resources", "docs")
MOST_BYTES = 25_000_000  # the plugin site's limit


def members() -> list[Path]:
    found = (file.relative_to(ROOT) for folder in FOLDERS for file in (ROOT / folder).rglob("*") if file.is_file())
    # QGIS leaves .aux.xml files beside pictures that it has opened.
    wanted = (
        file
        for file in found
        if not file.name.endswith(".aux.xml") and not any(part.startswith((".", "__pycache__")) for part in file.parts)
    )
    return sorted([*map(Path, FILES), *wanted])


def write_zip(path: Path, most_bytes: int = MOST_BYTES) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with staged(path) as twin:
        with zipfile.ZipFile(twin, "w") as archive:
            for file in members():
                entry = zipfile.ZipInfo(f"aftermap/{file.as_posix()}")
                entry.external_attr = 0o100644 << 16
                archive.writestr(entry, (ROOT / file).read_bytes(), zipfile.ZIP_DEFLATED)
        if (size := twin.stat().st_size) > most_bytes:
            sys.exit(f"The zip would have {size:,} bytes, and the plugin site takes {most_bytes:,}.")
    print(f"{path}: {size:,} bytes")


if __name__ == "__main__":
    write_zip(Path(sys.argv[1]), *map(int, sys.argv[2:]))
