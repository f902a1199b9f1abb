"""The box losses that the HSH paper compares WIoU with."""

import torch
from mmyolo.registry import MODELS
from torch import Tensor, nn

from mmfloat.ops.boxes import EPS, centres, enclosing_sides, iou, sides
from mmfloat.ops.penalties import centre_distance, complete_iou


class PairLoss(nn.Module):
    """The weighted sum over (N, 4) pairs of (x1, y1, x2, y2) boxes. Pairs of weight 0 are padding."""

    def __init__(self, loss_weight: float = 7.5) -> None:
        super().__init__()
        self.loss_weight = loss_weight

    def per_pair(self, pred: Tensor, target: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, pred: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
        losses = self.per_pair(pred.to(torch.promote_types(pred.dtype, torch.float32)), target)
        return self.loss_weight * (losses if weight is None else losses * weight.reshape(losses.shape)).sum()


@MODELS.register_module()
class CIoULoss(PairLoss):
    """Zheng et al., 2020: IoU, the distance between the centres, and the difference in aspect."""

    def per_pair(self, pred: Tensor, target: Tensor) -> Tensor:
        return 1 - complete_iou(pred, target)


@MODELS.register_module()
class EIoULoss(PairLoss):
    """Zhang et al., 2022: width and height errors in place of CIoU's aspect term."""

    def per_pair(self, pred: Tensor, target: Tensor) -> Tensor:
        side_errors = (sides(pred) - sides(target)).square() / (enclosing_sides(pred, target).square() + EPS)
        return 1 - iou(pred, target) + centre_distance(pred, target) + side_errors.sum(-1)


@MODELS.register_module()
class SIoULoss(PairLoss):
    """Gevorgyan, 2022: a distance term that depends on the offset's direction, and a shape term."""

    def per_pair(self, pred: Tensor, target: Tensor) -> Tensor:
        offset = centres(pred) - centres(target)
        diagonality = 2 * (offset[..., :1] * offset[..., 1:]).abs() / (offset.square().sum(-1, keepdim=True) + EPS)
        distance = 1 - torch.exp((diagonality - 2) * (offset / (enclosing_sides(pred, target) + EPS)).square())
        mismatch = (sides(pred) - sides(target)).abs() / (sides(pred).maximum(sides(target)) + EPS)
        return 1 - iou(pred, target) + (distance + (1 - torch.exp(-mismatch)) ** 4).sum(-1) / 2


class _Focal(PairLoss):
    """Weighs a loss by the root of the IoU, so disjoint boxes get no gradient."""

    def per_pair(self, pred: Tensor, target: Tensor) -> Tensor:
        return iou(pred, target).detach().sqrt() * super().per_pair(pred, target)


@MODELS.register_module()
class FocalCIoULoss(_Focal, CIoULoss):
    """CIoU, weighed by the root of the IoU."""


@MODELS.register_module()
class FocalEIoULoss(_Focal, EIoULoss):
    """EIoU, weighed by the root of the IoU."""
