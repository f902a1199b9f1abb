"""A way around a fault in torch's convolutions."""

from functools import partial
from typing import Any

from torch.nn import Conv2d


def split_strided_pointwise_convs(model: Any) -> None:
    """Makes each strided 1x1 convolution subsample first, which gives the same values.

    On a CPU, torch 2.14 corrupts the heap in the backward pass of one with few channels-last inputs: YOLOv6's stem.
    """
    for conv in model.modules():
        if isinstance(conv, Conv2d) and (conv.kernel_size, conv.padding) == ((1, 1), (0, 0)) and conv.stride != (1, 1):
            conv.register_forward_pre_hook(partial(_subsample, conv.stride))
            conv.stride = (1, 1)


def _subsample(stride: tuple[int, ...], conv: Any, inputs: tuple) -> Any:
    return inputs[0][..., :: stride[0], :: stride[1]]
