"""MMYOLO's heads with their own losses, on mmfloat's targets and post-processing.

Their outputs are lists by level of (B, C, H, W): classes, boxes, then objectness or distributions if they have them.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from mmyolo.models.dense_heads import YOLOv5Head, YOLOv6Head, YOLOv7Head, YOLOv8Head, YOLOXHead
from mmyolo.models.dense_heads.ppyoloe_head import PPYOLOEHead
from mmyolo.registry import MODELS
from torch import Tensor

from mmfloat.errors import UserError
from mmfloat.models.heads.grid import make_grid
from mmfloat.ops.boxes import centres
from mmfloat.ops.targets import Targets

# The input size and class count for which these heads' priors and gains are stated.
STOCK_SIZE, STOCK_CLASSES = 640, 80
# A logit at which a background cell has no loss.
CERTAIN_BACKGROUND = -30.0
CLASSES, OBJECTNESS = 0, 2


def loss(head: Any, features: Sequence[Tensor], targets: Targets) -> dict[str, Tensor]:
    if targets.loose is not None:
        raise UserError(f"A {type(head).__name__} learns sizes from every box, so it cannot take 'loose_boxes'.")
    outputs = [[level.float() for level in output] for output in head(features)]
    if targets.ignore_regions is not None:
        has_objectness = len(outputs) > OBJECTNESS and not isinstance(head, YOLOv6Head | YOLOv8Head | PPYOLOEHead)
        presence = OBJECTNESS if has_objectness else CLASSES
        levels = zip(outputs[presence], head.featmap_strides, strict=True)
        outputs[presence] = [_silence_ignored(level, stride, targets) for level, stride in levels]
    image, slot = targets.valid.nonzero(as_tuple=True)
    rows = torch.column_stack([image, targets.labels[image, slot], targets.boxes[image, slot]])
    shape = tuple(side * head.featmap_strides[0] for side in features[0].shape[2:])
    with torch.autocast(rows.device.type, enabled=False):
        return head.loss_by_feat(*outputs, rows, [{"batch_input_shape": shape}] * len(targets.boxes))


def _keep_anchors_on(generator: Any, device: torch.device) -> None:
    """MMDetection leaves them on the host and copies them in each pass, which a CUDA graph cannot capture."""
    if (anchors := getattr(generator, "base_anchors", None)) and anchors[0].device != device:
        generator.base_anchors = [level.to(device) for level in anchors]


def decode(head: Any, features: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Every prior's box (B, P, 4) in canvas pixels, and its class scores (B, P, classes)."""

    def flat(levels: Sequence[Tensor], width: int) -> Tensor:
        return torch.cat([level.permute(0, 2, 3, 1).reshape(level.shape[0], -1, width) for level in levels], 1).float()

    classes, boxes, *objectness = head(features)
    _keep_anchors_on(head.prior_generator, classes[0].device)
    priors = head.prior_generator.grid_priors([level.shape[2:] for level in classes], device=classes[0].device)
    strides = [torch.full_like(level[:, 0], stride) for level, stride in zip(priors, head.featmap_strides, strict=True)]
    scores = flat(classes, head.num_classes).sigmoid()
    if objectness:
        # With one class, the heads with anchors never train the class score.
        has_class_score = head.num_classes > 1 or isinstance(head, YOLOXHead)
        scores = flat(objectness[0], 1).sigmoid() * (scores if has_class_score else 1)
    return head.bbox_coder.decode(torch.cat(priors)[None], flat(boxes, 4), torch.cat(strides)), scores


def _silence_ignored(logits: Tensor, stride: int, targets: Targets) -> Tensor:
    assert targets.ignore_regions is not None
    grid = make_grid(((logits.shape[2], logits.shape[3]),), (stride,), logits.device)
    # Cells that an object may be assigned to: those inside it, and those around its centre.
    boxes, centre, reach = targets.boxes, centres(targets.boxes), 1.01 * stride
    claimed = torch.cat([boxes[..., :2].minimum(centre - reach), boxes[..., 2:].maximum(centre + reach)], dim=-1)
    ignored = grid.covered_by(targets.ignore_regions) & ~grid.covered_by(claimed * targets.valid[..., None])
    return logits.masked_fill(ignored.view(len(logits), 1, *logits.shape[2:]), CERTAIN_BACKGROUND)


class _AnchorHead:
    """The class and objectness gains in a config are for 80 classes at 640 px, and follow the run from there."""

    def set_canvas_size(self: Any, canvas_size: int) -> None:
        if not getattr(self.loss_bbox, "return_iou", False):
            raise UserError(
                "A YOLOv5 or YOLOv7 head needs MMYOLO's IoULoss; mmfloat's box losses are for YOLOv8 heads."
            )
        cells = (canvas_size / STOCK_SIZE) ** 2
        self.loss_obj.loss_weight *= cells
        self.loss_cls.loss_weight *= self.num_classes / STOCK_CLASSES
        for conv in self.head_module.modules():
            if isinstance(conv, torch.nn.Conv2d) and conv.bias is not None:
                conv.bias.data.view(self.num_base_priors, -1)[:, 4] -= math.log(cells)


@MODELS.register_module()
class FloatYOLOv5Head(_AnchorHead, YOLOv5Head):
    """`YOLOv5Head`, with its settings, whose gains and prior follow the run's canvas and classes."""


@MODELS.register_module()
class FloatYOLOv7Head(_AnchorHead, YOLOv7Head):
    """`YOLOv7Head`, with its settings, whose gains and prior follow the run's canvas and classes."""


# Model files know it by this name.
MODELS.register_module("FloatYOLOv6Head", module=YOLOv6Head)
