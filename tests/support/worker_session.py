"""A worker driven as QGIS drives it, for benchmarks and tests that run without QGIS."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, cast

from ...core import messages


class WorkerSession:
    def __init__(self) -> None:
        command = [sys.executable, str(Path(__file__).parents[2] / "launch.py"), "engine.worker"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.input = cast("IO[bytes]", self.process.stdin)

    def send(self, kind: str, value: Any = None) -> None:
        self.input.write(messages.encode(kind, value))
        self.input.flush()

    def start(self, job: str, scratch: str, **options: Any) -> Iterator[tuple[str, Any]]:
        self.send(messages.RUN, {"job": job, "options": options, "scratch": scratch})
        return map(messages.decode, cast("IO[bytes]", self.process.stdout))

    def run(self, job: str, **options: Any) -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as scratch:
            for kind, value in self.start(job, scratch, **options):
                if kind == messages.RESULT:
                    return value
                if kind == messages.ERROR:
                    raise RuntimeError(value)
        raise RuntimeError("The worker ended.")

    def peak_memory(self) -> int:
        """In bytes. Linux only."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(status.partition("VmHWM:")[2].split()[0])

    def close(self) -> None:
        self.process.communicate()
