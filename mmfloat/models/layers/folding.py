"""A residual block that is one convolution at inference, as in RepVGG (Ding et al., 2021).

It has only the identity beside the 3x3 branch: RepVGG's further branches and norms slow training on a CPU.
"""

import torch
from mmyolo.registry import MODELS
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval


def conv_norm(in_channels: int, channels: int, kernel_size: int = 3, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(in_channels, channels, kernel_size, stride, kernel_size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(channels, momentum=0.03))


def conv_norm_relu(in_channels: int, channels: int, kernel_size: int = 3, stride: int = 1) -> nn.Sequential:
    return conv_norm(in_channels, channels, kernel_size, stride).append(nn.ReLU(inplace=True))


@MODELS.register_module()
class FoldingBlock(nn.Module):
    """ReLU of the sum of its input and a normalised 3x3 convolution of it. It keeps `in_channels`."""

    def __init__(self, in_channels: int) -> None:
        super().__init__()
        self.branch = conv_norm(in_channels, in_channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.branch(x).add_(x).relu_()

    @torch.no_grad()
    def folded(self) -> nn.Module:
        conv = fuse_conv_bn_eval(*self.branch)
        conv.weight[:, :, 1, 1] += torch.eye(conv.in_channels, device=conv.weight.device)
        return nn.Sequential(conv, nn.ReLU())
