"""The process that QGIS hands jobs to. It stays warm between them, and ends when idle or orphaned."""

from __future__ import annotations

import os
import queue
import shutil
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..core import messages
from ..core.errors import Cancelled
from ..core.jobs import WORKER_JOBS
from ..core.locks import PLACING, clear_abandoned, marked_in_use
from ..core.progress import Progress
from .dispatch import explain, run_job


class Worker:
    def __init__(self) -> None:
        # Libraries print, and on Windows a DLL can hang on loading while a thread reads standard input.
        # So the conversation moves to descriptors of its own.
        self._incoming, self._outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._requests: queue.Queue[dict[str, Any]] = queue.Queue()
        self._cancel = threading.Event()
        self._busy = threading.Lock()
        self._sending = threading.Lock()
        self._scratch: str | None = None

    def serve(self, idle_seconds: float) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        with suppress(queue.Empty):
            while True:
                request = self._requests.get(timeout=idle_seconds)
                with self._busy:
                    self._send(*self._run(request))
        os._exit(0)  # An orderly exit would wait for the listener's read.

    def _listen(self) -> None:
        for line in self._incoming:
            kind, value = messages.decode(line)
            if kind == messages.RUN:
                self._cancel.clear()
                self._scratch = value["scratch"]
                self._requests.put(value)
            else:
                self._cancel.set()
        # QGIS is gone, and cannot clean up after itself.
        self._cancel.set()
        self._busy.acquire(timeout=5)  # Windows cannot delete the files that a job still has open.
        PLACING.acquire(timeout=60)
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)
        os._exit(0)

    def _send(self, kind: str, value: Any = None) -> None:
        with self._sending, suppress(OSError):
            self._outgoing.write(messages.encode(kind, value))
            self._outgoing.flush()

    def _run(self, request: dict[str, Any]) -> tuple[str, Any]:
        self._send(messages.STARTED)
        # Whoever kills this process can then delete all that it wrote.
        tempfile.tempdir = request["scratch"]
        progress = Progress(
            lambda percent: self._send(messages.PERCENT, percent),
            lambda text: self._send(messages.LOG, text),
            lambda text: self._send(messages.WARNING, text),
            self._cancel,
        )
        try:
            clear_abandoned(Path(request["scratch"]).parent)
            job = WORKER_JOBS[request["job"]]
            with marked_in_use(Path(request["scratch"])):  # In case QGIS is killed along with this process.
                return messages.RESULT, run_job(job, job.options(**request["options"]), progress)
        except Cancelled:
            return messages.CANCELLED, None
        except Exception as error:  # The next run must work.
            return messages.ERROR, str(explain(error, progress))


if __name__ == "__main__":
    Worker().serve(float(os.environ.get("AFTERMAP_IDLE_SECONDS", "300")))
