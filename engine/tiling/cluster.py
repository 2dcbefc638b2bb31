"""Blocks on the workers of a Dask cluster, through the same block function as on one computer."""

from __future__ import annotations

import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

from ...core.errors import AftermapError, OptionError
from ...core.progress import Progress
from ...core.provenance import version
from ..dispatch import apply_settings
from .blocks import Answer, Item, in_order

try:
    import cloudpickle
    import distributed
except ModuleNotFoundError:
    raise OptionError(
        "A cluster needs Dask; install the package distributed into the engine's Python, or leave the scheduler out."
    ) from None

_CONNECT_SECONDS, _ALONE_SECONDS, _POLL_SECONDS = 10, 60, 0.02
_AHEAD = 3  # blocks for each worker thread

_functions: dict[str, Any] = {}
_unpacking = threading.Lock()


def run_on_cluster(
    address: str, function: Callable[[Item], Answer], items: Sequence[Item], progress: Progress
) -> Iterator[Answer]:
    with _connect(address, progress) as client:
        try:
            threads = sum(client.nthreads().values())
            progress.log(f"Cluster: {threads} worker thread(s).")
            # A task, not scattered data, so that the scheduler can hand it out again when a worker dies.
            packed = client.submit(bytes, cloudpickle.dumps(function), pure=False)
            start = partial(client.submit, _run_block, uuid.uuid4().hex, version(), packed, pure=False)
            yield from in_order(start, partial(_wait, client, progress), items, _AHEAD * max(threads, 8), progress)
        except distributed.KilledWorker as error:
            raise AftermapError("One block kept killing the cluster's workers; give them more memory.") from error
        except (OSError, distributed.client.FutureCancelledError) as error:
            raise AftermapError(f"The connection to {address} was lost; run this again, and it resumes.") from error


def _connect(address: str, progress: Progress) -> Any:
    """Connect to a scheduler, on a thread: Dask waits for ever on a port that another program listens to."""
    connected: Future[Any] = Future()

    def connect() -> None:
        try:
            connected.set_result(distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False))
        except Exception as error:
            connected.set_exception(error)

    threading.Thread(target=connect, daemon=True).start()
    deadline = time.monotonic() + _CONNECT_SECONDS
    while not connected.done() and time.monotonic() < deadline:
        progress.check()
        time.sleep(_POLL_SECONDS)
    with suppress(OSError, ValueError):
        return connected.result(timeout=0)
    raise OptionError(f"No Dask scheduler answers at {address}; check the address, or leave it out.")


def _wait(client: Any, progress: Progress, future: Any) -> Any:
    checked = time.monotonic()
    while not future.done():
        progress.check()
        time.sleep(_POLL_SECONDS)
        if time.monotonic() - checked > _ALONE_SECONDS:
            if not client.nthreads():
                raise OptionError("The cluster has no workers; start some, or leave the scheduler out.")
            checked = time.monotonic()
    if isinstance(answer := future.result(), AftermapError):
        raise answer
    return answer


def _run_block(token: str, wanted: str, packed: bytes, item: Any) -> Any:
    """Run a block on a worker. A user's error is returned, since Dask does not keep a raised one's class."""
    try:
        if wanted != version():
            raise OptionError(f"Aftermap is {version()} there and {wanted} here; install the same release on both.")
        return _unpacked(token, packed)(item)
    except AftermapError as error:
        return type(error)(f"On a worker of the cluster: {error}")


def _unpacked(token: str, packed: bytes) -> Any:
    """Return a run's block function, so that a worker opens the imagery and the model once. It keeps two runs."""
    with _unpacking:
        if token not in _functions:
            apply_settings()
            for old in list(_functions)[:-1]:
                del _functions[old]
            _functions[token] = cloudpickle.loads(packed)
        return _functions[token]
