"""Size-keeping depthwise convolutions with large kernels, as they train fastest."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


def _convolved(x: Tensor, kernel: Tensor, bias: Tensor | None = None) -> Tensor:
    return F.conv2d(x, kernel, bias, padding=int(kernel.shape[-1]) // 2, groups=len(kernel))


class _OnCpu(torch.autograd.Function):
    """oneDNN has no quick gradient for kernels over 3x3. As a forward convolution it takes under a third as long."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, kernel)
        return _convolved(x, kernel, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:  # type: ignore[override]
        x, kernel = ctx.saved_tensors
        maps, as_kernels = F.pad(x, [kernel.shape[-1] // 2] * 4).flatten(0, 1), gradient.flatten(0, 1)[:, None]
        of_kernel = F.conv2d(maps[None], as_kernels, groups=len(maps)).reshape(len(x), *kernel.shape).sum(0)
        of_bias = gradient.sum((0, 2, 3)) if ctx.needs_input_grad[2] else None
        return _convolved(gradient, kernel.flip(2, 3)), of_kernel, of_bias


def depthwise(x: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
    if x.is_cpu and x.dtype == torch.bfloat16:
        # oneDNN's large kernels train faster in float32, casts included.
        with torch.autocast("cpu", enabled=False):
            return depthwise(x.float(), kernel, bias).to(x.dtype)
    is_learning = torch.is_grad_enabled() and kernel.requires_grad
    return _OnCpu.apply(x, kernel, bias) if x.is_cpu and is_learning else _convolved(x, kernel, bias)
