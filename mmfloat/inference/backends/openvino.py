"""A graph on OpenVINO's CPU device."""

import threading
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from mmfloat.errors import UserError
from mmfloat.inference.backends import MAX_STREAMS, Outputs
from mmfloat.inference.cache import cached, digest
from mmfloat.inference.runtimes import import_runtime

# Compiling for a fixed shape runs faster, but takes time and memory. Further shapes share one graph for any shape.
FIXED_SHAPES = 4
# But OpenVINO computes an int8 graph for any shape wrongly. So that keeps its latest shapes, at about 35 MB each.
INT8_SHAPES = 16


@cache
def core() -> Any:
    return import_runtime("openvino").Core()


def has_bfloat16() -> bool:
    return "BF16" in core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


class OpenVinoBackend:
    name, batch_size = "openvino", 1

    def __init__(self, graph: bytes | Path, precision: str, threads: int) -> None:
        if precision == "bfloat16" and not has_bfloat16():
            raise UserError("This CPU has no bfloat16 instructions. Choose the precision 'auto' or 'float32'.")
        self.precision, self.threads, self.streams = precision, threads, min(threads, MAX_STREAMS)
        self._model = core().read_model(graph)
        parts = [graph] if isinstance(graph, bytes) else [graph.read_bytes(), graph.with_suffix(".bin").read_bytes()]
        self._digest = digest(*parts)
        self._compiled: dict[tuple, tuple[Any, list]] = {}
        self._lock = threading.Lock()

    def _from_cache(self, shape: tuple[int, ...], alone: bool) -> Any:
        """Loading a compiled graph takes under a third as long as compiling it."""
        settings = {
            "INFERENCE_PRECISION_HINT": "bf16" if self.precision == "bfloat16" else "f32",
            "INFERENCE_NUM_THREADS": self.threads,
            "NUM_STREAMS": 1 if alone else self.streams,
            "ENABLE_CPU_PINNING": False,  # decoding shares the cores
        }

        @cache
        def compiled() -> Any:
            model = self._model.clone()
            model.reshape({"canvases": [1, *shape]})
            return core().compile_model(model, "CPU", settings)

        cpu = [core().get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
        key = digest(repr([self._digest, shape, settings, cpu, import_runtime("openvino").__version__]).encode())
        stored = cached(f"{key}.compiled", lambda: compiled().export_model().getvalue())
        return compiled() if compiled.cache_info().currsize else core().import_model(stored, "CPU", settings)

    def _compile(self, shape: tuple[int, ...], alone: bool) -> tuple[Any, list]:
        """The compiled graph and its idle requests."""
        with self._lock:
            is_new = (shape, alone) not in self._compiled
            if is_new and self.precision != "int8" and len(self._compiled) >= FIXED_SHAPES:
                shape = (-1, -1, 3)
            elif is_new and len(self._compiled) >= INT8_SHAPES:
                del self._compiled[next(iter(self._compiled))]
            if (shape, alone) not in self._compiled:
                self._compiled[shape, alone] = self._from_cache(shape, alone), []
            self._compiled[shape, alone] = latest = self._compiled.pop((shape, alone))
            return latest

    def __call__(self, canvases: Sequence[np.ndarray], floor: float, alone: bool = False) -> list[Outputs]:
        (canvas,) = canvases
        compiled, idle = self._compile(canvas.shape, alone)
        inputs = [canvas[None], np.array([floor], np.float32)]
        # Only waiting is done side by side. OpenVINO's bindings set up C++ statics on first use and let go of the GIL
        # meanwhile, so that a second thread in the same call deadlocks.
        with self._lock:
            request = idle.pop() if idle else compiled.create_infer_request()
            request.start_async(inputs[: len(compiled.inputs)], share_inputs=True)
        request.wait()
        with self._lock:
            boxes, scores = (tensor.data[0].copy() for tensor in request.output_tensors)
            idle.append(request)
        return [(boxes, scores)]
