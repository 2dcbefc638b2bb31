"""OpenVINO with no telemetry. Import it from here only."""

import sys
from typing import Any

# Importing OpenVINO reports a usage event through this package, or through its own stub if the import fails.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino  # noqa: E402

__all__ = ["compile_for_cpu", "openvino"]


def compile_for_cpu(graph: Any, in_float32: bool = False) -> Any:
    """Compile a graph to run one window at a time, on every core: that is quickest, and takes the least memory."""
    settings = {"PERFORMANCE_HINT": "LATENCY", "ENABLE_CPU_PINNING": False}
    precision = {"INFERENCE_PRECISION_HINT": "f32"} if in_float32 else {}
    return openvino.Core().compile_model(graph, "CPU", settings | precision)
