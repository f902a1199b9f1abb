"""A first layer that looks at local contrast. Litter is often a few grey levels from the water, whose own brightness
varies by a hundred; in an ordinary first layer, the norm scales every filter by that brightness instead.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmfloat.ops.placement import PAD_VALUE

# So many filters keep their mean, and so see colour and brightness.
PLAIN_FILTERS = 3


class ContrastConv(nn.Conv2d):
    """3x3 at stride 2, with kernels that sum to zero over each colour."""

    def __init__(self, channels: int) -> None:
        super().__init__(3, channels, 3, stride=2, padding=1, bias=False)

    def _kernels(self) -> Tensor:
        plain, rest = self.weight[:PLAIN_FILTERS], self.weight[PLAIN_FILTERS:]
        return torch.cat([plain, rest - rest.mean((2, 3), keepdim=True)])

    def forward(self, input: Tensor) -> Tensor:
        return F.conv2d(input, self._kernels(), None, self.stride, self.padding)

    def folded(self) -> nn.Module:
        conv = nn.Conv2d(3, self.out_channels, 3, stride=2, padding=1, bias=False)
        conv.weight = nn.Parameter(self._kernels())
        return conv


class ContrastStem(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(ContrastConv(channels), nn.BatchNorm2d(channels, momentum=0.03), nn.ReLU(True))

    def forward(self, x: Tensor) -> Tensor:
        # The convolution's zero padding is then the canvas's grey, and makes no strong edge.
        return self.layers(x - PAD_VALUE / 255)
