"""mmfloat's own head: one block a level, and a box as its centre's offset and the logarithms of its sides.

Unlike distances to the sides, that code can describe a box so small that no cell centre lies inside it.
"""

from collections.abc import Sequence

import torch
from mmyolo.registry import MODELS
from torch import Tensor, nn

from mmfloat.models.heads.aligned import AlignedHead, flatten_levels
from mmfloat.models.layers.folding import FoldingBlock
from mmfloat.ops.boxes import centres, sides

# In strides: the side of a box whose code is 0, and how far an offset of 1 moves it.
UNIT_SIDE, UNIT_OFFSET = 3.0, 2.0
MAX_LOG_SIDE = 4.0


@MODELS.register_module()
class LightHead(AlignedHead):
    """`depth` blocks on each level of `in_channels` and `strides`. `loss_l1_weight` is for the box code's error."""

    def __init__(
        self,
        num_classes: int,
        in_channels: Sequence[int],
        strides: Sequence[int],
        loss_bbox: dict | None = None,
        depth: int = 1,
        loss_cls_weight: float = 0.5,
        loss_l1_weight: float = 1.0,
        train_cfg: dict | None = None,
        test_cfg: dict | None = None,
        init_cfg: dict | list | None = None,
    ) -> None:
        super().__init__(num_classes, strides, loss_bbox, loss_cls_weight, train_cfg, init_cfg)
        self.loss_l1_weight = loss_l1_weight
        self.towers = nn.ModuleList(
            nn.Sequential(*(FoldingBlock(width) for _ in range(depth))) for width in in_channels
        )
        self.cls_preds = nn.ModuleList(nn.Conv2d(width, num_classes, 1) for width in in_channels)
        self.reg_preds = nn.ModuleList(nn.Conv2d(width, 4, 1) for width in in_channels)
        for name, parameter in (*self.cls_preds.named_parameters(), *self.reg_preds.named_parameters()):
            nn.init.normal_(parameter, std=0.003 if name.endswith("weight") else 0)

    def class_biases(self) -> list[Tensor]:
        return [bias for name, bias in self.cls_preds.named_parameters() if name.endswith("bias")]

    def forward(self, features: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        mixed = [tower(x) for tower, x in zip(self.towers, features, strict=True)]
        logits, codes = (
            flatten_levels([conv(x) for conv, x in zip(convs, mixed, strict=True)])
            for convs in (self.cls_preds, self.reg_preds)
        )
        return logits, codes

    def boxes(self, codes: Tensor, points: Tensor, strides: Tensor) -> Tensor:
        codes = codes.float()
        centre = points + codes[..., :2] * (UNIT_OFFSET * strides)
        half = codes[..., 2:].clamp(max=MAX_LOG_SIDE).exp() * (UNIT_SIDE / 2 * strides)
        return torch.cat([centre - half, centre + half], dim=-1)

    def code_losses(self, codes: Tensor, points: Tensor, strides: Tensor, truth: Tensor) -> dict[str, Tensor]:
        """The codes' absolute error, with offsets relative to the box. It has a gradient where IoU has none."""
        size = sides(truth).clamp(min=1)
        offset_error = (points + codes[:, :2] * (UNIT_OFFSET * strides) - centres(truth)) / size.maximum(strides)
        size_error = codes[:, 2:] - (size / (UNIT_SIDE * strides)).log()
        return {"loss_l1": (offset_error.abs() + size_error.abs() / 2).sum(1) * self.loss_l1_weight}
