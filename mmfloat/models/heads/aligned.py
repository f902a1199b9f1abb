"""What heads with task-aligned assignment share: the loss, with box terms computed only where there are objects."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmengine.dist import get_world_size
from mmengine.model import BaseModule
from mmyolo.registry import MODELS, TASK_UTILS
from torch import Tensor

from mmfloat.models.heads.grid import Grid, cell_centres, make_grid
from mmfloat.ops.targets import Targets


def flatten_levels(levels: Sequence[Tensor]) -> Tensor:
    """(B, C, H, W) maps as (B, P, C), in the grid's order."""
    return torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in levels], 1)


class AlignedHead(BaseModule, ABC):
    """`forward` gives class logits (B, P, classes) and box codes (B, P, any width).

    `loss_bbox` is called with (N, 4) predictions and targets and (N, 1) weights, and returns their weighted sum.
    """

    def __init__(
        self,
        num_classes: int,
        strides: Sequence[int],
        loss_bbox: dict | None,
        loss_cls_weight: float,
        train_cfg: dict | None,
        init_cfg: dict | list | None,
    ) -> None:
        super().__init__(init_cfg)
        self.num_classes, self.strides, self.loss_cls_weight = num_classes, tuple(strides), loss_cls_weight
        self.loss_bbox = MODELS.build(loss_bbox or {"type": "CIoULoss"})
        # MMYOLO's and MMDetection's losses must be told how they are called here. WIoU may share its mean, since
        # this head calls it in every step on every rank.
        calling = {"reduction": "sum", "bbox_format": "xyxy", "return_iou": False, "share_across_ranks": True}
        for name in calling.keys() & vars(self.loss_bbox).keys():
            setattr(self.loss_bbox, name, calling[name])
        self.assigner = TASK_UTILS.build(train_cfg["assigner"]) if train_cfg else None

    @abstractmethod
    def class_biases(self) -> list[Tensor]:
        """Each level's."""

    @abstractmethod
    def boxes(self, codes: Tensor, points: Tensor, strides: Tensor) -> Tensor: ...

    @abstractmethod
    def code_losses(self, codes: Tensor, points: Tensor, strides: Tensor, truth: Tensor) -> dict[str, Tensor]:
        """Further losses of each assigned cell, by name."""

    def set_canvas_size(self, canvas_size: int) -> None:
        """Start by expecting five objects per level on the canvas; MMYOLO takes every canvas to be 640 px."""
        for bias, stride in zip(self.class_biases(), self.strides, strict=True):
            torch.nn.init.constant_(bias, math.log(5 / self.num_classes / (canvas_size / stride) ** 2))

    def decode(self, features: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Every cell's box (B, P, 4) in canvas pixels, and its class scores (B, P, classes)."""
        logits, codes = self(features)
        return self.all_boxes(codes, features), logits.float().sigmoid()

    def all_boxes(self, codes: Tensor, features: Sequence[Tensor]) -> Tensor:
        return self.boxes(codes, *cell_centres([x.shape[2:] for x in features], self.strides, codes.device))

    def loss(
        self, features: Sequence[Tensor], targets: Targets, outputs: tuple[Tensor, Tensor] | None = None
    ) -> dict[str, Tensor]:
        """`outputs` are this head's own on the features, if the caller has them."""
        logits, codes = outputs or self(features)
        with torch.autocast(logits.device.type, enabled=False):
            return self.loss_by_outputs(logits.float(), codes, self._grid(features), targets)

    def loss_by_outputs(self, logits: Tensor, codes: Tensor, grid: Grid, targets: Targets) -> dict[str, Tensor]:
        assert self.assigner is not None, "training needs model.train_cfg.assigner"
        codes = codes.flatten(0, 1)

        def gather(cells: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            in_image = cells % len(grid.points)
            return codes.index_select(0, cells).float(), grid.points[in_image], grid.strides[in_image]

        assigned = self.assigner(lambda cells: self.boxes(*gather(cells)), logits, grid, targets)
        weight = assigned.scores
        chosen, points, strides = gather(assigned.cells)
        truth = targets.boxes.flatten(0, 1)[assigned.boxes]

        # Cross-entropy with target t is softplus(x) - t * x, and t is 0 outside the assigned cells.
        background = F.softplus(logits)
        if targets.ignore_regions is not None:
            is_object = weight.new_zeros(len(codes)).index_add_(0, assigned.cells, weight) > 0
            background = (
                background * (~grid.covered_by(targets.ignore_regions) | is_object.view(len(logits), -1))[..., None]
            )
        own_class = assigned.cells * self.num_classes + targets.labels.flatten()[assigned.boxes]
        loss_cls = background.sum() - (logits.flatten().index_select(0, own_class) * weight).sum()
        box_weight = weight if targets.loose is None else weight * ~targets.loose.flatten()[assigned.boxes]
        loss_bbox = self.loss_bbox(self.boxes(chosen, points, strides) / strides, truth / strides, box_weight[:, None])
        further = self.code_losses(chosen, points, strides, truth)

        # YOLOv8's rates assume gradients summed over images, and DDP averages over ranks.
        scale = len(logits) * get_world_size() / weight.sum().clamp(min=1)
        return {
            "loss_cls": loss_cls * scale * self.loss_cls_weight,
            "loss_bbox": loss_bbox * scale,
            **{name: (losses * box_weight).sum() * scale for name, losses in further.items()},
        }

    def _grid(self, features: Sequence[Tensor]) -> Grid:
        return make_grid(tuple((x.shape[2], x.shape[3]) for x in features), self.strides, features[0].device)
