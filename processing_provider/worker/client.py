"""Starts workers, keeps one warm, and relays a job's progress and cancel."""

from __future__ import annotations

import os
import queue
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, cast

from qgis.core import QgsProcessingFeedback

from ...core import messages
from ...core.errors import AftermapError, Cancelled
from ...core.processes import start_process
from ..translation import tr
from .interpreter import LAUNCHER, engine_environment, find_interpreter, is_outdated
from .network import network_variables

# A worker that is deep in a library call cannot see a cancel. After this long it is killed.
_GRACE_SECONDS = 1.0
_ENDED = "ended"


class _NeverStarted(AftermapError):
    pass


class Worker:
    def __init__(self, interpreter: Path, network: dict[str, str]) -> None:
        self.interpreter, self.network = interpreter, network
        try:
            environment = engine_environment(interpreter, os.environ) | network
            self.process = start_process([interpreter, "-X", "utf8", LAUNCHER, "engine.worker"], env=environment)
        except OSError as error:
            raise AftermapError(
                tr("{python} cannot be run ({reason}); choose a Python for Aftermap's engine.").format(
                    python=interpreter, reason=error.strerror
                )
            ) from error
        self._input = cast("IO[bytes]", self.process.stdin)
        self._messages: queue.Queue[tuple[str, Any]] = queue.Queue()
        self._error_lines: deque[bytes] = deque(maxlen=30)
        threading.Thread(target=self._read_messages, daemon=True).start()
        self._error_reader = threading.Thread(target=self._read_errors, daemon=True)
        self._error_reader.start()

    def _read_messages(self) -> None:
        with cast("IO[bytes]", self.process.stdout) as lines:
            for line in lines:
                with suppress(ValueError, TypeError):  # A wrapper script may print before the worker starts.
                    self._messages.put(messages.decode(line))
        self.process.wait()
        self._messages.put((_ENDED, None))

    def _read_errors(self) -> None:
        with cast("IO[bytes]", self.process.stderr) as lines:
            self._error_lines.extend(lines)

    def _send(self, kind: str, value: Any = None) -> None:
        with suppress(OSError, ValueError):  # If it has died, the reader says so.
            self._input.write(messages.encode(kind, value))
            self._input.flush()

    def stop(self) -> None:
        with suppress(OSError):
            self._input.close()
        self.process.kill()
        self.process.wait()

    def run(self, request: dict[str, Any], feedback: QgsProcessingFeedback) -> dict[str, Any]:
        relays = {
            messages.PERCENT: feedback.setProgress,
            messages.LOG: feedback.pushInfo,
            messages.WARNING: feedback.pushWarning,
        }
        self._send(messages.RUN, request)
        started, deadline = False, None
        while True:
            if deadline is None and feedback.isCanceled():
                deadline = time.monotonic() + _GRACE_SECONDS
                self._send(messages.CANCEL)
            if deadline is not None and time.monotonic() > deadline:
                self.stop()
                raise Cancelled
            try:
                kind, value = self._messages.get(timeout=0.05)
            except queue.Empty:
                continue
            if kind in relays:
                relays[kind](value)
            elif kind == messages.STARTED:
                started = True
            elif kind == messages.RESULT:
                return value
            elif kind == messages.CANCELLED:
                raise Cancelled
            elif kind == messages.ERROR:
                raise AftermapError(value)
            else:
                raise self._crash(started, feedback)

    def _crash(self, started: bool, feedback: QgsProcessingFeedback) -> AftermapError:
        self.stop()
        self._error_reader.join(1)
        if self._error_lines:
            feedback.pushConsoleInfo(b"".join(self._error_lines).decode(errors="replace"))
        if started:
            return AftermapError(
                tr("Aftermap's engine stopped unexpectedly (code {code}); free some memory and run it again.").format(
                    code=self.process.returncode
                )
            )
        return _NeverStarted(
            tr(
                "{python} could not start Aftermap's engine; choose Python 3.11 or later, with Aftermap's dependencies."
            ).format(python=self.interpreter)
        )


class WorkerPool:
    """Gives each run a worker of its own, and keeps one warm for the next run."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.idle: Worker | None = None
        self.busy: set[Worker] = set()

    def run(self, request: dict[str, Any], feedback: QgsProcessingFeedback) -> dict[str, Any]:
        interpreter, network = find_interpreter(), network_variables()
        if is_outdated():
            feedback.pushWarning(tr("The engine is from another version of Aftermap; set it up again when you can."))
        with self._lock:
            warm, self.idle = self.idle, None
        if warm and (warm.interpreter, warm.network) == (interpreter, network):
            with suppress(_NeverStarted):  # It had left, for idleness.
                return self._run_on(warm, request, feedback)
        elif warm:
            warm.stop()
        return self._run_on(Worker(interpreter, network), request, feedback)

    def _run_on(self, worker: Worker, request: dict[str, Any], feedback: QgsProcessingFeedback) -> dict[str, Any]:
        with self._lock:
            self.busy.add(worker)
        try:
            return worker.run(request, feedback)
        finally:
            with self._lock:
                self.busy.discard(worker)
                if self.idle is None and worker.process.poll() is None:
                    self.idle = worker
                else:
                    worker.stop()

    def stop_idle(self) -> None:
        with self._lock:
            if self.idle:
                self.idle.stop()
            self.idle = None

    def stop(self) -> None:
        self.stop_idle()
        with self._lock:
            for worker in self.busy:
                worker.stop()


WORKERS = WorkerPool()
