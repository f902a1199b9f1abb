"""Space-to-depth (Sunkara and Luo, 2022) and YOLOW's SPDCS: halving a map without discarding pixels.

The convolution before them runs at four times the usual resolution, which is most of YOLOW's arithmetic.
"""

import torch
from mmyolo.registry import MODELS
from torch import Tensor, nn


@MODELS.register_module()
class SPD(nn.Module):
    """Four sub-grids as blocks of channels, at (row, column) offsets (0,0), (1,0), (0,1), (1,1)."""

    def __init__(self, in_channels: int) -> None:
        super().__init__()
        self.out_channels = 4 * in_channels

    def forward(self, x: Tensor) -> Tensor:
        batch, channels, height, width = x.shape
        if height % 2 or width % 2:
            raise ValueError(f"SPD needs an even height and width, not {height}x{width}")
        # One copy in each direction; four strided slices would each fill a whole map of zeros in the backward pass.
        cells = x.permute(0, 2, 3, 1).reshape(batch, height // 2, 2, width // 2, 2, channels)
        return cells.permute(0, 1, 3, 4, 2, 5).flatten(3).permute(0, 3, 1, 2)


@MODELS.register_module()
class SPDCS(SPD):
    """SPD beside a strided convolution with squeeze-and-excitation."""

    def __init__(self, in_channels: int, reduction: int = 16) -> None:
        super().__init__(in_channels)
        self.out_channels += in_channels
        hidden = max(in_channels // reduction, 1)
        self.conv = nn.Conv2d(in_channels, in_channels, 3, stride=2, padding=1)
        self.excite = nn.Sequential(
            nn.Linear(in_channels, hidden, bias=False),
            nn.ReLU(),
            nn.Linear(hidden, in_channels, bias=False),
            nn.Sigmoid(),
        )

    def forward(self, x: Tensor) -> Tensor:
        strided = self.conv(x)
        return torch.cat([super().forward(x), strided * self.excite(strided.mean((2, 3)))[..., None, None]], dim=1)
