"""YOLOv8's head and loss, with the box terms computed only where there are objects."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmengine.dist import get_world_size
from mmengine.model import BaseModule
from mmyolo.registry import MODELS, TASK_UTILS
from torch import Tensor

from mmfloat.models.heads.grid import Grid, make_grid
from mmfloat.ops.targets import Targets


@MODELS.register_module()
class FloatYOLOv8Head(BaseModule):
    """Holds MMYOLO's `YOLOv8HeadModule`, so the weights have their stock names.

    `loss_bbox` is called with (N, 4) predictions and targets and (N, 1) weights, and returns their weighted sum.
    """

    def __init__(
        self,
        head_module: dict,
        loss_bbox: dict,
        loss_cls_weight: float = 0.5,
        loss_dfl_weight: float = 1.5,
        train_cfg: dict | None = None,
        test_cfg: dict | None = None,
    ) -> None:
        super().__init__()
        self.head_module = MODELS.build(head_module)
        self.num_classes: int = self.head_module.num_classes
        self.loss_bbox = MODELS.build(loss_bbox)
        # MMYOLO's and MMDetection's losses must be told how they are called here. WIoU may share its mean, since
        # this head calls it in every step on every rank.
        calling = {"reduction": "sum", "bbox_format": "xyxy", "return_iou": False, "share_across_ranks": True}
        for name in calling.keys() & vars(self.loss_bbox).keys():
            setattr(self.loss_bbox, name, calling[name])
        self.loss_cls_weight, self.loss_dfl_weight = loss_cls_weight, loss_dfl_weight
        self.assigner = TASK_UTILS.build(train_cfg["assigner"]) if train_cfg else None

    def set_canvas_size(self, canvas_size: int) -> None:
        """Start by expecting five objects per level on the canvas; MMYOLO takes every canvas to be 640 px."""
        for tower, stride in zip(self.head_module.cls_preds, self.head_module.featmap_strides, strict=True):
            torch.nn.init.constant_(tower[-1].bias, math.log(5 / self.num_classes / (canvas_size / stride) ** 2))

    def forward(self, features: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Class logits (B, P, classes) and side distributions (B, P, 4 * bins)."""
        logits, distributions = (
            torch.cat(
                [tower(x).permute(0, 2, 3, 1).flatten(1, 2) for tower, x in zip(towers, features, strict=True)], 1
            )
            for towers in (self.head_module.cls_preds, self.head_module.reg_preds)
        )
        return logits, distributions

    def decode(self, features: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Every cell's box (B, P, 4) in canvas pixels, and its class scores (B, P, classes)."""
        logits, distributions = self(features)
        grid = self._grid(features)
        return self._boxes(distributions, grid.points, grid.strides), logits.float().sigmoid()

    def loss(self, features: Sequence[Tensor], targets: Targets) -> dict[str, Tensor]:
        logits, distributions = self(features)
        with torch.autocast(logits.device.type, enabled=False):
            return self.loss_by_outputs(logits.float(), distributions, self._grid(features), targets)

    def loss_by_outputs(self, logits: Tensor, distributions: Tensor, grid: Grid, targets: Targets) -> dict[str, Tensor]:
        assert self.assigner is not None, "training needs model.train_cfg.assigner"
        distributions = distributions.flatten(0, 1)

        def gather(cells: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            in_image = cells % len(grid.points)
            return distributions.index_select(0, cells).float(), grid.points[in_image], grid.strides[in_image]

        assigned = self.assigner(lambda cells: self._boxes(*gather(cells)), logits, grid, targets)
        weight = assigned.scores
        chosen, points, strides = gather(assigned.cells)
        truth = targets.boxes.flatten(0, 1)[assigned.boxes]

        # Cross-entropy with target t is softplus(x) - t * x, and t is 0 outside the assigned cells.
        background = F.softplus(logits)
        if targets.ignore_regions is not None:
            is_object = weight.new_zeros(len(distributions)).index_add_(0, assigned.cells, weight) > 0
            background = (
                background * (~grid.covered_by(targets.ignore_regions) | is_object.view(len(logits), -1))[..., None]
            )
        own_class = assigned.cells * self.num_classes + targets.labels.flatten()[assigned.boxes]
        loss_cls = background.sum() - (logits.flatten().index_select(0, own_class) * weight).sum()

        loss_bbox = self.loss_bbox(self._boxes(chosen, points, strides) / strides, truth / strides, weight[:, None])
        distances = torch.cat([points - truth[:, :2], truth[:, 2:] - points], dim=1) / strides
        loss_dfl = (self._distribution_loss(chosen, distances) * weight).sum()

        # YOLOv8's rates assume gradients summed over images, and DDP averages over ranks.
        scale = len(logits) * get_world_size() / weight.sum().clamp(min=1)
        return {
            "loss_cls": loss_cls * scale * self.loss_cls_weight,
            "loss_bbox": loss_bbox * scale,
            "loss_dfl": loss_dfl * scale * self.loss_dfl_weight,
        }

    def _grid(self, features: Sequence[Tensor]) -> Grid:
        shapes = tuple((x.shape[2], x.shape[3]) for x in features)
        return make_grid(shapes, tuple(self.head_module.featmap_strides), features[0].device)

    def _boxes(self, distributions: Tensor, points: Tensor, strides: Tensor) -> Tensor:
        probabilities = distributions.unflatten(-1, (4, -1)).float().softmax(-1)
        distances = (probabilities * self.head_module.proj).sum(-1) * strides
        return torch.cat([points - distances[..., :2], points + distances[..., 2:]], dim=-1)

    def _distribution_loss(self, distributions: Tensor, distances: Tensor) -> Tensor:
        """DFL: cross-entropy against the two bins around each true distance, averaged over the four sides."""
        bins = self.head_module.proj
        shares = (1 - (distances.clamp(0, len(bins) - 1.01)[..., None] - bins).abs()).clamp(min=0)
        return -(distributions.unflatten(-1, (4, -1)).log_softmax(-1) * shares).sum(-1).mean(-1)
