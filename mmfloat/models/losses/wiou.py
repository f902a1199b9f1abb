"""Wise-IoU v3 (Tong et al., 2023): ordinary boxes get the most gradient, easy ones and outliers less."""

import torch
from mmengine.dist import all_reduce
from mmyolo.registry import MODELS
from torch import Tensor, nn

from mmfloat.ops.boxes import EPS, iou
from mmfloat.ops.penalties import centre_distance

# A half-life of 7,000 iterations.
DEFAULT_MOMENTUM = 1 - 0.5 ** (1 / 7000)


@MODELS.register_module()
class WIoULoss(nn.Module):
    """The weighted sum over (N, 4) pairs of (x1, y1, x2, y2) boxes. Pairs of weight 0 are padding.

    `momentum='run'` lets the running mean settle within the run, however short.
    """

    running_mean: Tensor

    def __init__(
        self, loss_weight: float = 7.5, alpha: float = 1.9, delta: float = 3.0, momentum: float | str = DEFAULT_MOMENTUM
    ) -> None:
        super().__init__()
        self.loss_weight, self.alpha, self.delta = loss_weight, alpha, delta
        self.follows_run = momentum == "run"
        self.momentum = DEFAULT_MOMENTUM if self.follows_run else float(momentum)
        # Off for stock heads, which skip the loss on a rank without positives and would leave the others waiting.
        self.share_across_ranks = False
        self.register_buffer("running_mean", torch.ones(()))

    def set_run_length(self, iterations: int) -> None:
        if self.follows_run:
            self.momentum = 1 - 0.05 ** (1 / iterations)

    def gain(self, outlierness: Tensor) -> Tensor:
        return outlierness / (self.delta * self.alpha ** (outlierness - self.delta))

    def forward(self, pred: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
        pred = pred.to(torch.promote_types(pred.dtype, torch.float32))
        miss = 1 - iou(pred, target)
        weight = torch.ones_like(miss) if weight is None else weight.reshape(miss.shape)
        if self.training:
            self._update_mean(miss.detach(), weight > 0)
        gain = self.gain(miss.detach() / self.running_mean.clamp(min=EPS))
        attention = centre_distance(pred, target, detach_diagonal=True).exp()
        return self.loss_weight * (gain * attention * miss * weight).sum()

    def _update_mean(self, miss: Tensor, positive: Tensor) -> None:
        totals = torch.stack([(miss * positive).sum(), positive.sum()])
        if self.share_across_ranks:
            all_reduce(totals)
        moved = torch.lerp(self.running_mean, (totals[0] / totals[1]).to(self.running_mean), self.momentum)
        # No positives make the batch mean 0 / 0, which leaves the running mean alone.
        self.running_mean.copy_(torch.where(moved.isfinite(), moved, self.running_mean))
