"""A graph on ONNX Runtime's CPU provider."""

import threading
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from mmfloat.inference.backends import MAX_STREAMS, Outputs
from mmfloat.inference.runtimes import import_runtime

_ERRORS_ONLY = 3


class OnnxRuntimeBackend:
    name, batch_size = "onnxruntime", 1

    def __init__(self, graph: bytes, precision: str, threads: int) -> None:
        self.precision, self.threads, self.streams = precision, threads, min(threads, MAX_STREAMS)
        self._graph, self._has_run = graph, False
        self._sessions: dict[int, Any] = {}
        self._lock = threading.Lock()

    def _session(self, threads: int) -> Any:
        with self._lock:
            if threads not in self._sessions:
                runtime = import_runtime("onnxruntime")
                options = runtime.SessionOptions()
                options.intra_op_num_threads, options.log_severity_level = threads, _ERRORS_ONLY
                options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # decoding shares the cores
                self._sessions[threads] = runtime.InferenceSession(self._graph, options, ["CPUExecutionProvider"])
            return self._sessions[threads]

    def __call__(self, canvases: Sequence[np.ndarray], floor: float, alone: bool = False) -> list[Outputs]:
        (canvas,) = canvases
        # Calls share the session's pool, and each adds its own thread.
        session = self._session(self.threads if alone else self.threads - self.streams + 1)
        inputs = {"canvases": canvas[None], "floor": np.array([floor], np.float32)}
        # The first call goes alone, for the reason given in OpenVINO's back end.
        with nullcontext() if self._has_run else self._lock:
            boxes, scores = session.run(None, {port.name: inputs[port.name] for port in session.get_inputs()})
            self._has_run = True
        return [(boxes[0], scores[0])]
