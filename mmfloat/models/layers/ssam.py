"""SSAM: CBAM's spatial gate (Woo et al., 2018) behind SimAM (Yang et al., 2021), as in YOLOv8-HSH.

SimAM weighs each value against its whole map, so the output depends on how much of the scene the input shows.
"""

import torch
from mmyolo.registry import MODELS
from torch import Tensor, nn


def simam(x: Tensor, regulariser: float = 1e-4) -> Tensor:
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    deviation = (wide - wide.mean((2, 3), keepdim=True)).square()
    # The small term keeps a map of one cell finite, without a branch that an exported graph would lose.
    variance = deviation.sum((2, 3), keepdim=True) / (x.shape[2] * x.shape[3] - 1 + 1e-12)
    return x * torch.sigmoid(deviation * (0.25 / (variance + regulariser)) + 0.5).to(x.dtype)


@MODELS.register_module()
class SSAM(nn.Module):
    """Works at any width; `in_channels` is accepted because MMYOLO passes it to every plugin."""

    def __init__(self, in_channels: int | None = None, kernel_size: int = 7, regulariser: float = 1e-4) -> None:
        super().__init__()
        self.regulariser = regulariser
        self.gate = nn.Conv2d(2, 1, kernel_size, padding=kernel_size // 2, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        z = simam(x, self.regulariser)
        summary = torch.cat([z.mean(1, keepdim=True), z.amax(1, keepdim=True)], dim=1)
        return z * torch.sigmoid(self.gate(summary))
