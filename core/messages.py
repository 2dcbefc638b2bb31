"""The JSON lines between QGIS and the worker. Standard library only."""

from __future__ import annotations

import json
from typing import Any

# To the worker.
RUN, CANCEL = "run", "cancel"
# From the worker. A run begins with STARTED and ends with one of the last three.
STARTED, PERCENT, LOG, WARNING, RESULT, ERROR, CANCELLED = (
    "started",
    "percent",
    "log",
    "warning",
    "result",
    "error",
    "cancelled",
)


def encode(kind: str, value: Any = None) -> bytes:
    return json.dumps([kind, value]).encode() + b"\n"


def decode(line: bytes) -> tuple[str, Any]:
    kind, value = json.loads(line)
    return kind, value
