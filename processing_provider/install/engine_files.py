"""Downloads the engine's files into a folder, and checks them, there or on a USB stick."""

from __future__ import annotations

import hashlib
import html
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote, unquote, urljoin, urlsplit

from qgis.core import QgsFeedback, QgsProcessingFeedback

from ...core.destinations import staged
from ...core.errors import AftermapError, Cancelled
from .. import settings
from ..translation import tr
from .downloads import download, read_page, server_of
from .engine_pins import Pin, download_size, size_text


def check_space(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(folder).free
    if free < needed:
        raise AftermapError(
            tr(
                "The engine needs {needed} in {folder}, which has {free} free; make room, or choose another folder."
            ).format(needed=size_text(needed), folder=folder, free=size_text(free))
        )


def size_already_in(folder: Path, pins: list[Pin]) -> int:
    return download_size(pin for pin in pins if (folder / pin.file).exists())


def fetch_files(pins: list[Pin], folder: Path, feedback: QgsProcessingFeedback) -> None:
    """Download the pinned files that `folder` lacks, or holds damaged."""
    done, total = 0, download_size(pins)
    for pin in pins:

        def advance(count: int, before: int = done, most: int = pin.size) -> None:
            feedback.setProgress(100 * (before + min(count, most)) / total)

        if not _is_intact(pin, folder, feedback):
            feedback.pushInfo(tr("Downloading {file}").format(file=pin.file))
            _fetch(pin, folder, feedback, advance)
        advance(pin.size)
        done += pin.size


def check_files(pins: list[Pin], folder: Path, feedback: QgsFeedback) -> None:
    for index, pin in enumerate(pins):
        if not _is_intact(pin, folder, feedback):
            raise AftermapError(
                tr(
                    "{file} is missing from {folder}, or damaged. Export the engine again, "
                    "for this kind of computer and with this version of Aftermap."
                ).format(file=pin.file, folder=folder)
            )
        feedback.setProgress(100 * (index + 1) / len(pins))


def checksum(pin: Pin, folder: Path) -> str:
    stated = folder / f"{pin.file}.sha256"
    return pin.sha256 or (stated.read_text(encoding="ascii", errors="replace").strip() if stated.is_file() else "")


def _is_intact(pin: Pin, folder: Path, feedback: QgsFeedback) -> bool:
    return (folder / pin.file).is_file() and file_digest(folder / pin.file, feedback) == checksum(pin, folder)


def file_digest(path: Path, feedback: QgsFeedback) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(2**22):
            if feedback.isCanceled():
                raise Cancelled
            digest.update(chunk)
    return digest.hexdigest()


def _fetch(pin: Pin, folder: Path, feedback: QgsFeedback, on_bytes: Callable[[int], None]) -> None:
    address, expected = _locate(pin, feedback)
    with staged(folder / pin.file) as twin:
        with twin.open("wb") as file:
            download(address, file, feedback, on_bytes)
        if file_digest(twin, feedback) != expected:
            raise AftermapError(
                tr(
                    "{file} from {server} has the wrong checksum, so it was deleted. "
                    "If the network wants you to sign in, do that in a browser; then try again."
                ).format(file=pin.file, server=server_of(address))
            )
        if not pin.sha256:
            twin.with_name(f"{pin.file}.sha256").write_text(expected, encoding="ascii")


def _locate(pin: Pin, feedback: QgsFeedback) -> tuple[str, str]:
    """Return a pinned file's address and its checksum."""
    kind, _, part = pin.source.partition("/")
    setting = {"python": settings.PYTHON_MIRROR, "torch": settings.TORCH_MIRROR}.get(kind, settings.PACKAGE_MIRROR)
    base = "/".join(filter(None, (setting.read().rstrip("/"), part)))
    # A checksum that comes from the index is only as good as the connection.
    schemes = ("https://", "http://") if pin.sha256 else ("https://",)
    if not base.lower().startswith(schemes):
        raise AftermapError(
            tr("'{setting}' must begin with {schemes}; correct it under {where}.").format(
                setting=settings.labels()[setting], schemes=" / ".join(schemes), where=settings.where()
            )
        )
    if kind == "python":
        return f"{base}/{quote(pin.file)}", pin.sha256
    page = f"{base}/{pin.project}/"
    for link in re.findall(r"""href=["']([^"']+)""", read_page(page, feedback)):
        url = urlsplit(urljoin(page, html.unescape(link)))
        expected = pin.sha256 or url.fragment.partition("sha256=")[2]
        if unquote(url.path).rpartition("/")[2] == pin.file and expected:
            return url._replace(fragment="").geturl(), expected
    raise AftermapError(
        tr(
            "{server} does not list {file}. If the network wants you to sign in, do that in a browser; "
            "otherwise set another mirror under {where}."
        ).format(server=server_of(page), file=pin.file, where=settings.where())
    )
