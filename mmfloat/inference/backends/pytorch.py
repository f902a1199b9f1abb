"""A network on PyTorch: in float32 as validation runs it, or in half precision from CUDA graphs."""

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

    def __init__(self, detector: Any) -> None:
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.batch_size = GPU_BATCH if self.device.type == "cuda" else 1
        self.network = DeployedDetector(detector).to(self.device)

    def _run(self, canvases: Tensor) -> tuple[Tensor, Tensor]:
        return self.network(canvases.to(self.device))

    @torch.inference_mode()
    def __call__(self, canvases: Sequence[np.ndarray], floor: float, alone: bool = False) -> list[Outputs]:
        try:
            boxes, scores = self._run(torch.from_numpy(np.stack(canvases)))
        except torch.OutOfMemoryError as error:
            raise UserError("The GPU ran out of memory. Free it, or use the CPU with --backend openvino.") from error
        # Only the cells that matter leave the device, all images' at once.
        above = scores.amax(2) > floor
        ends = above.sum(1).cumsum(0)[:-1].tolist()
        return list(zip(*(np.split(values[above].cpu().numpy(), ends) for values in (boxes, scores)), strict=True))


class CudaGraphBackend(TorchBackend):
    name, precision = "cuda-graphs", "float16"

    def __init__(self, detector: Any) -> None:
        if not torch.cuda.is_available():
            raise UserError("The back end 'cuda-graphs' needs a CUDA GPU. Leave the back end at 'auto'.")
        super().__init__(detector)
        self._captured = lru_cache(GRAPHS_KEPT)(self._capture)

    def _capture(self, shape: tuple[int, ...]) -> tuple[Any, Tensor, tuple[Tensor, Tensor]]:
        inputs, graph = torch.zeros(shape, dtype=torch.uint8, device=self.device), torch.cuda.CUDAGraph()
        with torch.autocast("cuda", torch.float16, cache_enabled=False):
            for _ in range(WARM_UP_RUNS):
                self.network(inputs)
            with torch.cuda.graph(graph):
                outputs = self.network(inputs)
        return graph, inputs, outputs

    def _run(self, canvases: Tensor) -> tuple[Tensor, Tensor]:
        count = len(canvases)
        graph, inputs, (boxes, scores) = self._captured((1 if count == 1 else self.batch_size, *canvases.shape[1:]))
        inputs[:count].copy_(canvases)
        graph.replay()
        return boxes[:count], scores[:count]
