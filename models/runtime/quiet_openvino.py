"""OpenVINO with no telemetry. Import it from here only."""

import sys

# Importing OpenVINO reports a usage event through this package, or through its own stub if the import fails.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino  # noqa: E402

__all__ = ["openvino"]
