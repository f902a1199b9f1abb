"""YOLOv8's head: a tower for classes and one for boxes on each level, and a distribution over each side."""

from collections.abc import Sequence

import torch
from mmyolo.registry import MODELS
from torch import Tensor

from mmfloat.models.heads.aligned import AlignedHead, flatten_levels
from mmfloat.models.heads.grid import cell_centres
from mmfloat.models.heads.sparse import best_cells, tower_at


@MODELS.register_module()
class FloatYOLOv8Head(AlignedHead):
    """Holds MMYOLO's `YOLOv8HeadModule`, so the weights have their stock names."""

    def __init__(
        self,
        head_module: dict,
        loss_bbox: dict | None = None,
        loss_cls_weight: float = 0.5,
        loss_dfl_weight: float = 1.5,
        train_cfg: dict | None = None,
        test_cfg: dict | None = None,
        init_cfg: dict | list | None = None,
    ) -> None:
        towers = MODELS.build(head_module)
        super().__init__(towers.num_classes, towers.featmap_strides, loss_bbox, loss_cls_weight, train_cfg, init_cfg)
        self.head_module, self.loss_dfl_weight = towers, loss_dfl_weight

    def class_biases(self) -> list[Tensor]:
        return [tower[-1].bias for tower in self.head_module.cls_preds]

    def forward(self, features: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        logits, distributions = (
            flatten_levels([tower(x) for tower, x in zip(towers, features, strict=True)])
            for towers in (self.head_module.cls_preds, self.head_module.reg_preds)
        )
        return logits, distributions

    def decode_above(self, features: Sequence[Tensor], floor: Tensor) -> tuple[Tensor, Tensor]:
        """`decode` for one image, of the cells that score above `floor` and a few more."""
        boxes, scores = [], []
        towers = self.head_module
        for x, stride, classes, sides in zip(features, self.strides, towers.cls_preds, towers.reg_preds, strict=True):
            level_scores = flatten_levels([classes(x)])[0].sigmoid()
            cells = best_cells(level_scores, floor)
            points, strides = cell_centres([x.shape[2:]], [stride], x.device)
            boxes.append(self.boxes(tower_at(sides, x, cells), points[cells], strides[:1]))
            scores.append(level_scores[cells])
        return torch.cat(boxes)[None], torch.cat(scores)[None]

    def boxes(self, codes: Tensor, points: Tensor, strides: Tensor) -> Tensor:
        probabilities = codes.unflatten(-1, (4, -1)).float().softmax(-1)
        distances = (probabilities * self.head_module.proj).sum(-1) * strides
        return torch.cat([points - distances[..., :2], points + distances[..., 2:]], dim=-1)

    def code_losses(self, codes: Tensor, points: Tensor, strides: Tensor, truth: Tensor) -> dict[str, Tensor]:
        """DFL: cross-entropy against the two bins around each true distance, averaged over the four sides."""
        distances = torch.cat([points - truth[:, :2], truth[:, 2:] - points], dim=1) / strides
        bins = self.head_module.proj
        shares = (1 - (distances.clamp(0, len(bins) - 1.01)[..., None] - bins).abs()).clamp(min=0)
        entropy = -(codes.unflatten(-1, (4, -1)).log_softmax(-1) * shares).sum(-1).mean(-1)
        return {"loss_dfl": entropy * self.loss_dfl_weight}
