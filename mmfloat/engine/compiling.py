"""`torch.compile` for the training step. It is opt-in: on a CPU it gains nothing, and on a GPU it is untried."""

import os
from typing import Any

import torch
from torch import nn

from mmfloat.files import cache_folder


def _keep_kernels() -> None:
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(cache_folder() / "compiled")


def compiler_problem(device: torch.device) -> str | None:
    """By trying, since a C++ compiler may be present and still lack Python's headers or OpenMP."""
    _keep_kernels()
    try:
        torch.compile(lambda x: x * 2 + 1)(torch.ones(8, device=device))
    except Exception as error:
        return str(error).strip().splitlines()[0]
    return None


def compile_for_training(detector: Any, device: torch.device, accumulates: bool) -> None:
    """The network, with CUDA graphs on a GPU. The loss stays eager, since its shapes follow the boxes.

    A graph's gradients lie in memory that its next replay overwrites, so they cannot be summed over batches.
    """
    _keep_kernels()
    for part in (detector.backbone, detector.neck, detector.bbox_head):
        _compile(part, "reduce-overhead" if device.type == "cuda" and not accumulates else None)


def _compile(module: nn.Module, mode: str | None) -> None:
    eager = module.forward
    compiled = torch.compile(eager, mode=mode, dynamic=False)
    # Validation's frames come in many shapes, each of which would be compiled anew.
    module.forward = lambda *inputs: (compiled if module.training else eager)(*inputs)
