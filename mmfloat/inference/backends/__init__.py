"""What runs a network: PyTorch, OpenVINO or ONNX Runtime."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:  # `mmfloat --help` reads the names below, and should not wait for NumPy
    import numpy as np

# One canvas's boxes (P, 4) and scores (P, classes).
Outputs = tuple["np.ndarray", "np.ndarray"]

CPU_BACKENDS = ("openvino", "onnxruntime")
BACKENDS = ("auto", *CPU_BACKENDS, "torch", "cuda-graphs")
PRECISIONS = ("auto", "float32", "bfloat16", "int8")
# More canvases at once than this would take memory and gain little over more threads for each.
MAX_STREAMS = 8


class Backend(Protocol):
    name: str
    precision: str
    batch_size: int  # canvases in one call
    streams: int  # calls at once

    def __call__(self, canvases: Sequence["np.ndarray"], floor: float, alone: bool = False) -> list[Outputs]:
        """The outputs may leave out what scores under `floor`. `alone` gives this call all the threads."""
