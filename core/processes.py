"""Child processes that a cancel can stop."""

from __future__ import annotations

import subprocess  # nosec B404
from collections.abc import Callable, Sequence
from contextlib import suppress
from subprocess import PIPE  # nosec B404
from typing import Any

from .errors import Cancelled


def start_process(command: Sequence[object], **settings: Any) -> subprocess.Popen[bytes]:
    """Start a program with pipes for its streams, and with no console window on Windows."""
    hidden = getattr(subprocess, "CREATE_NO_WINDOW", 0)
    return subprocess.Popen(
        [*map(str, command)], stdin=PIPE, stdout=PIPE, stderr=PIPE, creationflags=hidden, **settings
    )  # nosec B603


def finish_process(process: subprocess.Popen[bytes], is_cancelled: Callable[[], bool]) -> list[str]:
    """Wait for a process, and return its output and its errors. A cancel kills it."""
    with process:
        while not is_cancelled():
            with suppress(subprocess.TimeoutExpired):
                return [text.decode(errors="replace").strip() for text in process.communicate(timeout=0.1)]
        process.kill()
    raise Cancelled
