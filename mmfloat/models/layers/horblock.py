"""HorBlock_G: HorNet's block (Rao et al., 2022) with the multi-scale convolution that YOLOv8-HSH adds.

It mixes high-order spatial interactions at a low FLOP count, but is slow for that count: its depthwise
convolutions, norms and gates are bound by memory traffic.
"""

from itertools import pairwise

import torch
import torch.nn.functional as F
from mmyolo.registry import MODELS
from torch import Tensor, nn

from mmfloat.models.layers.depthwise import depthwise
from mmfloat.models.layers.drop_path import ScheduledDropPath


class HorConv(nn.Conv2d):
    """A size-keeping convolution whose own reset is HorNet's, since MMYOLO's backbones reset every convolution."""

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int = 1, groups: int = 1) -> None:
        super().__init__(in_channels, out_channels, kernel_size, padding=kernel_size // 2, groups=groups)

    def reset_parameters(self) -> None:
        nn.init.trunc_normal_(self.weight, std=0.02)
        assert self.bias is not None
        nn.init.zeros_(self.bias)


class ChannelNorm(nn.LayerNorm):
    """LayerNorm over each pixel's channels. The permutes are free on channels-last tensors."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)

    def folded(self) -> nn.Module:
        return _ConvolutionalNorm(self)


class _ConvolutionalNorm(nn.Module):
    """The same by 1x1 convolutions. OpenVINO would carry the permutes out, which takes a tenth of HSH's time."""

    def __init__(self, norm: ChannelNorm) -> None:
        super().__init__()
        width = len(norm.weight)
        self.norm = norm
        self.centring = nn.Parameter((torch.eye(width) - 1 / width)[..., None, None].to(norm.weight))
        self.averaging = nn.Parameter(norm.weight.new_full((1, width, 1, 1), 1 / width))

    def forward(self, x: Tensor) -> Tensor:
        x = F.conv2d(x, self.centring)
        deviation = (F.conv2d(x * x, self.averaging) + self.norm.eps).sqrt()
        return x / deviation * self.norm.weight.view(-1, 1, 1) + self.norm.bias.view(-1, 1, 1)


@MODELS.register_module(name="gnConv")
class GnConv(nn.Module):
    """Recursive gated convolution: `order` gates, each twice as wide as the one before."""

    def __init__(self, in_channels: int, order: int = 5, kernel_size: int = 7) -> None:
        super().__init__()
        if order < 1 or in_channels % 2 ** (order - 1):
            raise ValueError(f"gnConv of order {order} needs channels divisible by 2^{order - 1}, not {in_channels}")
        self.widths = [in_channels >> (order - 1 - k) for k in range(order)]
        gate_channels = sum(self.widths)
        self.project_in = HorConv(in_channels, 2 * in_channels)
        self.filter = HorConv(gate_channels, gate_channels, kernel_size, groups=gate_channels)
        self.widen = nn.ModuleList(HorConv(narrow, wide) for narrow, wide in pairwise(self.widths))
        self.project_out = HorConv(in_channels, in_channels)

    def forward(self, x: Tensor) -> Tensor:
        p, q = self.project_in(x).split([self.widths[0], sum(self.widths)], dim=1)
        first_gate, *gates = depthwise(q, self.filter.weight, self.filter.bias).split(self.widths, dim=1)
        p = p * first_gate
        for widen, gate in zip(self.widen, gates, strict=True):
            p = widen(p) * gate
        return self.project_out(p)


class MultiScaleConv(nn.Module):
    """The sum of depthwise convolutions of several sizes, then a 1x1 convolution."""

    def __init__(self, channels: int, kernel_sizes: tuple[int, ...] = (3, 5, 7)) -> None:
        super().__init__()
        self.size = max(kernel_sizes)
        self.branches = nn.ModuleList(HorConv(channels, channels, size, groups=channels) for size in kernel_sizes)
        self.mix = HorConv(channels, channels)

    def _summed(self) -> tuple[Tensor, Tensor]:
        """Convolution is linear, so one pass with the summed kernels gives the same values and gradients."""
        branches = [branch for branch in self.branches if isinstance(branch, HorConv)]
        kernels = [F.pad(branch.weight, [(self.size - branch.kernel_size[0]) // 2] * 4) for branch in branches]
        biases = [branch.bias for branch in branches if branch.bias is not None]
        return torch.stack(kernels).sum(0), torch.stack(biases).sum(0)

    def forward(self, x: Tensor) -> Tensor:
        return self.mix(depthwise(x, *self._summed()))

    def folded(self) -> nn.Module:
        channels = self.mix.in_channels
        conv = HorConv(channels, channels, self.size, groups=channels)
        conv.weight, conv.bias = map(nn.Parameter, self._summed())
        return nn.Sequential(conv, self.mix)


@MODELS.register_module(name="HorBlock_G")
class HorBlockG(nn.Module):
    """A gnConv of this `order` with depthwise convolutions of `kernel_sizes`, then an MLP `mlp_ratio` times as wide.

    Both are residual, and their learnt scales start at `layer_scale`. It keeps `in_channels`.
    """

    def __init__(
        self,
        in_channels: int,
        order: int = 5,
        kernel_sizes: tuple[int, ...] = (3, 5, 7),
        mlp_ratio: int = 4,
        layer_scale: float = 1e-6,
    ) -> None:
        super().__init__()
        hidden = in_channels * mlp_ratio
        self.spatial = nn.Sequential(
            ChannelNorm(in_channels, eps=1e-6), GnConv(in_channels, order), MultiScaleConv(in_channels, kernel_sizes)
        )
        self.mlp = nn.Sequential(
            ChannelNorm(in_channels, eps=1e-6), HorConv(in_channels, hidden), nn.GELU(), HorConv(hidden, in_channels)
        )
        # Stored as (C,): a (1, C, 1, 1) parameter in a channels-last model breaks torch.compile's backward pass.
        self.spatial_scale = nn.Parameter(torch.full((in_channels,), float(layer_scale)))
        self.mlp_scale = nn.Parameter(torch.full((in_channels,), float(layer_scale)))
        self.drop_path = ScheduledDropPath()

    def forward(self, x: Tensor) -> Tensor:
        for branch, scale in ((self.spatial, self.spatial_scale), (self.mlp, self.mlp_scale)):
            x = x + branch(x) * (scale.view(1, -1, 1, 1) * self.drop_path(x.shape[0]))
        return x
