"""A network on PyTorch: in float32 as validation runs it, or in half precision from CUDA graphs."""

import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mmfloat.errors import UserError
from mmfloat.inference.backends import Outputs
from mmfloat.models.deployed import DeployedDetector

GPU_BATCH, GRAPHS_KEPT, WARM_UP_RUNS = 16, 8, 3


class TorchBackend:
    name, precision, streams = "torch", "float32", 1

    def __init__(self, detector: Any, device: str = "cpu") -> None:
        self.device, self._lock = torch.device(device), threading.Lock()
        self.batch_size = GPU_BATCH if self.device.type == "cuda" else 1
        self.network = DeployedDetector(detector).to(self.device)

    def _run(self, canvases: Tensor) -> tuple[Tensor, Tensor]:
        return self.network(canvases.to(self.device))

    def __call__(self, canvases: Sequence[np.ndarray], floor: float, alone: bool = False) -> list[Outputs]:
        # One call at a time, since a captured graph has one place for its inputs and outputs.
        with self._lock, torch.inference_mode():
            return self._search(canvases, floor)

    def _search(self, canvases: Sequence[np.ndarray], floor: float) -> list[Outputs]:
        try:
            boxes, scores = self._run(torch.from_numpy(np.stack(canvases)))
        except torch.OutOfMemoryError as error:
            raise UserError("The GPU ran out of memory. Free it, or use the CPU with --device cpu.") from error
        # Only the cells that matter leave the device, all images' at once.
        above = scores.amax(2) > floor
        ends = above.sum(1).cumsum(0)[:-1].tolist()
        return list(zip(*(np.split(values[above].cpu().numpy(), ends) for values in (boxes, scores)), strict=True))


class CudaGraphBackend(TorchBackend):
    name, precision = "cuda-graphs", "float16"

    def __init__(self, detector: Any, device: str) -> None:
        if device == "cpu":
            raise UserError("The back end 'cuda-graphs' needs a CUDA GPU. Leave the back end at 'auto'.")
        super().__init__(detector, device)
        self._captured = lru_cache(GRAPHS_KEPT)(self._capture)

    def _capture(self, shape: tuple[int, ...]) -> tuple[Any, Tensor, tuple[Tensor, Tensor]]:
        inputs, graph = torch.zeros(shape, dtype=torch.uint8, device=self.device), torch.cuda.CUDAGraph()
        with torch.cuda.device(self.device), torch.autocast("cuda", torch.float16, cache_enabled=False):
            for _ in range(WARM_UP_RUNS):
                self.network(inputs)
            with torch.cuda.graph(graph, stream=torch.cuda.Stream()):
                outputs = self.network(inputs)
        return graph, inputs, outputs

    def _run(self, canvases: Tensor) -> tuple[Tensor, Tensor]:
        count = len(canvases)
        graph, inputs, (boxes, scores) = self._captured((1 if count == 1 else self.batch_size, *canvases.shape[1:]))
        inputs[:count].copy_(canvases)
        with torch.cuda.device(self.device):
            graph.replay()
        return boxes[:count], scores[:count]
