"""Importing the inference libraries with their telemetry off. All three would otherwise report their use."""

import importlib
import os
from typing import Any

_NO_TELEMETRY = {"OPENVINO_TELEMETRY_OPTOUT": "1", "NNCF_CI": "1", "ORT_DISABLE_TELEMETRY": "1"}


def import_runtime(name: str) -> Any:
    """'openvino', 'onnxruntime' or 'nncf'."""
    os.environ.update(_NO_TELEMETRY)
    module = importlib.import_module(name)
    if name == "onnxruntime":
        module.disable_telemetry_events()  # Windows has a channel that ignores the variable
    return module
