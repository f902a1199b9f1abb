"""Stochastic depth (Huang et al., 2016) with a rate that changes during training."""

import torch
from torch import Tensor, nn


class ScheduledDropPath(nn.Module):
    """Gives each sample's factor for a residual branch: 0 with probability `rate`, else 1 / (1 - rate).

    The rate is a tensor, so that a compiled or graphed step sees it change. `DropPathHook` sets it.
    """

    rate: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("rate", torch.zeros(()), persistent=False)

    def forward(self, batch_size: int) -> Tensor | float:
        if not self.training:
            return 1.0
        return (torch.rand(batch_size, 1, 1, 1, device=self.rate.device) >= self.rate) / (1 - self.rate)
