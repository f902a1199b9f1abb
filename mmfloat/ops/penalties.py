"""The terms that box losses add to IoU, for (x1, y1, x2, y2) tensors."""

import math

import torch
from torch import Tensor

from mmfloat.ops.boxes import EPS, centres, enclosing_sides, iou, sides


def centre_distance(pred: Tensor, target: Tensor, detach_diagonal: bool = False) -> Tensor:
    """Squared distance between the centres, over the squared diagonal of the enclosing box."""
    diagonal = enclosing_sides(pred, target).square().sum(-1) + EPS
    return (centres(pred) - centres(target)).square().sum(-1) / (diagonal.detach() if detach_diagonal else diagonal)


def complete_iou(pred: Tensor, target: Tensor) -> Tensor:
    """CIoU (Zheng et al., 2020): IoU less the centre distance and an aspect-ratio term."""

    def angle(boxes: Tensor) -> Tensor:
        width, height = sides(boxes).unbind(-1)
        return torch.atan(width / (height + EPS))

    overlap = iou(pred, target)
    aspect = (angle(target) - angle(pred)).square() * (4 / math.pi**2)
    trade_off = (aspect / (1 - overlap + aspect + EPS)).detach()
    return overlap - centre_distance(pred, target) - trade_off * aspect
