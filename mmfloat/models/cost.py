"""A network's size and arithmetic, counted as the papers count them."""

from typing import Any

import torch
from torch import Tensor, nn

from mmfloat.models.layers.horblock import GnConv, MultiScaleConv

REFERENCE_SIZE = 640


def count_parameters(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters() if parameter.requires_grad)


def count_gflops(model: Any, size: int = REFERENCE_SIZE) -> float:
    """Twice the multiply-accumulates of convolutions and linear layers for one square image."""
    total = 0

    def count(module: nn.Module, inputs: Any, output: Tensor) -> None:
        nonlocal total
        if isinstance(module, nn.Conv2d | nn.Linear):
            total += output.numel() * module.weight[0].numel()
            return
        # These blocks apply their depthwise kernels without calling the layers that hold them.
        layers: Any = module.filter if isinstance(module, GnConv) else module.branches
        weights = sum(weight.numel() for weight in layers.parameters() if weight.ndim > 1)
        total += output[0, 0].numel() * weights

    counted = (m for m in model.modules() if isinstance(m, nn.Conv2d | nn.Linear | GnConv | MultiScaleConv))
    handles = [module.register_forward_hook(count) for module in counted]
    was_training = model.training
    with torch.no_grad():
        model.eval()(torch.zeros(1, 3, size, size, device=next(model.parameters()).device), mode="tensor")
    model.train(was_training)
    for handle in handles:
        handle.remove()
    return 2 * total / 1e9
